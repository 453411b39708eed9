"""Driving a team of proposers: side by side where no gate lies between them."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from curatedecide.concurrency.streaming import all_or_none
from curatedecide.errors import ConfigError, MemberError
from curatedecide.members import telemetry
from curatedecide.members.person import HUMAN
from curatedecide.members.request import Request
from curatedecide.members.scorer import Scorer
from curatedecide.members.written import Matcher
from curatedecide.policy.plan import Plan
from curatedecide.team.decision import Decision, Reply
from curatedecide.team.decision_log import DecisionLog
from curatedecide.team.proposals import ProposalSteps, orders, over_orders
from curatedecide.team.runner import OnUnreadable, Runner, answer_in_time, failed_reply, logger
from curatedecide.team.steps import Ask, as_reply


class ProposerRunner(Runner):
    def __init__(self, plan: Plan, scorers: Mapping[str, Scorer], log: DecisionLog | None, same: Matcher) -> None:
        if unable := [
            stage.member for stage in plan.stages if stage.proposes and not scorers[stage.member].can_propose
        ]:
            raise ConfigError(
                f"{unable[0]} cannot write an answer; a proposer is a language model, a function or an agent"
            )
        super().__init__(plan, scorers, log)
        self.same = same

    def may_fail(self, member: str) -> bool:
        return self.plan.fallback or member != self.plan.decider

    def proposal_steps(self, request: Request, replies: list[Reply]) -> ProposalSteps:
        return ProposalSteps(self._program(has_examples=False), request, replies, self.same)

    def asks(self, request: Request, seed: int, replies: list[Reply]) -> list[Ask]:
        return self.proposal_steps(request, replies).asks()

    def decision(self, request: Request, seed: int, replies: list[Reply], identifier: str) -> Decision:
        (steps := self.proposal_steps(request, replies)).asks()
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
        await self.prepare()
        started, loop = time.perf_counter(), asyncio.get_running_loop()
        deadline = timeout and loop.time() + timeout
        with telemetry.DECISION.running(request) as span:
            steps = self.proposal_steps(request, replies)
            while asks := steps.asks():
                for ask in asks:
                    if on_ask:
                        on_ask(ask)
                if wait_for_person and asks[0].member == HUMAN:
                    return None
                # One that hangs must leave time for those who would answer after it.
                is_last = len(replies) + len(asks) == len(self.plan.stages)
                until = deadline and (deadline if is_last else (deadline + loop.time()) / 2)
                calls = [
                    self.reply(
                        ask,
                        replies,
                        None if in_batch and self.members[ask.member].scorer.is_local else until,
                        is_traced=span is not None,
                    )
                    for ask in asks
                ]
                replies += await all_or_none(calls) if len(calls) > 1 else [await calls[0]]
            decision = steps.decision(time.perf_counter() - started, identifier)
            self.note_outcome(span, decision)
        if self.log and identifier:
            self.log.add(request, decision)
        return decision

    async def reply(self, ask: Ask, replies: list[Reply], deadline: float | None, *, is_traced: bool) -> Reply:
        """A proposer that fails casts no vote. The decider's failure is raised, unless the team has a fallback."""
        started, member = time.perf_counter(), self.members[ask.member]
        try:
            if ask.request.proposes:
                scores, merged = await answer_in_time(member, ask, deadline, is_traced)
            else:
                requests = [ask.request] if ask.member == HUMAN else orders(ask.request)
                found = await all_or_none(
                    [answer_in_time(member, replace(ask, request=one), deadline, is_traced) for one in requests]
                )
                scores, merged = over_orders([own for own, _ in found], len(ask.shown)), all(flag for _, flag in found)
        except MemberError as error:
            if not (ask.request.proposes or self.plan.fallback):
                raise
            logger.warning("%s failed with %s, and casts no vote", error.model, type(error).__name__)
            return failed_reply(ask, error, time.perf_counter() - started)
        return as_reply(ask, scores, time.perf_counter() - started, merged=merged)
