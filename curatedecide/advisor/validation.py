"""Nested cross-validation: the whole search, and the choice of the best single model, are redone for each fold."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from curatedecide.analysis.simulation import simulate
from curatedecide.policy.policy import Policy
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Flags, Floats
from curatedecide.stats.parallel import map_over

# Ten folds train on nearly all the labels, which matters when they are few. Past this many rows, five will do.
TEN_FOLD_ROWS = 20_000
# So they will for long lists of options, once the labels are not few.
TEN_FOLD_SCORES, FEW_LABELS = 1_000_000, 2_000


class HeldOut(NamedTuple):
    """For each question, from the fold that did not see it."""

    correct: Floats
    log_likelihood: Floats
    cost: Floats
    confidence: Floats
    in_scope: Floats

    @classmethod
    def of(cls, policy: Policy, table: ScoreTable) -> HeldOut:
        """For a policy that owes little or nothing to these labels."""
        simulated = simulate(policy, table, beliefs=True)
        return cls(*(getattr(simulated, name) for name in cls._fields))

    def take(self, rows: Flags) -> HeldOut:
        return HeldOut(*(values[rows] for values in self))


def _fold_count(table: ScoreTable) -> int:
    models, _, options = table.logprobs.shape
    labels = table.sample.firsts.sum()
    has_long_lists = labels > FEW_LABELS and labels * models * options > TEN_FOLD_SCORES
    return 5 if labels * models > TEN_FOLD_ROWS or has_long_lists else 10


def cross_validate[Found](
    table: ScoreTable, search: Callable[[ScoreTable], Found], choices: Sequence[Callable[[Found], Policy]]
) -> list[HeldOut]:
    """How each way of choosing a policy does on questions that the search did not see, nor any copy of them."""
    sample = table.sample
    folds = sample.groups % _fold_count(table)

    def try_on(fold: int) -> list[HeldOut]:
        found, unseen = search(table.take(sample.firsts & (folds != fold))), table.take(folds == fold)
        policies = [choose(found) for choose in choices]
        tried = {policy: HeldOut.of(policy, unseen) for policy in dict.fromkeys(policies)}
        return [tried[policy] for policy in policies]

    results = [HeldOut(*np.zeros((len(HeldOut._fields), len(table)))) for _ in choices]
    numbers = np.unique(folds).tolist()
    for fold, outcomes in zip(numbers, map_over(table.logprobs, try_on, numbers), strict=True):
        for result, outcome in zip(results, outcomes, strict=True):
            for values, own in zip(result, outcome, strict=True):
                values[folds == fold] = own
    return results
