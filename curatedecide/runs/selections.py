"""Measuring `select` on questions that need several options."""

import math
from collections.abc import Iterator
from contextlib import aclosing

import numpy as np
from pydantic import BaseModel

from curatedecide.concurrency.streaming import as_finished
from curatedecide.data.questions import LabelledQuestion
from curatedecide.errors import CurateDecideError
from curatedecide.members.request import Message, Request
from curatedecide.members.scorer import Scorer, Scores
from curatedecide.policy.plan import Plan
from curatedecide.policy.stage import Stage
from curatedecide.runs.scoring import Scoring
from curatedecide.runs.workload import Workload
from curatedecide.team.selection import clauses
from curatedecide.team.team import Team

MOST = 5
CONCURRENCY = 32


class SelectionResult(BaseModel):
    """Of a model's or a team's best five: nDCG, the share of right options found, and how often all were."""

    members: list[str]
    questions: int
    ndcg: float
    recall: float
    all_found: float


def ndcg(chosen: list[int], right: set[int]) -> float:
    gains = [1 / math.log2(place + 2) for place in range(MOST)]
    return sum(gain for gain, index in zip(gains, chosen, strict=False) if index in right) / sum(gains[: len(right)])


class _Stored(Scorer):
    """A run's member, behind the run's store and spending cap."""

    def __init__(self, name: str, scoring: Scoring) -> None:
        self.name, self._scoring, inner = name, scoring, scoring.scorers[name]
        self.picks_only, self.is_calibrated = inner.picks_only, inner.is_calibrated

    async def score(self, request: Request) -> Scores:
        return await self._scoring.stored_or_asked(self.name, request)

    async def fingerprint(self) -> str:
        return self._scoring.fingerprints[self.name]


def selection_requests(workload: Workload) -> Iterator[Request]:
    """One the size of each that a model is asked, for estimates."""
    for one in workload.selections:
        for text in (one.question, *clauses(one.question)):
            yield workload.request(one._replace(question=text))


async def measure_selections(workload: Workload, scoring: Scoring) -> list[SelectionResult]:
    """For each model alone, and for the team."""
    plans = [Plan(stages=(Stage(member=name),)) for name in workload.scorers] + (
        [workload.team.plan] if workload.team else []
    )
    return [await _measure(plan, workload, scoring) for plan in plans if workload.selections]


async def _measure(plan: Plan, workload: Workload, scoring: Scoring) -> SelectionResult:
    members = {name: _Stored(name, scoring) for name in plan.members}
    team = Team.from_plan(
        plan, members, timeout=None, fallback=False, prompt=workload.prompt, out_of_scope=workload.taught.out_of_scope
    )

    async def figures(one: LabelledQuestion) -> tuple[float, float, bool]:
        asked, right = (
            [*one.history, Message("user", one.question)],
            {one.answer, *workload.chosen.further_answers[one.id]},
        )
        chosen = (
            await team.aselect(asked, one.options, most=MOST, examples=workload.chosen.worked[one.subject])
        ).indices
        return ndcg(chosen, right), len(right.intersection(chosen)) / len(right), right.issubset(chosen)

    name, results = f"select: {' → '.join(plan.members)}", []
    scoring.progress(name, 0, len(workload.selections))
    async with aclosing(as_finished(figures, workload.selections, CONCURRENCY)) as outcomes:
        async for _, outcome in outcomes:
            if isinstance(outcome, CurateDecideError):
                raise outcome
            results.append(outcome)
            scoring.progress(name, len(results), len(workload.selections))
    mean_ndcg, recall, all_found = np.mean(results, 0).tolist()
    return SelectionResult(
        members=plan.members, questions=len(results), ndcg=mean_ndcg, recall=recall, all_found=all_found
    )
