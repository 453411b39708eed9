"""Fitting when a team abstains, from questions that the search did not see."""

import math
from typing import NamedTuple

import numpy as np

from curatedecide.advisor.validation import HeldOut
from curatedecide.analysis.abstention import Abstention, summarise
from curatedecide.analysis.simulation import simulate
from curatedecide.errors import InputError
from curatedecide.policy.policy import Policy
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Flags, Floats
from curatedecide.stats.guarantees import highest_rate

# What a member's in_scope is scaled to make the dividing line.
USUAL_MIN_IN_SCOPE = 0.5
FEWEST_UNCOVERED = 10
# The luckiest of many thresholds is the one that is taken, so each is held to more than 95%.
RISK_OF_EACH_THRESHOLD = 0.02


class Thresholds(NamedTuple):
    min_confidence: float | None
    min_in_scope: float | None
    outcome: Abstention | None


def fit_thresholds(policy: Policy, held_out: HeldOut, uncovered: ScoreTable, max_error: float | None) -> Thresholds:
    """Both are from one plain random sample. No option covers the `uncovered`, so any answer to them is an error."""
    outside = simulate(policy, uncovered, beliefs=True)
    correct, confidence, in_scope = (
        np.concatenate([getattr(held_out, name), getattr(outside, name)])
        for name in ("correct", "confidence", "in_scope")
    )
    is_uncovered = np.arange(len(correct)) >= len(held_out.correct)
    min_in_scope = None
    if not np.isnan(in_scope).any() and (len(uncovered) or uncovered.taught.options):
        min_in_scope = (
            _dividing_line(in_scope, is_uncovered) if len(uncovered) >= FEWEST_UNCOVERED else USUAL_MIN_IN_SCOPE
        )
    answered = ~(in_scope < (min_in_scope or 0))
    min_confidence = max_error and _least_confidence(confidence[answered], correct[answered], max_error)
    answered &= ~(confidence < (min_confidence or 0))
    is_used = min_in_scope or max_error or len(uncovered)
    return Thresholds(
        min_confidence, min_in_scope, summarise(correct, answered.astype(np.float64), is_uncovered) if is_used else None
    )


def _dividing_line(in_scope: Floats, is_uncovered: Flags) -> float:
    """The line that puts the fewest questions on the wrong side. Of equally good ones, the nearest to the usual."""
    lines = np.linspace(0.01, 0.99, 99).round(2)
    turned_away = np.searchsorted(np.sort(in_scope[~is_uncovered]), lines)
    let_in = is_uncovered.sum() - np.searchsorted(np.sort(in_scope[is_uncovered]), lines)
    return float(lines[(turned_away + let_in + abs(lines - USUAL_MIN_IN_SCOPE)).argmin()])


def _least_confidence(confidence: Floats, correct: Floats, max_error: float) -> float:
    """The lowest threshold whose answers still show, with a margin for chance, an error rate within the promise."""
    order = np.argsort(-confidence, kind="stable")
    ends = np.flatnonzero(np.diff(confidence[order], append=-1.0) < 0)
    bounds = highest_rate((1 - correct[order]).cumsum()[ends], ends + 1, RISK_OF_EACH_THRESHOLD)
    if not (kept := ends[bounds <= max_error]).size:
        raise InputError(
            f"these {len(correct):,} labelled questions cannot show an error rate of {max_error:.1%} or less; the "
            f"lowest that they can is {np.ceil(1000 * bounds.min(initial=1)) / 1000:.1%}, so allow that or label more"
        )
    threshold: float = confidence.item(order.item(kept.item(-1)))
    return math.floor(threshold * 1e5) / 1e5
