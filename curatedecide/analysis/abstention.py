"""How much a team answers, and how often that is wrong."""

import numpy as np
from pydantic import BaseModel

from curatedecide.analysis.pairs import Interval
from curatedecide.analysis.simulation import simulate
from curatedecide.data.questions import NO_ANSWER, NONE_APPLIES
from curatedecide.policy.policy import Policy
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Flags, Floats
from curatedecide.stats.intervals import proportion


class Abstention(BaseModel):
    """`answered` is a share of the questions that some option covers. `error` is a share of all that were answered.

    Answering a question that no option covers is an error. `out_of_scope` counts those questions, and `caught` is
    the share of them on which the team abstained.
    """

    answered: float
    error: float | None
    error_interval: Interval | None
    out_of_scope: int
    caught: float | None


def summarise(correct: Floats, answered: Floats, is_uncovered: Flags) -> Abstention:
    count = float(answered.sum())
    error = proportion(float(answered @ (1 - correct)) / count, max(round(count), 1)) if count else None
    return Abstention(
        answered=float(answered[~is_uncovered].mean()),
        error=error.value if error else None,
        error_interval=error.interval if error else None,
        out_of_scope=int(is_uncovered.sum()),
        caught=1 - float(answered[is_uncovered].mean()) if is_uncovered.any() else None,
    )


def abstention(policy: Policy, table: ScoreTable) -> Abstention | None:
    """None if the policy never abstains and every question has a right option."""
    places = [table.models.index(member) for member in policy.members]
    table = table.take((table.answers != NO_ANSWER) & table.covered[places].all(0))
    table = table.take(table.evenly_drawn & table.sample.firsts)
    is_uncovered = np.equal(table.answers, NONE_APPLIES)
    if not (policy.min_confidence or policy.min_in_scope or is_uncovered.any()):
        return None
    simulated = simulate(policy, table, beliefs=True)
    return summarise(simulated.correct, 1 - simulated.abstained, is_uncovered)
