"""Paper 2's quantities, estimated from scores: accuracy, error correlation ρ, sensitivity d and calibration."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from curatedecide.stats import intervals
from curatedecide.stats.arrays import Floats, Integers, at, greedy_shares, log_softmax, softmax
from curatedecide.stats.intervals import Estimate, Undefined
from curatedecide.stats.pooling import fit_pool

# Where a model gives probability 0, a fit sees this log-score.
LOWEST_SCORE = -30.0


def probit(confidence: Floats) -> Floats:
    values: Floats = ndtri(np.clip(confidence, 1e-6, 1 - 1e-6))
    return values


@dataclass(frozen=True)
class Record:
    """One agent's greedy answers. `correct` is a fraction where it has a tie for first place."""

    correct: Floats
    confidence: Floats

    @classmethod
    def from_scores(cls, logprobs: Floats, answer: Integers, scale: float = 1.0) -> Record:
        """From scores (n, m), NaN where a question has fewer options. `scale` is 1 / temperature."""
        real = ~np.isnan(logprobs)
        scaled = np.where(real, scale * _floored(logprobs), -np.inf)
        return cls(at(greedy_shares(np.where(real, logprobs, -np.inf)), answer), softmax(scaled).max(-1))

    @cached_property
    def accuracy(self) -> Estimate:
        return intervals.accuracy(self.correct)

    @cached_property
    def probits(self) -> Floats:
        return probit(self.confidence)

    @cached_property
    def sensitivity(self) -> Estimate | Undefined:
        """d: how far apart, in standard deviations, the probit of confidence lies for right and wrong answers."""
        contrast = self._contrast(self.probits)
        if isinstance(contrast, Undefined):
            return contrast
        gap, spread, inverse_sizes = contrast
        if spread < 1e-9:
            return Undefined("confidence does not vary within right and wrong answers")
        d = gap / spread
        return intervals.around(d, np.sqrt(inverse_sizes + d**2 / (2 * len(self.correct))))

    @cached_property
    def calibration(self) -> Estimate | Undefined:
        """Proposition 3's β: mean confidence when right, less mean confidence when wrong."""
        contrast = self._contrast(self.confidence)
        if isinstance(contrast, Undefined):
            return contrast
        gap, spread, inverse_sizes = contrast
        return intervals.around(gap, spread * np.sqrt(inverse_sizes))

    def reliability(self, bins: int = 10) -> tuple[Floats, Floats, Floats]:
        """Mean confidence, accuracy and the number of questions in each occupied band of confidence."""
        band = np.minimum((self.confidence * bins).astype(int), bins - 1)
        sizes, stated, right = (np.bincount(band, values, bins) for values in (None, self.confidence, self.correct))
        used = sizes > 0
        return stated[used] / sizes[used], right[used] / sizes[used], sizes[used].astype(np.float64)

    def _contrast(self, values: Floats) -> tuple[float, float, float] | Undefined:
        groups = [weighted_moments(values, weights) for weights in (self.correct, 1 - self.correct)]
        (right, right_mean, right_variance), (wrong, wrong_mean, wrong_variance) = groups
        if min(right, wrong) < 2:
            return Undefined(f"the agent has fewer than two {'right' if right < 2 else 'wrong'} answers")
        spread = np.sqrt((right * right_variance + wrong * wrong_variance) / (right + wrong - 2))
        return right_mean - wrong_mean, float(spread), 1 / right + 1 / wrong


def weighted_moments(values: Floats, weights: Floats) -> tuple[float, float, float]:
    """Total weight, mean and variance."""
    total = float(weights.sum())
    mean = float(weights @ values) / total if total else 0.0
    return total, mean, float(weights @ (values - mean) ** 2) / total if total else 0.0


def _floored(logprobs: Floats) -> Floats:
    return np.maximum(log_softmax(np.where(np.isnan(logprobs), -np.inf, logprobs)), LOWEST_SCORE)


def fit_scale(logprobs: Floats, answer: Integers) -> float:
    """Temperature scaling: the factor on the log-scores that gives the least log loss."""
    closed = np.ascontiguousarray(np.where(np.isnan(logprobs), -np.inf, 0.0).T)
    features = np.ascontiguousarray(_floored(logprobs).T)[None]
    return max(float(fit_pool(features, closed, answer).weights[0]), 0.0)


def both_wrong(first: Record, second: Record) -> float:
    return float((1 - first.correct) @ (1 - second.correct)) / len(first.correct)


def error_correlation(first: Record, second: Record) -> Estimate | Undefined:
    """ρ: the Pearson correlation of the two error indicators (Definition 2), with a delta-method interval."""
    e1, e2, p00 = 1 - first.accuracy.value, 1 - second.accuracy.value, both_wrong(first, second)
    if min(e1, e2, 1 - e1, 1 - e2) < 1e-12:
        return Undefined("an agent is always right or always wrong")
    z1, z2 = ((np.array([1.0, 0.0]) - e) / np.sqrt(e * (1 - e)) for e in (e1, e2))
    cells = np.array([[p00, e1 - p00], [e2 - p00, 1 - e1 - e2 + p00]]).clip(0)
    rho = float(np.clip(z1 @ cells @ z2, -1, 1))
    influence = np.outer(z1, z2) - rho / 2 * (z1[:, None] ** 2 + z2**2)
    _, low, high = intervals.around(rho, np.sqrt((cells * influence**2).sum() / len(first.correct)))
    return Estimate(rho, max(low, -1.0), min(high, 1.0))
