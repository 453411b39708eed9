"""The exact ρ*: the error correlation below which taking the more confident answer beats the better agent.

Let A be the stronger agent, and q_A, q_B the chance that the rule picks the right agent when only A, or
only B, is right. With p₀₀ = P(both wrong), the gain is (e_A − p₀₀) q_B − (e_B − p₀₀)(1 − q_A). This is
the threshold that step 4 of paper 2's proof of Theorem 3 defines.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from curatedecide.stats.arrays import TIE, Floats
from curatedecide.stats.intervals import Undefined, Value
from curatedecide.theory.estimates import Record, both_wrong, probit, weighted_moments

type Weights = tuple[float, float]


class Selection(NamedTuple):
    """What the Gaussian model of confidence says about one pair."""

    rho_star: Value
    predicted_gain: Value


def select_by_confidence(first: Record, second: Record, weights: Weights = (1.0, 1.0)) -> Floats:
    """How right Eq. 10 is on each question: it takes the agent with the larger weight × confidence."""
    lead = weights[0] * first.confidence - weights[1] * second.confidence
    takes_first: Floats = np.where(abs(lead) <= TIE, 0.5, lead > 0)
    return takes_first * first.correct + (1 - takes_first) * second.correct


def exact_rho_star(a_strong: float, a_weak: float, q_strong: float, q_weak: float) -> Value:
    """The error correlation below which choosing by confidence beats the stronger agent; see docs/theory.md."""
    spread = sqrt(a_strong * (1 - a_strong) * a_weak * (1 - a_weak))
    if spread < 1e-12:
        return Undefined("an agent is always right or always wrong")
    if q_strong + q_weak <= 1 + TIE:
        return Undefined("confidence does not tell which agent is right, so no correlation is low enough")
    e_strong, e_weak = 1 - a_strong, 1 - a_weak
    most_both_wrong = (q_weak * e_strong - (1 - q_strong) * e_weak) / (q_strong + q_weak - 1)
    return (most_both_wrong - e_strong * e_weak) / spread


def fit_selection(first: Record, second: Record, weights: Weights = (1.0, 1.0)) -> Selection:
    """Estimate q_A and q_B from a Gaussian fit to the difference of the agents' probits of confidence."""
    if first.accuracy.value < second.accuracy.value:
        first, second, weights = second, first, (weights[1], weights[0])
    if weights[0] == weights[1]:
        lead = first.probits - second.probits
    else:
        lead = probit(first.confidence * weights[0] / max(weights)) - probit(
            second.confidence * weights[1] / max(weights)
        )
    chances = []
    for sign, right, wrong in ((1, first, second), (-1, second, first)):
        count, mean, variance = weighted_moments(sign * lead, right.correct * (1 - wrong.correct))
        if count < 2:
            perfect = first.accuracy.value == 1
            reason = Undefined("an agent is always right" if perfect else "an agent is hardly ever the only one right")
            return Selection(reason, reason)
        chances.append(float(ndtr(mean / sqrt(variance)) if variance > 1e-18 else (1 + np.sign(round(mean, 9))) / 2))
    if np.ptp(lead) < TIE:
        reason = Undefined("the agents' confidences always differ by the same amount")
        return Selection(reason, reason)
    (q_strong, q_weak), p00 = chances, both_wrong(first, second)
    a_strong, a_weak = first.accuracy.value, second.accuracy.value
    gain = (1 - a_strong - p00) * q_weak - (1 - a_weak - p00) * (1 - q_strong)
    return Selection(exact_rho_star(a_strong, a_weak, q_strong, q_weak), gain)
