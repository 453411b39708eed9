"""The best choice at each cost."""

from collections.abc import Sequence

from curatedecide.advisor.candidates import Judge, Judged
from curatedecide.advisor.results import Candidate
from curatedecide.stats.intervals import Estimate

# A difference in accuracy that is not worth paying for.
NEGLIGIBLE = 0.001


def cheapest_as_good(judge: Judge, top: Judged, teams: Sequence[Judged]) -> Judged:
    """Of the teams that measure as well as `top`, and that its own probabilities expect to."""
    believer = judge.believing(top.candidate.plan)
    for one in sorted(teams, key=lambda one: one.spent):
        is_level = one.spent < top.spent and one.candidate.gain > top.candidate.gain - NEGLIGIBLE
        if is_level and judge.expected_loss(believer, one.candidate.plan) < NEGLIGIBLE:
            return one
    return top


def without_luck(judge: Judge, chosen: Judged, teams: Sequence[Judged]) -> list[Judged]:
    """Of many cheaper teams, some measure well by luck. None is put above what the chosen team expects of it."""
    believer, capped = judge.believing(chosen.candidate.plan), []
    for one in teams:
        own = one.candidate
        if one.spent < chosen.spent and own.gain > chosen.candidate.gain - NEGLIGIBLE:
            most = min(own.gain, chosen.candidate.gain - judge.expected_loss(believer, own.plan))
            one = one.with_gain(Estimate(most, most, most).spanning(Estimate(own.gain, *own.gain_interval)))
        capped.append(one)
    return capped


def undominated(points: Sequence[Judged]) -> list[Candidate]:
    """In order of cost, each more accurate than the last."""
    frontier: list[Candidate] = []
    for point, *_ in sorted(points, key=lambda point: (round(point.spent, 15), -round(point.candidate.gain, 12))):
        if not frontier or (point.gain > frontier[-1].gain + 1e-12 and point.plan != frontier[-1].plan):
            frontier.append(point)
    return frontier
