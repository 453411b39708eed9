"""Asking one model at a time for what the store does not have yet."""

import gc
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic import BaseModel

from curatedecide.concurrency.streaming import as_finished
from curatedecide.data.questions import LabelledQuestion
from curatedecide.errors import MemberError, PromptTooLongError, RunError, UnreadableTextError
from curatedecide.members.member import Member
from curatedecide.members.request import Request
from curatedecide.members.scorer import Scorer, Scores, log_scores, normalised
from curatedecide.members.usage import Usage
from curatedecide.runs.reuse import Batches, Stored
from curatedecide.runs.spending import Budget
from curatedecide.scores import run_folder
from curatedecide.scores.store import Store, call_key

type Progress = Callable[[str, int, int], None]
"""Told a model's name, and how many of its calls are done out of how many."""

# So many failures in a row mean that the model is at fault, and not the questions.
MOST_FAILURES_IN_A_ROW = 100
_QUESTIONS_FAULT = (PromptTooLongError, UnreadableTextError)
LOCAL_WINDOW = 512


class Call(NamedTuple):
    """A question's number in the run, and the options shown."""

    question: int
    shown: tuple[int, ...]


class Wanted(NamedTuple):
    """One request, and the calls that come to it."""

    key: bytes
    stored: Stored
    calls: list[Call]


class Failure(BaseModel):
    model: str
    question_id: str
    shown: list[int]
    error: str


def _rule_out_the_other_kind(batches: Batches, wanted: Sequence[Wanted], live: Sequence[Scores]) -> None:
    """A model can lose or gain logprobs under one fingerprint. However noisy it is, picks and scores never agree."""
    kinds = {scores.logprobs is None for scores in live if not scores.proposal}
    for one in wanted if kinds else ():
        for batch, scores in one.stored.by_batch.items():
            if not scores.proposal and (scores.logprobs is None) not in kinds:
                batches.verdicts[batch] = False
    if not batches.verdicts[batches.current]:
        batches.current = Batches(can_change=True).current
        batches.verdicts[batches.current] = True


class Scoring:
    def __init__(
        self,
        questions: Sequence[LabelledQuestion],
        requests: Sequence[Request],
        scorers: Mapping[str, Scorer],
        fingerprints: Mapping[str, str],
        store: Store,
        budget: Budget,
        progress: Progress | None,
    ) -> None:
        self.questions, self.requests, self.scorers, self.fingerprints = questions, requests, scorers, fingerprints
        self.store, self.budget, self.progress = store, budget, progress or (lambda *_: None)
        self.replies: dict[str, dict[Call, Scores]] = {name: {} for name in fingerprints}
        self.failures: dict[tuple[str, Call], Failure] = {}
        self.batches = {name: Batches(can_change=scorer.weights_can_change) for name, scorer in scorers.items()}
        self.batches_used: dict[str, set[bytes]] = {name: set() for name in scorers}
        self._written: dict[str, set[Call]] = {name: set() for name in scorers}
        self.calls_made = self.checks_made = 0

    def of_others(self, questions: Sequence[LabelledQuestion], requests: Sequence[Request]) -> Scoring:
        """For further requests in the same run, with the same store and cap."""
        other = Scoring(questions, requests, self.scorers, self.fingerprints, self.store, self.budget, self.progress)
        other.batches = self.batches
        return other

    def take_in(self, other: Scoring) -> None:
        """Count its calls and failures as this run's."""
        self.calls_made, self.checks_made = self.calls_made + other.calls_made, self.checks_made + other.checks_made
        self.failures |= other.failures

    def priced_reply(self, name: str, call: Call) -> Scores:
        usage = self.budget.priced(name, (scores := self.replies[name][call]).usage)
        return scores if usage is scores.usage else replace(scores, usage=usage)

    def has_asked(self, name: str, call: Call) -> bool:
        return call in self.replies[name] or (name, call) in self.failures

    def look_up(self, name: str, calls: Iterable[Call]) -> list[Wanted]:
        """Each distinct request that this run has no answer to, with what the store has for it."""
        distinct: dict[bytes, tuple[Request, list[Call]]] = {}
        fingerprint, reads_utterances = self.fingerprints[name], self.scorers[name].reads_utterances
        # A subject's questions share their worked examples, and a question's calls share its text.
        for call in sorted(dict.fromkeys(calls), key=lambda call: (self.questions[call.question].subject, call)):
            request = self.requests[call.question]
            gives_scope = self.scorers[name].is_calibrated and len(request.options) == 1
            if len(call.shown) == 1 and not (request.proposes or gives_scope):
                self.replies[name][call] = Scores([0.0], usage=Usage(cost=0.0))
            if self.has_asked(name, call):
                continue
            request = request if len(call.shown) == len(request.options) else request.showing(call.shown)
            key = call_key(fingerprint, request, reads_utterances=reads_utterances)
            distinct.setdefault(key, (request, []))[1].append(call)
        found = self.store.get(distinct, proposes=any(request.proposes for request in self.requests))
        return [Wanted(key, Stored(request, found[key]), same) for key, (request, same) in distinct.items()]

    async def reuse(self, name: str, calls: Iterable[Call]) -> list[Wanted]:
        """Take the stored scores that are this model's, and return what is left to ask."""
        member, batches, wanted = Member(self.scorers[name]), self.batches[name], self.look_up(name, calls)

        live: list[Scores] = []

        async def check(request: Request) -> Scores:
            await member.prepare()
            async with self.budget.reserving(name, request) as used:
                scores = await member.score(request)
                used.append(scores.usage)
            self.checks_made += scores.usage.calls
            live.append(scores)
            return scores

        await batches.check([one.stored for one in wanted], check)
        _rule_out_the_other_kind(batches, wanted, live)
        lacking = []
        for one in wanted:
            if (batch := batches.usable(one.stored)) is None:
                lacking.append(one)
            else:
                self.batches_used[name].add(batch)
                self.replies[name] |= dict.fromkeys(one.calls, one.stored.by_batch[batch])
        return lacking

    async def ask(self, name: str, work: Sequence[Wanted]) -> None:
        """A local model is loaded only if it has work, and unless a team is using it, is let go before the next."""
        if not work:
            return
        scorer = self.scorers[name]
        member, was_prepared, done, streak = Member(scorer), scorer.is_prepared, 0, 0
        stop: list[Exception] = []

        async def score(wanted: Wanted) -> Scores:
            return await self._score(name, member, wanted.key, wanted.stored.request)

        self.progress(name, 0, len(work))
        window = LOCAL_WINDOW if scorer.is_local else scorer.settings.concurrency
        try:
            await member.prepare()
            # On a stop, calls in flight are paid for already, so they are left to finish and be stored.
            async with aclosing(as_finished(score, (item for item in work if not stop), window)) as results:
                async for index, result in results:
                    for call in work[index].calls:
                        self._note(name, call, result)
                    streak = 0 if isinstance(result, Scores) else streak + (not isinstance(result, _QUESTIONS_FAULT))
                    if isinstance(result, Exception) and (
                        not isinstance(result, MemberError) or streak >= MOST_FAILURES_IN_A_ROW
                    ):
                        stop.append(result)
                    self.progress(name, done := done + 1, len(work))
        finally:
            if scorer.is_local and not was_prepared:
                await member.aclose()
                gc.collect()
        if stop and not isinstance(stop[0], MemberError):
            raise stop[0]
        if stop or not any(len(call.shown) > 1 or scores.proposal for call, scores in self.replies[name].items()):
            raise RunError(f"{stop[0] if stop else result} (no call to it succeeds; finished calls are stored)")

    async def stored_or_asked(self, name: str, request: Request) -> Scores:
        """For a request that is not one of the run's questions."""
        member = Member(self.scorers[name])
        key = call_key(self.fingerprints[name], request, reads_utterances=member.scorer.reads_utterances)
        stored = Stored(request, self.store.get([key])[key])
        if (batch := self.batches[name].usable(stored)) is not None:
            return stored.by_batch[batch]
        await member.prepare()
        return await self._score(name, member, key, request)

    async def _score(self, name: str, member: Member, key: bytes, request: Request) -> Scores:
        batch = self.batches[name].current
        async with self.budget.reserving(name, request) as used:
            scores = await member.score(request)
            await self.store.put(key, scores, batch)
            used.append(scores.usage)
        self.batches_used[name].add(batch)
        self.calls_made += scores.usage.calls
        return scores

    def _note(self, name: str, call: Call, result: Scores | Exception) -> None:
        if isinstance(result, Scores):
            self.replies[name][call] = result
        else:
            error = f"{type(result).__name__}: {result}"
            self.failures[name, call] = Failure(
                model=name, question_id=self.questions[call.question].id, shown=list(call.shown), error=error
            )

    def score_rows(self) -> pa.Table:
        """The full lists' scores, in an order that does not depend on which call ended first."""
        calls = [
            (name, call) for name, replies in self.replies.items() for call in sorted(replies) if self._is_full(call)
        ]
        return pa.Table.from_pylist([self._row(*one) for one in calls], run_folder.SCORES_SCHEMA)

    def response_rows(self, answer_of: Callable[[LabelledQuestion], str | None]) -> pa.Table:
        rows = [
            run_folder.response_row(
                name, one := self.questions[call.question], answer_of(one), self.priced_reply(name, call)
            )
            for name, replies in self.replies.items()
            for call in sorted(replies)
        ]
        return pa.Table.from_pylist(rows, run_folder.RESPONSES_SCHEMA)

    def new_shortlist_rows(self) -> pa.Table:
        """The shortlists' scores that have come since this was last called."""
        rows = []
        for name, replies in self.replies.items():
            new = sorted(call for call in replies if not (self._is_full(call) or call in self._written[name]))
            rows += [self._row(name, call) for call in new]
            self._written[name].update(new)
        return pa.Table.from_pylist(rows, run_folder.SHORTLISTS_SCHEMA)

    def rows_of_every_call(self) -> pa.Table:
        """As shortlists, whatever their length."""
        rows = [self._row(name, call) for name, replies in self.replies.items() for call in sorted(replies)]
        return pa.Table.from_pylist(rows, run_folder.SHORTLISTS_SCHEMA)

    def _is_full(self, call: Call) -> bool:
        return len(call.shown) == len(self.questions[call.question].options)

    def _row(self, name: str, call: Call) -> dict[str, Any]:
        scores = self.priced_reply(name, call)
        logprobs = normalised(log_scores(scores.logprobs, scores.pick, len(call.shown)))
        return run_folder.reply_row(name, self.questions[call.question], call.shown, scores, logprobs)
