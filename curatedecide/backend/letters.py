"""Scoring any number of options with a language model that is asked for one letter at a time."""

import logging
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import cached_property

from curatedecide.backend.picks import LogprobsTrial, Picker, picked
from curatedecide.backend.prompt import Prompt, render
from curatedecide.backend.writing import Writing, Written, proposed, to_propose, to_think_and_pick
from curatedecide.concurrency.streaming import all_or_none
from curatedecide.errors import MemberError, PromptTooLongError
from curatedecide.members.nearest import with_nearest_examples
from curatedecide.members.request import (
    GROUP_SIZE,
    Example,
    Message,
    Option,
    Request,
    depends_on_order,
    refers_to_others,
)
from curatedecide.members.scorer import Inspection, Scorer, Scores, checked_scores, normalised
from curatedecide.members.usage import Usage

logger = logging.getLogger("curatedecide")

# In characters, of all the options together.
SHORTEST_REGROUPED = 300


def groups_of(count: int, most: int) -> list[range]:
    """The fewest even groups that hold this many options."""
    number = -(-count // most)
    return [range(count * index // number, count * (index + 1) // number) for index in range(number)]


class LetterScorer(Scorer):
    """Base of the language model backends, which write `score_labels` and `identity`.

    One that also has `write`, and sets `can_propose`, can propose answers and think before it picks.
    """

    reads_utterances = False

    has_schemas = False
    """True if `write` can be asked for JSON. Where the model refuses that, it is asked in plain words."""

    @abstractmethod
    async def score_labels(self, prompt: Prompt) -> Scores:
        """Log-scores for the prompt's labels as the first token of the reply, or the label picked."""

    @abstractmethod
    async def identity(self) -> str:
        """The part of the fingerprint that names the model, its revision and how it is run."""

    async def write(self, writing: Writing) -> Written:
        """The model's reply to the messages."""
        raise MemberError(self.name, "cannot write")

    @cached_property
    def _proposer(self) -> Picker:
        return Picker()

    @cached_property
    def _trial(self) -> LogprobsTrial:
        return LogprobsTrial()

    @property
    def is_set_to_pick(self) -> bool:
        """`picks_only` as it was before any reply, which is what a fingerprint may depend on."""
        return self.picks_only and self._trial.has_logprobs is None

    async def scored_or_picked(
        self, prompt: Prompt, score: Callable[[Prompt], Awaitable[Scores]], pick: Callable[[Prompt], Awaitable[Scores]]
    ) -> Scores:
        """`score_labels` for a remote model. One that turns out to have no logprobs picks, unless `logprobs=True`."""
        if self.picks_only:
            return await pick(prompt)
        if self.settings.logprobs:
            return await score(prompt)
        if scores := await self._trial.run(lambda: score(prompt)):
            return scores
        if not self.picks_only:
            logger.warning("%s gives no logprobs, so from now on it names its pick", self.name)
            self.picks_only = True
        return await pick(prompt)

    async def propose(self, request: Request) -> Scores:
        def send(in_json: bool) -> Awaitable[Written]:
            return self.write(to_propose(request, self.settings, in_json=in_json))

        # A schema can leave a model no room to think.
        may_ask_for_json = self.has_schemas and not self.settings.thinking
        return proposed(await (self._proposer.either_way(send) if may_ask_for_json else send(False)))

    async def _read(self, prompt: Prompt) -> Scores:
        if self.settings.thinking:
            return picked(self.name, await self.write(to_think_and_pick(prompt, self.settings)), prompt)
        return await self.score_labels(prompt)

    async def fingerprint(self) -> str:
        # Sample prompts stand for the templates, so that a change of wording cannot reuse old scores.
        example = Example("e", ("x", "y"), 1)
        samples = [
            Request("q", (Option("a", "<s>\nb"),) * count, (Message("user", "h"),), (example,), "s", instruction)
            for count, instruction in ((2, ""), (GROUP_SIZE, "i"))
        ]
        prompts = [render(sample).messages for sample in (*samples, replace(samples[0], style="plain"))]
        identity = await self.identity()
        further: list[object] = ["structured picks"] if self.is_set_to_pick else []
        if self.settings.thinking is not None or self.settings.max_tokens:
            further += [self.settings.thinking, self.settings.max_tokens]
        return repr((identity, self.group_size, prompts, *further))

    @property
    def group_size(self) -> int:
        return min(GROUP_SIZE, self.settings.top_logprobs)

    async def inspect(self, request: Request) -> Inspection:
        scores = await self.score_labels(render(request))
        return scores.inspection or Inspection()

    def calls_for(self, request: Request) -> int:
        if request.proposes:
            return 1
        calls, count = 1, len(request.options)
        while count > self.group_size:
            calls += (count := -(-count // self.group_size))
        return calls * (1 if self.picks_only else min(request.rotations, len(request.options)))

    async def score(self, request: Request) -> Scores:
        count, request = len(request.options), with_nearest_examples(request)
        if request.rotations == 1 or self.picks_only or depends_on_order(request.options):
            return await self._score_in_groups(request)
        turns = min(request.rotations, count)
        shifts = [turn * count // turns for turn in range(turns)]
        rotated = [request.showing((index + shift) % count for index in range(count)) for shift in shifts]
        replies = await all_or_none([self._score_in_groups(one) for one in rotated])
        if replies[0].logprobs is None:
            return replace(replies[0], usage=Usage.total(reply.usage for reply in replies))
        logprobs, bounds = [0.0] * count, [False] * count
        for shift, reply in zip(shifts, replies, strict=True):
            for place, (value, bound) in enumerate(_values(reply)):
                logprobs[(place + shift) % count] += value / turns
                bounds[(place + shift) % count] |= bound
        return _merged(logprobs, bounds, replies)

    async def _score_in_groups(self, request: Request) -> Scores:
        """Score groups, then their winners. An option's score is its winner's plus its lag behind it.

        That is exact for a model whose odds between two options do not depend on the others shown.
        """
        count = len(request.options)
        if count == 1:
            return Scores([0.0], pick=0, usage=Usage())
        most = self.group_size
        if count <= most:
            try:
                return checked_scores(self.name, await self._read(render(request)), count)
            except PromptTooLongError:
                if not _may_fit_in_halves(request):
                    raise
                most = -(-count // 2)
        groups = groups_of(count, most)
        group_replies = await all_or_none([self._score_in_groups(request.showing(group)) for group in groups])
        winners = [group[_winner(reply)] for group, reply in zip(groups, group_replies, strict=True)]
        final = await self._score_in_groups(request.showing(winners))
        if final.logprobs is None:
            return Scores(pick=winners[_winner(final)], usage=Usage.total(one.usage for one in (*group_replies, final)))
        logprobs, bounds = [], []
        for reply, (winners_score, winners_score_is_bound) in zip(group_replies, _values(final), strict=True):
            best = max(reply.logprobs or ())
            for value, bound in _values(reply):
                logprobs.append(winners_score + value - best)
                bounds.append(bound or winners_score_is_bound)
        return _merged(logprobs, bounds, [*group_replies, final])


def _may_fit_in_halves(request: Request) -> bool:
    """Not if the options are a small part of the prompt, or need each other."""
    size = sum(len(option.text) for option in request.options)
    are_long = size > max(SHORTEST_REGROUPED, request.characters_in_each_call / 10)
    return are_long and len(request.options) > 2 and not refers_to_others(request.options)


def _values(reply: Scores) -> list[tuple[float, bool]]:
    values = reply.logprobs or ()
    return list(zip(values, reply.bounds or [False] * len(values), strict=True))


def _winner(reply: Scores) -> int:
    if not reply.logprobs:
        return reply.pick or 0
    return list(reply.logprobs).index(max(reply.logprobs))


def _merged(logprobs: list[float], bounds: list[bool], replies: Sequence[Scores]) -> Scores:
    usage = Usage.total(reply.usage for reply in replies)
    return Scores(normalised(logprobs), bounds if any(bounds) else None, usage=usage)
