"""Judging a team that was fixed beforehand, on labels from where it and the best model differ.

Nowhere else can the two score differently, so the gain is the share of such questions times the mean difference there.
"""

import math
from typing import NamedTuple

import numpy as np

from curatedecide.analysis.rounds import Labels, Round, disputed
from curatedecide.analysis.simulation import simulate
from curatedecide.data.questions import NONE_APPLIES
from curatedecide.policy.policy import Policy
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Flags
from curatedecide.stats.intervals import Z95, Estimate

FEWEST_TRIED = 20


class Trial(NamedTuple):
    """The team and the model differ on a `share` of the set, and `labels` of those questions gave the `gain`."""

    model: str
    team: Policy
    share: float
    labels: int
    gain: Estimate


def trials(labels: Labels) -> list[Trial]:
    """Those that have enough answers, oldest first. Rounds that try the same team add up."""
    rounds = [one for one in labels.rounds if one.is_trial]
    distinct = {one.compared: one for one in rounds}.values()
    found = (
        _measure(own, labels.table, labels.listed_in(one for one in rounds if one.compared == own.compared))
        for own in distinct
    )
    return [trial for trial in found if trial]


def _measure(trial: Round, table: ScoreTable, is_listed: Flags) -> Trial | None:
    is_in_set = table.only(trial.members).covered.all(0)
    table, is_listed = table.take(is_in_set), is_listed[is_in_set]
    differ = disputed(trial.compared, table)
    tried = table.take(differ & is_listed & (table.answers >= 0))
    if len(tried) < FEWEST_TRIED:
        return None
    model, team = (simulate(policy, tried).correct for policy in trial.compared)
    there, share = tried.sample.difference(team - model), float(differ.mean())
    if (is_uncovered := np.equal(table.answers, NONE_APPLIES)).any():
        # Accuracy is over the questions that have a right option, here as in the rest of the advice.
        weights = table.weights * ((table.answers >= 0) | is_uncovered)
        share *= np.average(~is_uncovered, weights=weights * differ) / np.average(~is_uncovered, weights=weights)
    share_error = Z95 * math.sqrt(max(share * (1 - share), 0) / table.sample.size)
    gain, margin = share * there.value, math.hypot(share * there.width / 2, there.value * share_error)
    return Trial(trial.members[0], trial.compared[1], share, len(tried), Estimate(gain, gain - margin, gain + margin))
