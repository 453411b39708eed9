"""Probing a model: can it curate, can it decide, and if not, what is the cure?"""

import asyncio
import statistics
import time
from typing import Literal

from pydantic import BaseModel

from curatedecide.errors import LogprobsError, MemberError, NoAnswerError
from curatedecide.members.member import Member
from curatedecide.members.request import Option, Request
from curatedecide.members.scorer import Scorer, Scores

DEADLINE_SECONDS = 60
LOW_LABEL_MASS = 0.5

_COLOURS = tuple(map(Option, ("red", "green", "blue", "yellow")))
_PROBES = [
    Request(f"What colour is {thing}?", _COLOURS)
    for thing in ("a ripe strawberry", "fresh grass", "a clear sky", "a ripe banana")
]


class Finding(BaseModel):
    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str


class Check(BaseModel):
    """`latency` is the median of a few calls, in seconds."""

    model: str
    can_curate: bool = False
    can_decide: bool = False
    label_mass: float | None = None
    latency: float | None = None
    findings: list[Finding] = []

    def note(self, check: str, status: Literal["ok", "warning", "failed"], detail: str) -> None:
        self.findings.append(Finding(check=check, status=status, detail=detail))

    def judge(self, check: str, detail: str, is_poor: bool, cure: str) -> None:
        self.note(check, "warning" if is_poor else "ok", f"{detail}; {cure}" if is_poor else detail)


async def check_scorer(scorer: Scorer) -> Check:
    """Makes a handful of small calls."""
    report = Check(model=scorer.name)
    try:
        await scorer.prepare()
        async with asyncio.timeout(DEADLINE_SECONDS):
            await _probe(scorer, report)
    except MemberError as error:
        lacks_scores = isinstance(error, LogprobsError) and not isinstance(error, NoAnswerError)
        report.note("logprobs" if lacks_scores or "logprobs" in error.problem else "reply", "failed", error.problem)
    except TimeoutError:
        report.note(
            "latency",
            "failed",
            f"the probes took over {DEADLINE_SECONDS} s; check the server, or use a smaller model",
        )
    finally:
        await scorer.aclose()
    return report


async def _probe(scorer: Scorer, report: Check) -> None:
    member, replies, times = Member(scorer), list[Scores](), []
    was_asked_for_logprobs = not scorer.picks_only
    for request in _PROBES:
        started = time.perf_counter()
        replies.append(await member.score(request))
        times.append(time.perf_counter() - started)
    report.can_decide = report.can_curate = True
    report.latency = statistics.median(times)
    report.note("latency", "ok", f"{1000 * report.latency:.0f} ms for a short question")

    picks = [list(reply.logprobs).index(max(reply.logprobs)) if reply.logprobs else reply.pick for reply in replies]
    right = sum(pick == answer for answer, pick in enumerate(picks))
    cure = "it is weak or favours one position, so use a stronger model or prompt rotations"
    report.judge("answers", f"{right} of {len(replies)} easy questions right", right < 3, cure)
    if not all(reply.logprobs for reply in replies):
        is_found_out = was_asked_for_logprobs and scorer.picks_only
        why = (
            "asked for, but refused or left out"
            if is_found_out
            else "not asked for"
            if scorer.settings.says_to_pick
            else "none"
        )
        report.note("logprobs", "warning", f"{why}: it names its pick, which counts as a vote and cuts no option")
        return
    report.note("logprobs", "ok", "a score for each option")

    facts = await scorer.inspect(_PROBES[0])
    if facts.label_mass is not None:
        report.label_mass = facts.label_mass
        detail = f"{facts.label_mass:.1%} of its probability is on the labels"
        cure = "it would rather say something else, so prefer an instruction-tuned model"
        report.judge("label mass", detail, facts.label_mass < LOW_LABEL_MASS, cure)
    if facts.labels:
        report.note("label tokens", "ok", str(facts.labels))
    if facts.listed is None:
        report.note("logprob cap", "ok", "none")
    else:
        detail = f"{facts.listed} are listed, and a label outside them may get only a bound"
        cure = f"set top_logprobs={facts.listed}, so that no prompt has more labels"
        report.judge("logprob cap", detail, facts.listed < scorer.settings.top_logprobs, cure)
