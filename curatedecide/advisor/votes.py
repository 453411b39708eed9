"""The search for the best team of proposers at each budget.

The most accurate models are asked in turn. With a few hundred labels, choosing members by how they complement each
other did worse than that on every table tried.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from curatedecide.advisor.gates import needed_budget
from curatedecide.advisor.search import ROUNDING, most_accurate
from curatedecide.analysis.table_walk import TableWalk
from curatedecide.policy.paths import Paths
from curatedecide.policy.policy import Policy
from curatedecide.policy.stage import Stage
from curatedecide.policy.votes import NONE, standing
from curatedecide.scores.columns import COST
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Floats, highest
from curatedecide.stats.pooling import fit_pool

GATES = (0.6, 0.7, 0.8, 0.9, 0.95)
# The spreads of the priors on what the members' weights share, and on how each differs from that.
SHARED_SPREAD, OWN_SPREAD = 3.0, 0.35
# In accuracy: what one more call for every question must be expected to add, and what a team must add at all.
WORTH_OF_A_CALL, LEAST_GAIN = 0.012, 0.001
MOST_COST_CAPS = 4


class _Tried(NamedTuple):
    """`gains` is over each model alone."""

    policy: Policy
    gains: Floats
    worth: float
    needs: float


class VoteSearch:
    """With a `least_gate`, the team is wanted for its confidence too, and stops at no lower one."""

    def __init__(self, table: ScoreTable, max_members: int, least_gate: float | None) -> None:
        self.table, self.max_members, self.least_gate = table, max_members, least_gate
        self.mean_costs = np.average(table.usage[..., COST], 1, table.weights)
        self._votes = (table.logprobs == 0).argmax(2)
        self._stages: dict[tuple[int, ...], Stage] = {}
        self._tried = [one for path in dict.fromkeys(self._paths()) for one in self._gated(path)]

    def as_it_comes(self, number: int) -> Policy:
        return Policy(stages=(self._stage((number,)),))

    def ways_alone(self, number: int) -> list[Policy]:
        return [self.as_it_comes(number)]

    def best_as_it_comes(self) -> Policy:
        return self.best_single()

    def best_single(self, budget: float = math.inf) -> Policy:
        return self.as_it_comes(self._best_within(budget))

    def _best_within(self, budget: float) -> int:
        is_within = self.mean_costs <= max(budget * ROUNDING, self.mean_costs.min())
        return most_accurate(self.table, self.mean_costs, np.flatnonzero(is_within).tolist())

    def best(self, budget: float = math.inf) -> Policy:
        alone = self._best_within(budget)
        least = -LEAST_GAIN if self.least_gate else LEAST_GAIN
        within = [one for one in self._tried if one.needs <= budget * ROUNDING and one.gains[alone] >= least]
        return max(within, key=lambda one: one.worth).policy if within else self.best_single(budget)

    def _paths(self) -> Iterator[tuple[int, ...]]:
        """The best models under each of a few costs; and the two best under one, before the best of all."""
        accuracies, costs = self.table.accuracies, self.mean_costs
        order = sorted(
            np.flatnonzero(accuracies).tolist(),
            key=lambda one: (-round(float(accuracies[one]), 12), costs[one], self.table.models[one]),
        )
        yield (best := tuple(order[: self.max_members]))
        for cap in np.unique(np.quantile(costs, np.arange(1, MOST_COST_CAPS) / MOST_COST_CAPS, method="lower")):
            cheap = [one for one in order if costs[one] <= cap]
            yield tuple(cheap[: self.max_members])
            yield tuple(dict.fromkeys([*cheap[:2], *best]))[: self.max_members]

    def _stage(self, members: tuple[int, ...]) -> Stage:
        """The last member's. An answer has the place of the first member that gave it, and place 0 is for none."""
        if members not in self._stages:
            votes, size = self._votes[list(members)], len(members)
            agrees = (votes[:, None] == votes) & (votes != NONE)
            is_first = (agrees.argmax(0) == np.arange(size)[:, None]) & (votes != NONE)
            features = np.zeros((size + 2, size + 1, len(self.table)))
            features[:size, 1:], features[size, 1:] = OWN_SPREAD * agrees, SHARED_SPREAD * agrees.sum(0)
            features[-1, NONE] = SHARED_SPREAD
            padding_mask = np.vstack([np.zeros(len(self.table)), np.where(is_first, 0.0, -np.inf)])
            is_right = is_first & (votes == self.table.answers)
            answers = np.where(is_right.any(0), is_right.argmax(0) + 1, NONE)
            *own, shared, none = fit_pool(features, padding_mask, answers).weights
            *earlier, last = (float(f"{OWN_SPREAD * one + SHARED_SPREAD * shared:.5g}") for one in own)
            self._stages[members] = Stage(
                member=self.table.models[members[-1]],
                proposes=True,
                weight=last or 1e-5,
                earlier_weights=tuple(earlier) or None,
                none_weight=float(f"{SHARED_SPREAD * none:.5g}"),
            )
        return self._stages[members]

    def _gated(self, path: Sequence[int]) -> Iterator[_Tried]:
        """Each start of the path at each gate. Luck is kept out by judging picks by the whole path's probabilities."""
        if len(path) < 2:
            return
        table, stages = self.table, [self._stage(tuple(path[: size + 1])) for size in range(len(path))]
        picks, sureness = np.zeros((len(path), len(table)), np.int64), np.zeros((len(path), len(table)))
        chances = np.zeros(table.options.shape)

        def observe(index: int, paths: Paths) -> None:
            picks[index, paths.rows], sureness[index, paths.rows] = (
                paths.ranking.argmax(1),
                np.exp(highest(standing(paths))[:, 0]),
            )
            chances[paths.rows] = np.exp(paths.belief) * paths.inside[:, None]

        walked = TableWalk(Policy(stages=tuple(stages)), table, observe=observe)
        for _ in walked.ended():
            pass
        rows, spent, shares = np.arange(len(table)), walked.cost.cumsum(0), table.weights / table.weights.sum()
        alone = table.accuracies.copy()
        alone[list(path)] = chances[rows, self._votes[list(path)]] @ shares
        call = max(float(self.mean_costs.max()), 1e-300)
        gates = [gate for gate in GATES if gate >= (self.least_gate or 0)] or [self.least_gate or 1.0]
        for size, gate in [(2, 1.0), *product(range(3, len(path) + 1), gates)]:
            # One answer says nothing of its own worth, so there is no gate before the second.
            stops = sureness[:size] >= gate
            stops[0], stops[-1] = False, True
            last = stops.argmax(0)
            accuracy, costs = float(chances[rows, picks[last, rows]] @ shares), spent[last, rows]
            needs = needed_budget(costs @ shares, costs**2 @ shares, (spent[size - 1] - spent[1]) @ shares, shares)
            gated = [stages[0], *(stage.changed(gate=gate) for stage in stages[1 : size - 1]), stages[size - 1]]
            worth = accuracy - WORTH_OF_A_CALL * float(costs @ shares) / call
            yield _Tried(Policy(stages=tuple(gated)), accuracy - alone, worth, float(needs))
