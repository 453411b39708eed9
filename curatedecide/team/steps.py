"""One question's walk through a policy, from the replies so far. No member is called here."""

import hashlib
import json
import math
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np

from curatedecide.errors import ConfigError, MemberError
from curatedecide.members.person import HUMAN
from curatedecide.members.request import Request, refers_to_others
from curatedecide.members.scorer import Scores, log_scores
from curatedecide.members.usage import Usage
from curatedecide.policy.cuts import Cut
from curatedecide.policy.paths import Paths
from curatedecide.policy.policy import Policy
from curatedecide.policy.program import Program
from curatedecide.policy.stage import ENDLESS_LAG
from curatedecide.policy.traits import Traits
from curatedecide.policy.walk import Answer, Turn, advance, walk
from curatedecide.stats.arrays import Flags, Floats, Integers
from curatedecide.stats.hashing import Keys
from curatedecide.team.decision import Decision, Reply, have_all_failed


@dataclass(frozen=True, slots=True)
class Ask:
    """Whom to ask next. `request` has only the options shown, and `shown` their indices in the full list.

    `shortlist` holds the options still in the running, and `probabilities` the team's belief so far.
    """

    member: str
    request: Request
    shown: tuple[int, ...]
    shortlist: tuple[int, ...]
    probabilities: list[float] | None


def live_program(policy: Policy, traits: Traits) -> Program:
    program = Program(policy, traits)
    if policy.min_confidence and program.has_last_word(last := program.stages[-1]) and last.member != HUMAN:
        raise ConfigError(f"min_confidence needs probabilities, and {last.member} only picks")
    return program


class Steps:
    """Call `next_ask`, and add the reply to `replies`, until it gives None. Then there is a `decision`."""

    draw: int | None = 0

    def __init__(self, program: Program, request: Request, seed: int, replies: list[Reply]) -> None:
        self.request, self.replies, self._seed = request, replies, seed
        self._has_text = bool(request.question.strip())
        self._start(program)

    def next_ask(self) -> Ask | None:
        while self._ask and (reply := self._reply_to(self._ask)):
            program = self._program
            if reply.error is not None:
                self._drop_member(reply.member)
            elif reply.logprobs is None and reply.member not in program.traits.pickers:
                # A function, or a model that turns out to have no logprobs, is not known to pick until it does.
                traits = program.traits._replace(pickers=program.traits.pickers | {reply.member})
                is_whole = not any(one.error for one in self.replies)
                self._start(live_program(program.policy, traits) if is_whole else Program(program.policy, traits))
            else:
                self._advance(self._answer(self._ask, reply))
        return self._ask if self._has_text else None

    def decision(self, latency: float, identifier: str) -> Decision:
        paths, options = self._paths, self.request.options
        finalists = paths.finalists if self._has_text else paths.alive
        is_tied = np.count_nonzero(finalists) > 1
        chosen = int((np.where(finalists, self._priorities(-1), -1) if is_tied else finalists).argmax())
        shortlist = _indices(paths.alive)
        probabilities = np.exp(paths.belief[0]).tolist() if self._program.gives_probabilities(paths.scores) else None
        confidence = probabilities[chosen] * paths.inside.item() if probabilities else math.nan
        in_scope = paths.in_scope.item() if paths.scopes else math.nan if self._has_text else 0.0
        return Decision(
            id=identifier,
            abstained=self._program.abstains(confidence, in_scope)
            or not self._has_text
            or have_all_failed(self.replies),
            in_scope=None if math.isnan(in_scope) else in_scope,
            choice=options[chosen].name,
            index=chosen,
            shortlist=[options[index].name for index in shortlist],
            shortlist_indices=list(shortlist),
            probabilities=probabilities,
            confidence=None if probabilities is None else confidence,
            replies=self.replies,
            usage=Usage.total([reply.usage for reply in self.replies]),
            latency=latency,
            degraded=any(reply.error is not None for reply in self.replies),
        )

    def keys(self, rows: Integers) -> Keys:
        return np.array([self._seed % 2**64], np.uint64)

    def refer_to_others(self, rows: Integers) -> Flags:
        return np.array([refers_to_others(self.request.options)])

    def settle(self, index: int, paths: Paths, cut: Cut) -> Paths:
        is_clear = np.count_nonzero(cut.tied) <= cut.places[0]
        paths.keep(cut.sure | cut.tied if is_clear else cut.broken_by(self._priorities(index)))
        return paths

    def observe(self, index: int, paths: Paths) -> None:
        pass

    def _start(self, program: Program) -> None:
        self._program = program
        start = Paths(*_first_paths(len(self.request.options)))
        self._walk, self._flat = walk(program, self, start), start.belief
        self._advance(None)

    def _advance(self, answer: Answer | None) -> None:
        step = advance(self._walk, answer)
        self._paths = step.paths if isinstance(step, Turn) else step[0]
        self._ask = self._as_ask(step) if isinstance(step, Turn) else None

    def _as_ask(self, turn: Turn) -> Ask:
        index, paths, flags = turn
        shown = tuple(range(len(self.request.options))) if flags is paths.options else _indices(flags)
        request = self.request if len(shown) == len(self.request.options) else self.request.showing(shown)
        shortlist = shown if flags is paths.alive else _indices(paths.alive)
        has_belief = paths.belief is not self._flat
        probabilities = np.exp(paths.belief[0]).tolist() if has_belief else None
        return Ask(self._program.stages[index].member, request, shown, shortlist, probabilities)

    def _reply_to(self, ask: Ask) -> Reply | None:
        for reply in self.replies:
            if reply.member != ask.member:
                continue
            # A pick from a longer list holds for any part of it that has the pick.
            is_pick_within = reply.pick in ask.shown and set(reply.shown).issuperset(ask.shown)
            if reply.error is not None or tuple(reply.shown) == ask.shown or is_pick_within:
                return reply
        return None

    def _answer(self, ask: Ask, reply: Reply) -> Answer:
        pick = None if reply.pick is None else ask.shown.index(reply.pick)
        values = log_scores(reply.logprobs, pick, len(ask.shown))
        if len(values) == len(self.request.options):
            return Answer(np.array([values]), None if reply.in_scope is None else np.array([reply.in_scope]))
        scores = np.full((1, len(self.request.options)), -np.inf)
        scores.put(ask.shown, values)
        return Answer(scores)

    def _drop_member(self, member: str) -> None:
        """Restart the walk without `member`. A question that no member can read is treated as having no text."""
        failures = [reply for reply in self.replies if reply.error]
        if policy := self._program.policy.without(member):
            self._start(Program(policy, self._program.traits))
        elif all(reply.is_unreadable for reply in failures):
            self._has_text, self._ask = False, None
        else:
            raise MemberError("team", f"every member failed: {'; '.join(reply.error or '' for reply in failures)}")

    def _priorities(self, stage: int) -> Floats:
        """Ties are broken by a hash of the options' text, which no reordering changes. Each stage hashes afresh."""
        texts = [option.text for option in self.request.options]
        salt = hashlib.sha256(json.dumps([stage, self.request.question, sorted(texts)]).encode()).digest()
        hashes = [int.from_bytes(hashlib.sha256(salt + text.encode()).digest()[:6]) for text in texts]
        return np.array([hashes], np.float64)


@lru_cache(maxsize=64)
def _first_paths(count: int) -> tuple[Any, ...]:
    paths = Paths.start(np.zeros(1, np.int64), np.ones((1, count), bool))
    return tuple(getattr(paths, field.name) for field in fields(paths))


def _indices(flags: Flags) -> tuple[int, ...]:
    return tuple(flags[0].nonzero()[0].tolist())


def as_reply(ask: Ask, scores: Scores, latency: float = 0.0, *, merged: bool = False) -> Reply:
    """From scores that have been checked."""
    usage = Usage() if merged else scores.usage
    if own := scores.proposal:
        said = {"answer": own.answer, "reasoning": own.reasoning, "message": own.message}
        error = None if own.answer else f"NoAnswerError: {ask.member}: {own.problem}"
        return Reply.model_validate(
            {"member": ask.member, "shown": [], "usage": usage, "latency": latency, "merged": merged, "error": error}
            | said
        )
    logprobs, pick = scores.logprobs, None
    if logprobs is None:
        pick = ask.shown[scores.pick or 0]
    elif min(logprobs) < (lowest := max(logprobs) - ENDLESS_LAG):
        logprobs = [max(value, lowest) for value in logprobs]
    return Reply(
        member=ask.member,
        shown=list(ask.shown),
        logprobs=None if logprobs is None else list(logprobs),
        bounds=None if scores.bounds is None else list(scores.bounds),
        pick=pick,
        in_scope=scores.in_scope,
        usage=usage,
        latency=latency,
        merged=merged,
    )
