"""What a policy would lose and save at every setting of a rule that stops it early, all from one walk."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from curatedecide.analysis.table_walk import TableWalk, add_by_question
from curatedecide.policy.paths import Paths
from curatedecide.policy.policy import Policy
from curatedecide.policy.rule_kinds import Stopper, rules
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Floats
from curatedecide.stats.sample import effective_size

# A budget must hold within this share on new questions, allowing this many standard errors.
BUDGET_SLACK, BUDGET_ERRORS = 0.05, 3.0


class Curve(NamedTuple):
    """A policy's first `size` stages at each setting of one rule, and lastly with no such rule.

    For each there is the penalised log loss, the mean cost, and the budget that it needs.
    """

    policy: Policy
    size: int
    rule: str
    loss: Floats
    cost: Floats
    needs: Floats

    def at(self, place: int) -> Policy:
        settings = rules(Stopper)[self.rule].settings_to_try
        stages = self.policy.stages[: self.size]
        return _stopping(
            self.policy.with_stages(stages), self.rule, float(settings[place]) if place < len(settings) else None
        )


def _stopping(policy: Policy, rule: str, setting: float | None) -> Policy:
    *earlier, last = policy.stages
    return (
        policy
        if setting is None
        else policy.with_stages([*(stage.changed(**{rule: setting}) for stage in earlier), last])
    )


def curves(policy: Policy, table: ScoreTable, penalties: Sequence[float]) -> Iterator[Curve]:
    """For the first two stages, the first three, and so on, with one setting for all stages.

    `penalties` has, for each of those, what its members must save in log loss to be worth having.
    """
    shares = table.weights / table.weights.sum()
    for rule, stopper in rules(Stopper).items():
        if not len(stopper.settings_to_try):
            continue
        losses, signals, spent = _after_each_stage(policy, table, rule, stopper)
        width = len(stopper.settings_to_try) + 1
        totals = np.outer([losses[0].sum(), shares @ spent[0], shares @ spent[0] ** 2], np.ones(width))
        highest_signal = signals[0]
        for last, penalty in enumerate(penalties, 1):
            # A question goes on under every setting above the highest signal that it has had.
            highest_signal = np.maximum(highest_signal, signals[last - 1])
            goes_on_from = np.searchsorted(stopper.settings_to_try, highest_signal, "right")
            changes = (
                losses[last] - losses[last - 1],
                shares * (spent[last] - spent[last - 1]),
                shares * (spent[last] ** 2 - spent[last - 1] ** 2),
            )
            totals = totals + np.array([np.bincount(goes_on_from, change, width).cumsum() for change in changes])
            loss, cost = totals[0].round(6) + penalty, totals[1]
            unseen = np.append(np.full(width - 1, shares @ (spent[last] - spent[0])), 0.0)
            needs = needed_budget(cost, totals[2], unseen, table.weights)
            yield Curve(policy, last + 1, rule, loss, cost, needs)


def needed_budget(cost: Any, mean_square: Any, of_going_on: Any, weights: Floats) -> Any:
    """For numbers or arrays. Where few questions went on past a gate, the sample understates how many more could."""
    count = effective_size(weights)
    error = np.hypot(np.sqrt(np.maximum(mean_square - cost**2, 0) / count), of_going_on / count)
    return np.maximum(cost, (cost + BUDGET_ERRORS * error) / (1 + BUDGET_SLACK))


def _after_each_stage(policy: Policy, table: ScoreTable, rule: str, stopper: Stopper) -> tuple[Floats, Floats, Floats]:
    """Each is (stages, questions): the log loss of stopping there, the rule's signal, and all that was spent."""
    losses, signals = np.zeros((2, len(policy.stages), len(table)))

    def observe(index: int, paths: Paths) -> None:
        add_by_question(losses[index], paths, -paths.log_likelihood(table.answers.take(paths.rows)))
        if index < len(policy.stages) - 1:
            add_by_question(signals[index], paths, stopper.signal(paths.belief))

    # At a setting that nothing reaches, every member is asked whom the rule would need.
    steps = TableWalk(_stopping(policy, rule, math.inf), table, observe=observe)
    for _ in steps.ended():
        pass
    return losses, signals, steps.cost.cumsum(0)
