"""The search for the best policy at each budget, on one set of labelled questions.

Policies are compared by log loss, which tells them apart with far fewer labels than accuracy does.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from curatedecide.advisor import variants
from curatedecide.advisor.gates import Curve, curves
from curatedecide.advisor.letters import Letters
from curatedecide.advisor.pools import Pools
from curatedecide.advisor.recall import with_recall_weights
from curatedecide.analysis.simulation import simulate
from curatedecide.policy.policy import Policy
from curatedecide.policy.rules.keep_above import threshold
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Floats
from curatedecide.stats.guarantees import most_misses

STRONG_STARTS, CHEAP_STARTS = 3, 6
MOST_SHORTLIST_PAIRS = 12
# The log loss that such a gate may add, over all the questions.
GATE_SLACK = 1.0
# Costs are sums of floats, and a budget is often exactly one model's cost.
ROUNDING = 1 + 1e-9


def most_accurate(table: ScoreTable, costs: Floats, among: Sequence[int] = ()) -> int:
    accuracies = table.accuracies
    return min(
        among or range(len(costs)), key=lambda one: (-round(float(accuracies[one]), 12), costs[one], table.models[one])
    )


class Search:
    def __init__(
        self,
        table: ScoreTable,
        max_members: int,
        asked_again: Sequence[variants.AskedAgain],
        coverage: float | None,
        letters: Letters,
    ) -> None:
        self.table, self.pools, self.coverage = table, Pools(table, letters), coverage
        self.max_members, self.mean_costs = max_members, self.pools.mean_costs
        # What one more member must save in log loss: a nat for its weight, and more for having been chosen.
        self.penalty = 1 + math.log(len(table.models)) / 2
        self._finished: dict[Policy, Policy] = {}
        self.curves: list[Curve] = []
        if max_members > 1 and self.pools.informed:
            starts = self._starts()
            paths = self._paths(starts, max_members)
            self.curves = [*self._pools(paths), *self._variants(paths), *self._shortlists(starts, paths, asked_again)]

    def as_it_comes(self, number: int) -> Policy:
        return self.pools.as_it_comes(number)

    def ways_alone(self, number: int) -> list[Policy]:
        """As it comes, and corrected if it has a bias."""
        return [self.as_it_comes(number), *([self.pools.policy([number])] if self.pools.biases[number] else [])]

    def best_as_it_comes(self) -> Policy:
        return self.pools.as_it_comes(most_accurate(self.table, self.mean_costs))

    def best_single(self, budget: float = math.inf) -> Policy:
        """The model with the least log loss within the budget, or failing that the cheapest."""
        return self.pools.policy([self._best_within(budget)])

    def _best_within(self, budget: float) -> int:
        within: list[int] = np.flatnonzero(self.mean_costs <= max(budget * ROUNDING, self.mean_costs.min())).tolist()
        return min(within, key=lambda one: (self.pools.singles[one].loss, self.mean_costs[one], self.table.models[one]))

    def best(self, budget: float = math.inf) -> Policy:
        """With no budget there is no gate, as it saves only cost, except before a decider that `fit` has tried."""
        lowest = self.pools.singles[self._best_within(budget)].loss
        chosen = None
        for curve in self.curves:
            loss = np.where(curve.needs <= budget * ROUNDING, curve.loss, np.inf)
            place = len(loss) - 1 if loss[-1] < np.inf else int(loss.argmin())
            if curve.policy.members[curve.size - 1] in self.table.deciders_only:
                place = int((loss <= loss.min() + GATE_SLACK).argmax())
            if loss[place] < lowest:
                lowest, chosen = loss[place], (curve, place)
        if chosen is None:
            return self.best_single(budget)
        if (policy := chosen[0].at(chosen[1])) not in self._finished:
            self._finished[policy] = with_recall_weights(policy, self.table)
        return self._finished[policy]

    def _starts(self) -> list[int]:
        """The strongest models, and those that no cheaper model beats."""
        by_loss = sorted(self.pools.informed, key=lambda number: self.pools.singles[number].loss)
        cheapest_so_far = np.minimum.accumulate(self.mean_costs[by_loss])
        frugal = [by_loss[place + 1] for place in np.flatnonzero(np.diff(cheapest_so_far) < 0)]
        spaced = np.linspace(0, len(frugal) - 1, min(len(frugal), CHEAP_STARTS)).round().astype(int)
        return list(dict.fromkeys([*by_loss[:STRONG_STARTS], *(frugal[place] for place in spaced)]))

    def _paths(self, starts: list[int], max_members: int) -> list[tuple[int, ...]]:
        """Lists of two members or more, in the order of asking."""
        cost_exponents = (0.0, 1.0) if np.ptp(self.mean_costs) else (0.0,)
        grown = (
            self.pools.grow(start, max_members, power, self.penalty / 2) for start in starts for power in cost_exponents
        )
        paths = {tuple(path) for path in grown if len(path) > 1}
        # Either of a pair can curate, and the cheaper is usually the better to ask first.
        paths |= {(path[1], path[0], *path[2:]) for path in paths}
        return sorted(
            paths, key=lambda path: [(self.mean_costs[one], self.pools.singles[one].loss, one) for one in path]
        )

    def _covering(self, policy: Policy) -> Policy:
        """With the cut that the coverage asks for, if there is one."""
        if self.coverage is None:
            return policy
        first, *rest = policy.stages
        belief, fair = self.pools.held_out_belief(self.table.models.index(first.member)), self.table.evenly_drawn
        least = threshold(belief[fair], self.table.answers[fair], self.coverage)
        return policy.with_stages([first.changed(keep_above=least), *rest])

    def _pools(self, paths: Sequence[Sequence[int]]) -> Iterator[Curve]:
        for path in paths:
            # The prior favours two half weights over a whole one, which is no reason to add a model's twin.
            priors = [max(self.pools.prior(path[:size]), 0.0) for size in range(2, len(path) + 1)]
            penalties = [self.penalty * added + prior for added, prior in enumerate(priors, 1)]
            yield from curves(self._covering(self.pools.policy(path)), self.table, penalties)

    def _variants(self, paths: Sequence[Sequence[int]]) -> Iterator[Curve]:
        if not paths:
            return
        pair = min((path[:2] for path in paths), key=lambda pair: self.pools.fit(pair).loss)
        for first, second in permutations(pair):
            cuts = variants.cuts_to_try(self.pools, first) if self.coverage is None else []
            for policies in variants.full_list_variants(self.pools, first, second, cuts):
                # A variant has one more choice in it than the plain pool, and must earn that too.
                tried = [list(curves(self._covering(one), self.table, [self.penalty + 1])) for one in policies]
                # Its trust is fitted with no gate.
                yield from min(tried, key=lambda own: own[0].loss[-1])

    def _shortlists(
        self, starts: list[int], paths: Sequence[Sequence[int]], asked_again: Sequence[variants.AskedAgain]
    ) -> Iterator[Curve]:
        losses = {model: single.loss for model, single in zip(self.table.models, self.pools.singles, strict=True)}
        hopeful = sorted(
            (one for one in asked_again if one.curator in starts), key=lambda one: losses.get(one.decider, 0)
        )
        for asked in hopeful[:MOST_SHORTLIST_PAIRS]:
            leads: list[Sequence[int]] = [[asked.curator]]
            if asked.decider in self.table.deciders_only:
                # It is in no pool of full lists, so this is its one chance to add to the best of those.
                leads += [path for path in paths if path[0] == asked.curator and len(path) < self.max_members][:1]
            for lead in leads:
                policy = variants.shortlist_variant(self.pools, asked, self.pools.policy(lead).stages[1:])
                if policy and self._meets_coverage(policy):
                    prior = self.pools.prior(lead) if len(lead) > 1 else 0.0
                    found = curves(policy, self.table, [self.penalty * len(lead) + prior] * len(lead))
                    yield from (curve for curve in found if curve.size == len(policy.stages))

    def _meets_coverage(self, policy: Policy) -> bool:
        if self.coverage is None:
            return True
        misses = 1 - simulate(policy, self.table, beliefs=True).recall[self.table.evenly_drawn]
        return bool(misses.sum() <= most_misses(len(misses), 1 - self.coverage))
