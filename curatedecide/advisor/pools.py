"""Calibrating each model, and growing pools of them a member at a time."""

from collections.abc import Sequence
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np

from curatedecide.advisor.letters import Letters, letter_bias, refined
from curatedecide.policy.policy import Policy
from curatedecide.policy.program import clipped_scores, without_letter_bias
from curatedecide.policy.stage import Stage
from curatedecide.scores.columns import COST
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Floats, at
from curatedecide.stats.pooling import evaluate_pool, fit_pool, pooled, slope_and_curvature

# Caps on how far an option may lag a model's favourite. A low one suits a model that rules out right answers.
MAX_LAGS = (30.0, 8.0, 4.0)
# What a low cap must save in log loss, so that it is not chosen by chance.
CAP_PENALTY = 2.0
# The prior on a pool's weights, in units of the best single model's. It pulls them together, and their common
# scale is then fitted freely, so that a member's twin gains nothing by halving the penalty.
SHRINKAGE = 10.0
# Of the members that a Newton step says would help most, this many are fitted in full.
FINALISTS = 2
# A model that is worse than chance is not turned upside down when it stands alone.
LEAST_WEIGHT = 1e-3
# In log loss, over all the questions. A model that only guesses saves this much one time in forty.
LEAST_KNOWLEDGE = 2.0


class Fitted(NamedTuple):
    """Weights by model number, the pool's (options, questions) log-probabilities, and its summed log loss."""

    weights: dict[int, float]
    log_probabilities: Floats
    loss: float


class Pools:
    """Features are the lags that the policy pools, less each model's letter bias. None tells where an option sits."""

    def __init__(self, table: ScoreTable, letters: Letters) -> None:
        self.table, self.answers, self.letters = table, table.answers, letters
        self.biases: list[tuple[tuple[float, ...], ...]] = [()] * len(table.models)
        self.padding_mask = np.ascontiguousarray(np.where(table.options, 0.0, -np.inf).T)
        self.mean_costs = np.average(table.usage[..., COST], 1, table.weights)
        self.features = np.empty((len(table.models), *self.padding_mask.shape))
        self.spreads, self.max_lags = np.ones(len(table.models)), [MAX_LAGS[0]] * len(table.models)
        self._fitted: dict[frozenset[int], Fitted] = {}
        self._uncapped_weights: dict[int, float] = {}
        self.singles = [self._calibrate(number) for number in range(len(table.models))]
        best = min(range(len(self.singles)), key=lambda number: self.singles[number].loss)
        self.ridge = SHRINKAGE / max(self.singles[best].weights[best], 0.1) ** 2

    def _calibrate(self, number: int) -> Fitted:
        lags = clipped_scores(self.table.scores(self.table.models[number]), MAX_LAGS[0])
        worst = -at(lags, self.answers).min()
        trials, start = [], np.ones(1)
        for rank, max_lag in enumerate(lag for lag in MAX_LAGS if lag == MAX_LAGS[0] or lag < worst):
            bias = letter_bias(capped := np.maximum(lags, -max_lag), self.table, self.letters)
            feature, spread = self._standardised(capped, bias)
            pool = fit_pool(feature[None], self.padding_mask, self.answers, start)
            start = pool.weights
            trials.append((pool.loss + (CAP_PENALTY if rank else 0), rank, max_lag, spread, feature, bias, pool))
        self._uncapped_weights[number] = max(float(trials[0][-1].weights[0]), LEAST_WEIGHT) / trials[0][3]
        _, _, max_lag, spread, feature, bias, pool = min(trials)
        weight = max(float(pool.weights[0]), LEAST_WEIGHT)
        # Where answers favour a place, only the plain regression leaves nothing for a pool's weights to exploit.
        if bias and not self.letters.favoured:
            capped = np.maximum(lags, -max_lag)
            bias = tuple(refined(one, capped, self.table, weight / spread) for one in bias)
            feature, spread = self._standardised(capped, bias)
        self.max_lags[number], self.spreads[number], self.biases[number] = max_lag, spread, bias
        self.features[number] = feature
        return self._finish([number], np.array([weight]))

    def _standardised(self, capped: Floats, bias: tuple[tuple[float, ...], ...]) -> tuple[Floats, float]:
        options = self.table.options
        feature = np.ascontiguousarray((without_letter_bias(capped, bias, options, options) if bias else capped).T)
        feature = np.where(options.T, feature - feature.mean(0, where=options.T), 0.0)
        spread = max(float(np.sqrt((feature[options.T] ** 2).mean())), 1e-6)
        return feature / spread, spread

    @cached_property
    def informed(self) -> list[int]:
        """The models that know more than a guess does. Only those can join a team."""
        guessing = np.log(self.table.counts).sum()
        return [number for number, single in enumerate(self.singles) if single.loss < guessing - LEAST_KNOWLEDGE]

    def _finish(self, members: Sequence[int], weights: Floats) -> Fitted:
        pool = evaluate_pool(self.features[list(members)], self.padding_mask, self.answers, weights, 0.0)
        # Rounded, so that twins are told apart by their order and not by rounding error.
        fitted = Fitted(dict(zip(members, weights.tolist(), strict=True)), pool.log_probabilities, round(pool.loss, 6))
        return self._fitted.setdefault(frozenset(members), fitted)

    def fit(self, members: Sequence[int]) -> Fitted:
        if known := self._fitted.get(frozenset(members)):
            return known
        features, start = self.features[list(members)], np.array([*self._weights(members[:-1]), 0.0])
        weights = fit_pool(features, self.padding_mask, self.answers, start, self.ridge).weights
        together = pooled(weights, features)[None]
        scale = fit_pool(
            together, self.padding_mask, self.answers, np.ones(1), float(weights @ weights) + 1e-9
        ).weights[0]
        return self._finish(members, weights * scale)

    def held_out_belief(self, number: int) -> Floats:
        """(questions, options): one model's log-probabilities, each half calibrated on the other half."""
        features, belief = self.features[[number]], np.empty(self.padding_mask.shape)
        start = np.array([self.singles[number].weights[number]])
        for fitted, unseen in permutations([slice(0, None, 2), slice(1, None, 2)]):
            scale = fit_pool(features[..., fitted], self.padding_mask[:, fitted], self.answers[fitted], start).weights
            held_out = features[..., unseen], self.padding_mask[:, unseen], self.answers[unseen]
            belief[:, unseen] = evaluate_pool(*held_out, np.maximum(scale, LEAST_WEIGHT), 0.0).log_probabilities
        return np.ascontiguousarray(belief.T)

    def prior(self, members: Sequence[int]) -> float:
        """The prior's penalty on this pool's weights, less that on the best single model's."""
        return (self.ridge * sum(weight**2 for weight in self._weights(members)) - SHRINKAGE) / 2

    def objective(self, members: Sequence[int]) -> float:
        return round(self.fit(members).loss + self.prior(members), 6)

    def _weights(self, members: Sequence[int]) -> list[float]:
        return [self.fit(members).weights[member] for member in members]

    def grow(self, start: int, most: int, cost_exponent: float, least_gain: float) -> list[int]:
        """Add whichever member lowers the log loss most for its cost to the power `cost_exponent`."""
        path, mean_costs = [start], self.mean_costs
        price = np.maximum(mean_costs, max(mean_costs.max(), 1e-300) * 1e-3) ** cost_exponent
        while len(path) < most and (others := [number for number in self.informed if number not in path]):
            promise = (self._promised_gains(path) / price).round(9)
            finalists = sorted(others, key=lambda number: -promise[number])[: FINALISTS if len(path) < 3 else 1]
            gains = {number: self.objective(path) - self.objective([*path, number]) for number in finalists}
            chosen = max(finalists, key=lambda number: gains[number] / price[number])
            # The prior alone would welcome a member's twin, so the fit itself must improve.
            if self.fit(path).loss - self.fit([*path, chosen]).loss < least_gain:
                break
            path.append(chosen)
        return path

    def _promised_gains(self, path: list[int]) -> Floats:
        """The fall in log loss that one Newton step promises for each model, were it added."""
        chances = np.exp(self.fit(path).log_probabilities)
        slope, curvature = slope_and_curvature(self.features, self.answers, chances)
        curvature += self.ridge * np.eye(len(slope))
        explained = np.linalg.solve(curvature[np.ix_(path, path)], curvature[path])
        own_curvature = curvature.diagonal() - (explained * curvature[path]).sum(0)
        gains: Floats = (slope - slope[path] @ explained) ** 2 / (2 * np.maximum(own_curvature, 1e-9))
        return gains

    def stage(self, members: Sequence[int]) -> Stage:
        """The last member's stage. It sees the full list, since that is what its weights were fitted on."""
        *earlier, own = (
            float(f"{weight / self.spreads[member]:.5g}")
            for member, weight in zip(members, self._weights(members), strict=True)
        )
        return Stage(
            member=self.table.models[last := members[-1]],
            sees="all",
            weight=own,
            earlier_weights=tuple(earlier) or None,
            max_lag=self.max_lags[last],
            letter_bias=self.biases[last],
        )

    def uncapped_stage(self, number: int) -> Stage:
        """One model as it comes, with the weight that suits the highest cap."""
        weight = float(f"{self._uncapped_weights[number]:.5g}")
        return self.stage([number]).changed(weight=weight, max_lag=MAX_LAGS[0], letter_bias=())

    def as_it_comes(self, number: int) -> Policy:
        """One model alone and uncorrected. Where skill cannot be told from a liking for a letter, nothing is fitted."""
        if self.letters.is_confounded:
            return Policy(stages=(Stage(member=self.table.models[number], sees="all", max_lag=MAX_LAGS[0]),))
        return Policy(stages=(self.stage([number]).changed(letter_bias=()),))

    def policy(self, path: Sequence[int]) -> Policy:
        return Policy(stages=tuple(self.stage(path[: size + 1]) for size in range(len(path))))
