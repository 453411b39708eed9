"""Counting a run's calls and estimating their cost, with no model asked."""

from collections.abc import Iterator
from itertools import pairwise

from pydantic import BaseModel

from curatedecide.data.questions import NO_ANSWER, LabelledQuestion
from curatedecide.members.request import refers_to_others
from curatedecide.policy.policy import DEFAULT_K
from curatedecide.runs.reuse import checks_for
from curatedecide.runs.scoring import Scoring
from curatedecide.runs.selections import selection_requests
from curatedecide.runs.workload import Workload


class PlannedCalls(BaseModel):
    """What a dry run expects. Shortlists that depend on scores not yet known are counted at their most.

    A remote model is taken to pass the checks on its stored scores, which are among the `calls`.
    """

    model: str
    calls: int
    stored: int
    estimated_cost: float | None


async def plan_calls(workload: Workload, name: str, scoring: Scoring) -> PlannedCalls:
    scorer = workload.scorers[name]
    wanted = scoring.look_up(name, workload.first_calls() if name in workload.answering else ())
    held = [one for one in wanted if one.stored.by_batch]
    requests = [one.stored.request for one in wanted if not one.stored.by_batch]
    if held and scorer.weights_can_change:
        requests += [one.stored.request for one in held[: checks_for(next(iter(held[0].stored.by_batch.values())))]]
    for question, request in zip(workload.questions, workload.requests, strict=True):
        if workload.is_written:
            # At the most, a decider is asked about every question in both orders.
            requests += [request] * 2 * bool(workload.team and name == workload.team.plan.decider)
        elif not refers_to_others(request.options):
            sizes = _drawn_shortlists(workload, name, question)
            requests += [request.showing(range(size)) for size in sizes if 1 < size < len(request.options)]
    requests += selection_requests(workload)
    costs = [await scoring.budget.estimate(name, request) for request in requests]
    return PlannedCalls(
        model=name,
        calls=sum(map(scorer.calls_for, requests)),
        stored=sum(len(one.calls) for one in held),
        estimated_cost=None if None in costs else sum(cost or 0.0 for cost in costs),
    )


def _drawn_shortlists(workload: Workload, name: str, question: LabelledQuestion) -> Iterator[int]:
    """The size of each shortlist that some team may put to this model."""
    for _ in workload.scorers if workload.runs_pairs else ():
        yield DEFAULT_K
        is_asked_again = workload.settings.decider_sees == "shortlist" and question.answer != NO_ANSWER
        if is_asked_again and not workload.asks_every_shortlist(question):
            yield workload.settings.k
    for before, stage in pairwise(workload.team.stages if workload.team else ()):
        if stage.member == name and stage.sees == "shortlist":
            yield before.k or len(question.options) - 1
