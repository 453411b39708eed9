"""Fitting the weights of a pool, softmax(Σ w_j x_j), by Newton's method on its log loss.

Features are (features, m, n): options come before questions, so that sums over a few options run along
long rows. `padding_mask` (m, n) is 0 for a real option and -inf for padding.
"""

from typing import NamedTuple

import numpy as np

from curatedecide.stats.arrays import FEW_OPTIONS, FEW_ROWS, Floats, Integers, row_products

# The precision of a normal prior on each weight. It keeps weights finite when a model is never wrong.
RIDGE = 1.0
# With long lists, Newton's first steps overshoot. Past this many questions, they are taken on one in ten.
FEW_QUESTIONS, THINNING = 2_000, 10


class Pool(NamedTuple):
    weights: Floats
    log_probabilities: Floats
    loss: float
    """Summed over the questions, with the prior's penalty."""
    kept_probabilities: Floats | None
    """For long lists, where a second exponential would be a third of a fit's time."""

    @property
    def probabilities(self) -> Floats:
        return np.exp(self.log_probabilities) if self.kept_probabilities is None else self.kept_probabilities


def pooled(weights: Floats, features: Floats) -> Floats:
    rows = features.reshape(len(features), -1)
    is_long = len(features) <= FEW_ROWS and features.shape[1] > FEW_OPTIONS
    # As in `row_products`, BLAS would take the cores that other folds are using.
    flat: Floats = np.einsum("f,fn->n", weights, rows) if is_long else np.dot(weights, rows)
    return flat.reshape(features.shape[1:])


def evaluate_pool(features: Floats, padding_mask: Floats, answer: Integers, weights: Floats, ridge: float) -> Pool:
    logits = pooled(weights, features)
    logits += padding_mask
    logits -= logits.max(0)
    chances = np.exp(logits)
    totals = chances.sum(0)
    logits -= np.log(totals)
    loss = -logits[answer, np.arange(len(answer))].sum() + (ridge * weights**2).sum() / 2
    return Pool(
        weights, logits, float(loss), np.divide(chances, totals, out=chances) if len(chances) > FEW_OPTIONS else None
    )


def slope_and_curvature(features: Floats, answer: Integers, chances: Floats) -> tuple[Floats, Floats]:
    """The log likelihood's gradient and negated Hessian at a pool's probabilities, for any features."""
    centred = features - np.einsum("fmn,mn->fn", features, chances)[:, None]
    slope = centred[:, answer, np.arange(len(answer))].sum(1)
    centred *= np.sqrt(chances)
    flat = centred.reshape(len(features), -1)
    return slope, row_products(flat, flat) if features.shape[1] > FEW_OPTIONS else flat @ flat.T


def fit_pool(
    features: Floats, padding_mask: Floats, answer: Integers, start: Floats | None = None, ridge: float = RIDGE
) -> Pool:
    if len(padding_mask) > FEW_OPTIONS and len(answer) > FEW_QUESTIONS:
        some = np.arange(0, len(answer), THINNING)
        thinned = features.take(some, -1), padding_mask.take(some, -1), answer[some]
        start = fit_pool(*thinned, start, ridge / THINNING).weights
    pool = evaluate_pool(features, padding_mask, answer, np.zeros(len(features)) if start is None else start, ridge)
    for _ in range(50):
        slope, curvature = slope_and_curvature(features, answer, pool.probabilities)
        slope -= ridge * pool.weights
        curvature += np.eye(len(slope)) * ridge
        step = slope / curvature[0] if len(slope) == 1 else np.linalg.solve(curvature, slope)
        promised = slope @ step
        for halvings in range(30):
            trial = evaluate_pool(features, padding_mask, answer, pool.weights + step / 2**halvings, ridge)
            if trial.loss <= pool.loss:
                pool = trial
                break
        if promised < 1e-2:
            break
    return pool
