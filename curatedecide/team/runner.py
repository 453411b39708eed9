"""Driving a policy's steps with real members, within a deadline."""

import asyncio
import logging
import os
import random
import time
from collections.abc import Callable, Mapping
from typing import Literal

from opentelemetry.trace import Span

from curatedecide.concurrency.backlog import DEADLINE
from curatedecide.errors import DeadlineError, MemberError, UnreadableTextError
from curatedecide.members import telemetry
from curatedecide.members.embedding_scorer import EmbeddingScorer
from curatedecide.members.member import Member
from curatedecide.members.person import HUMAN
from curatedecide.members.request import Request, parse_options
from curatedecide.members.scorer import Scorer, Scores
from curatedecide.members.unreadable import unreadable_question_error
from curatedecide.policy.plan import Plan
from curatedecide.policy.program import Program
from curatedecide.policy.traits import Traits
from curatedecide.team.admission import Admission
from curatedecide.team.decision import Decision, Reply
from curatedecide.team.decision_log import DecisionLog
from curatedecide.team.steps import Ask, Steps, as_reply, live_program

logger = logging.getLogger("curatedecide")

type OnUnreadable = Literal["abstain", "raise"]


class Runner:
    def __init__(self, plan: Plan, scorers: Mapping[str, Scorer], log: DecisionLog | None) -> None:
        self.plan, self.log = plan, log
        self.members = {name: Member(scorer) for name, scorer in scorers.items()}
        self._seeds = None if plan.seed is None else random.Random(plan.seed)
        self._programs: dict[tuple[frozenset[str], bool], Program] = {}
        self._program(has_examples=False)
        # A scorer that other teams share may be prepared, and yet not know this team's examples.
        self._to_teach = {
            name for name, scorer in scorers.items() if isinstance(scorer, EmbeddingScorer) and plan.options
        }
        self._unloadable: set[str] = set()
        self._admission = Admission(plan, scorers)
        # The callers of a team that otherwise never abstains may not check `abstained`.
        is_router = plan.options or plan.min_confidence or plan.min_in_scope
        self._on_unreadable: OnUnreadable = "abstain" if is_router else "raise"

    def next_seed(self) -> int:
        if not self.plan.temperature:
            return 0
        # An unseeded generator's state would be copied into each forked worker, and all would draw alike.
        return self._seeds.getrandbits(48) if self._seeds else int.from_bytes(os.urandom(6))

    async def prepare(self) -> None:
        """Each scorer is looked at every time, since another team or a run that shares it may have closed it."""
        for name, member in self.members.items():
            if name in self._unloadable or (member.scorer.is_prepared and name not in self._to_teach):
                continue
            try:
                await member.prepare()
                if name in self._to_teach and isinstance(member.scorer, EmbeddingScorer):
                    await member.scorer.learn(self.plan.options, self.plan.out_of_scope, self.plan.vectors.get(name))
            except MemberError:
                if not self.may_fail(name):
                    raise
                # It fails again when asked, where the decision can say so.
                self._unloadable.add(name)

    def may_fail(self, member: str) -> bool:
        return self.plan.fallback

    async def aclose(self) -> None:
        self._unloadable.clear()
        for member in self.members.values():
            await member.aclose()

    def _program(self, *, has_examples: bool) -> Program:
        # Some members learn only as they are prepared that they have no scores.
        pickers = frozenset([name for name, member in self.members.items() if member.scorer.picks_only])
        if (pickers, has_examples) not in self._programs:
            calibrated = frozenset(name for name, member in self.members.items() if member.scorer.is_calibrated)
            self._programs[pickers, has_examples] = live_program(self.plan, Traits(pickers, calibrated, has_examples))
        return self._programs[pickers, has_examples]

    def steps(self, request: Request, seed: int, replies: list[Reply]) -> Steps:
        return Steps(self._program(has_examples=parse_options(request.options).have_examples), request, seed, replies)

    def asks(self, request: Request, seed: int, replies: list[Reply]) -> list[Ask]:
        ask = self.steps(request, seed, replies).next_ask()
        return [ask] if ask else []

    def decision(self, request: Request, seed: int, replies: list[Reply], identifier: str) -> Decision:
        """Once there is nobody left to ask."""
        (steps := self.steps(request, seed, replies)).next_ask()
        return steps.decision(sum(reply.latency for reply in replies), identifier)

    async def run(
        self,
        request: Request,
        seed: int,
        replies: list[Reply],
        *,
        timeout: float | None,
        on_ask: Callable[[Ask], object] | None,
        wait_for_person: bool = False,
        in_batch: bool = False,
        identifier: str = "",
        on_unreadable: OnUnreadable | None = None,
    ) -> Decision | None:
        """Ask members, and add to `replies`, until there is a decision. None if it waits for a person.

        A decision with no `identifier` is part of a larger one, and is not logged.
        """
        calls_members = len(request.options) > 1 or bool(self.plan.min_in_scope)
        if calls_members:
            await self.prepare()
        started = time.perf_counter()
        deadline = timeout and asyncio.get_running_loop().time() + timeout
        # With a fallback, a member that is too busy refuses for itself, and the others answer.
        is_judged = not (in_batch or replies or self.plan.fallback) and calls_members
        with (
            telemetry.DECISION.running(request) as span,
            self._admission.admit(request, timeout if is_judged else None) as ticket,
        ):
            if ticket.delay:
                await asyncio.sleep(ticket.delay)
            steps = self.steps(request, seed, replies)
            while ask := steps.next_ask():
                if on_ask:
                    on_ask(ask)
                if wait_for_person and ask.member == HUMAN:
                    return None
                # A batch queues at an in-process model, so its own length would make every decision late.
                is_untimed = in_batch and self.members[ask.member].scorer.is_local
                ticket.reached(ask.member)
                replies.append(
                    await self.reply(ask, replies, None if is_untimed else deadline, is_traced=span is not None)
                )
                ticket.answered(ask.member, replies[-1].latency)
                if is_untimed and deadline:
                    deadline += replies[-1].latency
            decision = steps.decision(time.perf_counter() - started, identifier)
            if decision.is_unanswered and (on_unreadable or self._on_unreadable) == "raise":
                raise unreadable_question_error(" and ".join(reply.member for reply in replies))
            self.note_outcome(span, decision)
        if self.log and identifier:
            self.log.add(request, decision, are_own=request.options is self.plan.options)
        return decision

    @staticmethod
    def note_outcome(span: Span | None, decision: Decision) -> None:
        if span:
            span.set_attribute("curatedecide.choice.index", decision.index)
            span.set_attribute("curatedecide.degraded", decision.degraded)

    async def reply(self, ask: Ask, replies: list[Reply], deadline: float | None, *, is_traced: bool) -> Reply:
        """An unreadable question is a reply too. So is any failure with a fallback, as long as some member is left."""
        started = time.perf_counter()
        if deadline and self.plan.fallback:
            # A member that hangs must leave time for those who would answer in its place.
            now = asyncio.get_running_loop().time()
            deadline = now + (deadline - now) / max(1, len(self.members.keys() - {reply.member for reply in replies}))
        try:
            scores, merged = await answer_in_time(self.members[ask.member], ask, deadline, is_traced)
        except MemberError as error:
            if isinstance(error, UnreadableTextError) and error.is_question:
                return failed_reply(ask, error, time.perf_counter() - started)
            failed = {ask.member} | {reply.member for reply in replies if reply.error}
            if not self.plan.fallback or failed >= self.members.keys():
                raise
            logger.warning("%s failed with %s; the other members will answer", error.model, type(error).__name__)
            return failed_reply(ask, error, time.perf_counter() - started)
        return as_reply(ask, scores, time.perf_counter() - started, merged=merged)


def failed_reply(ask: Ask, error: MemberError, latency: float) -> Reply:
    return Reply(member=ask.member, shown=list(ask.shown), latency=latency, error=f"{type(error).__name__}: {error}")


async def answer_in_time(member: Member, ask: Ask, deadline: float | None, is_traced: bool) -> tuple[Scores, bool]:
    loop = asyncio.get_running_loop()
    started = loop.time()
    token = DEADLINE.set(deadline and deadline - started + time.monotonic())
    try:
        async with asyncio.timeout_at(deadline):
            return await member.answer(ask.request, is_traced=is_traced)
    except TimeoutError:
        problem = f"had not answered after {loop.time() - started:.3g} s, at the decision's deadline"
        cure = "make fewer decisions at once" if member.scorer.is_local else "check the server"
        raise DeadlineError(ask.member, f"{problem}; {cure} or raise timeout=") from None
    finally:
        DEADLINE.reset(token)
