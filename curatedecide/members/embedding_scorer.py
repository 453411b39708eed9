"""Any embedder as a member. It learns from its options' examples, and calibrates itself."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from curatedecide.concurrency.backlog import Backlog
from curatedecide.concurrency.merging import Merger
from curatedecide.concurrency.recent import Recent
from curatedecide.errors import ConfigError, InputError, MemberError
from curatedecide.members import probes
from curatedecide.members.embedder import Embedder, EmbeddingSettings
from curatedecide.members.follow_ups import Turn, read_conversation, turns_that_count
from curatedecide.members.option_models import CosineModel, LearntModel, OptionModel, all_texts
from curatedecide.members.request import Option, Request
from curatedecide.members.scorer import CheckedScores, Scorer, Scores
from curatedecide.members.settings import BackendSettings
from curatedecide.members.text_vectors import StoredVectors, Text, TextVectors, Vectors
from curatedecide.members.unreadable import unreadable_error
from curatedecide.members.usage import Usage
from curatedecide.stats.arrays import Floats

# It changes whenever the same vectors would give other scores.
METHOD = "kernel ridge 1"
MOST_CACHED_LISTS = 64

type _List = tuple[tuple[Option, ...], tuple[str, ...]]


class _Probes(NamedTuple):
    floor: float
    follow_ups: Vectors


class EmbeddingScorer(Scorer):
    def __init__(self, embedder: Embedder, settings: BackendSettings | None = None) -> None:
        self.embedder, self.name = embedder, embedder.name
        self.settings = embedder.settings
        self._scale = EmbeddingSettings.read(embedder.settings).scale or EmbeddingSettings.read(settings).scale
        if type(self.settings) is BackendSettings and self._scale:
            self.settings = EmbeddingSettings(scale=self._scale).overlaid(self.settings)
        self.is_local, self.weights_can_change = embedder.is_local, embedder.weights_can_change
        self.is_calibrated = self._scale is None
        self.is_pure = embedder.is_pure
        self._first_calls: Merger[Any] = Merger(shares_errors=embedder.is_pure)
        self._forget()

    def _forget(self) -> None:
        self._texts = TextVectors(self.embedder)
        self._models: Recent[_List, OptionModel] = Recent(MOST_CACHED_LISTS)
        self._probes: _Probes | None = None

    @property
    def backlog(self) -> Backlog[Any] | None:
        return self.embedder.backlog

    async def fingerprint(self) -> str:
        return repr((await self.embedder.fingerprint(), METHOD, self._scale))

    async def prepare(self) -> None:
        await self.embedder.prepare()
        await self._probed()

    async def aclose(self) -> None:
        self._forget()
        await self.embedder.aclose()

    async def list_price(self, usage: Usage) -> float | None:
        return await self.embedder.list_price(usage)

    async def score(self, request: Request) -> Scores:
        model, first_usage = await self._model((request.options, request.out_of_scope))
        turns = turns_that_count(request) or [Turn(request.question)]
        texts = list(
            dict.fromkeys([turns[-1].text, *(text for turn in turns for text in (turn.text, turn.after) if text)])
        )
        embedded, usage = await self._texts.fresh(texts, "query")
        if not embedded[0].is_readable or any(model.unreadable):
            names = [option.name for option in request.options]
            if error := unreadable_error(self.name, not embedded[0].is_readable, names, model.unreadable):
                raise error
        vectors = {text: one.vector for text, one in zip(texts, embedded, strict=True)}
        logprobs, in_scope = read_conversation(model, turns, vectors, (await self._probed()).follow_ups)
        used = Usage.total([first_usage, usage])
        usage = Usage(1, int(used.input_tokens), int(used.output_tokens), used.cost and float(used.cost))
        return CheckedScores(logprobs.tolist(), usage=usage, in_scope=in_scope if self.is_calibrated else None)

    async def read_ahead(self, questions: Sequence[str]) -> None:
        await self._texts.read_ahead(questions)

    async def learn(
        self, options: tuple[Option, ...], out_of_scope: tuple[str, ...], stored: StoredVectors | None
    ) -> None:
        """Get ready for a list ahead of its first question, with any vectors that were stored for it."""

        async def adopt_and_build() -> None:
            if stored and not await self._texts.adopt(stored, all_texts(options, out_of_scope)):
                problem = "is not the model that this team was fitted with; bind that one, or run fit again"
                raise MemberError(self.name, problem)
            await self._model((options, out_of_scope))

        if self._models.get((options, out_of_scope)) is None:
            await self._first_calls.run((options, out_of_scope, stored), adopt_and_build)

    async def vectors(
        self,
        options: tuple[Option, ...],
        out_of_scope: tuple[str, ...],
        progress: Callable[[int, int], None] | None = None,
    ) -> StoredVectors:
        return StoredVectors.of((await self._texts.cached(all_texts(options, out_of_scope), progress))[0])

    def left_out(
        self, options: tuple[Option, ...], out_of_scope: tuple[str, ...], examples: Sequence[str]
    ) -> tuple[Floats, Floats]:
        """After `learn`: the log-probabilities and `in_scope` that each example would get, had it not been learnt."""
        model = self._models.get((options, out_of_scope))
        if not isinstance(model, LearntModel):
            raise ConfigError(f"with a fixed scale, {self.name} learns nothing; leave that setting out")
        rows = np.array([model.rows.get(("query", text), -1) for text in examples])
        if 2 * (rows < 0).sum() > len(rows):
            raise InputError(f"{self.name} cannot read most of the messages; give --model one that knows their script")
        reading = model.left_out(rows)
        # A message that it cannot read was never learnt, and tells it nothing.
        return np.where(rows[:, None] < 0, -np.log(len(options)), reading.logprobs), reading.in_scope * (rows >= 0)

    async def _probed(self) -> _Probes:
        if self._probes is None:
            self._probes = (await self._first_calls.run(None, self._probe))[0]
        return self._probes

    async def _probe(self) -> _Probes:
        groups: list[list[Text]] = [
            [("query", text) for text in probes.UNRELATED],
            [("document", text) for text in probes.TOPICS],
            [("query", text) for text in probes.FOLLOW_UPS],
        ]
        found, _ = await self._texts.cached(text for group in groups for text in group)
        messages, topics, follow_ups = (np.array([found[text].vector for text in group]) for group in groups)
        return _Probes(min(float((messages @ topics.T).mean()), 0.999), follow_ups)

    async def _model(self, key: _List) -> tuple[OptionModel, Usage]:
        if (model := self._models.get(key)) is not None:
            return model, Usage()
        (model, usage), merged = await self._first_calls.run(key, partial(self._build, *key))
        return model, Usage() if merged else usage

    async def _build(self, options: tuple[Option, ...], out_of_scope: tuple[str, ...]) -> tuple[OptionModel, Usage]:
        floor, model = (await self._probed()).floor, None
        found, usage = await self._texts.cached(all_texts(options, out_of_scope))
        if self._scale is None and any(option.examples for option in options):
            model = await asyncio.to_thread(LearntModel, options, out_of_scope, found, floor)
        built = model or CosineModel(options, found, floor, self._scale)
        self._models.put((options, out_of_scope), built)
        return built, usage
