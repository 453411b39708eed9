"""The members in this process. torch is imported only when weights are loaded, so a stored run never pays for it."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from curatedecide import BackendSettings, Embedder, Embeddings, Scores
from curatedecide.backend import (
    Backlog,
    Batcher,
    LetterScorer,
    Model,
    Prompt,
    Reranker,
    TextKind,
    Writing,
    Written,
    weights_identity,
)
from curatedecide.errors import MissingExtraError, require_extra
from curatedecide_transformers.embedding import (
    ONNX_MODULES,
    LocalEmbeddingSettings,
    embedding_engine,
    prefers_int8,
    suits_onnx,
)
from curatedecide_transformers.kinds import adapted_model, refuse_wrong_kind


def _load_engine(engine_class: Callable[[], Any], name: str, model: str, settings: BackendSettings) -> Any:
    return engine_class()(name, model, settings)


class _LocalModel(Model):
    scheme: str
    is_local = True
    _batcher: Batcher[Any, Any] | None = None

    def __init__(self, model: str, settings: BackendSettings | None = None) -> None:
        self._require_extra()
        self.model, self.name = model, f"{self.scheme}:{model}"
        self.settings = settings or BackendSettings()

    def _require_extra(self) -> None:
        require_extra("local", "torch", "transformers")

    @property
    def _how_it_runs(self) -> tuple[object, ...]:
        return self.settings.dtype, self.settings.device

    @staticmethod
    @abstractmethod
    def _engine_class() -> Callable[[str, str, BackendSettings], Any]: ...

    @property
    def batcher(self) -> Batcher[Any, Any]:
        if self._batcher is None:
            # The loader must not hold `self`: that cycle would keep the weights alive after `aclose`.
            load = partial(_load_engine, self._engine_class, self.name, self.model, self.settings)
            self._batcher = Batcher.shared((self.name, self._how_it_runs), self.name, load)
        return self._batcher

    @property
    def backlog(self) -> Backlog[Any]:
        return self.batcher.backlog

    async def identity(self) -> str:
        return await asyncio.to_thread(self._identity)

    def _precision(self) -> str:
        if self.settings.dtype:
            return self.settings.dtype
        require_extra("local", "torch", "transformers")
        from curatedecide_transformers.loading import choose_dtype

        return choose_dtype(self.settings)

    def _identity(self) -> str:
        weights = weights_identity(self.name, self.model)
        if base := adapted_model(self.model):
            weights += f" on {weights_identity(self.name, base)}"
        refuse_wrong_kind(self.name, base or self.model)
        return f"{self.scheme} {weights} {self._precision()}"

    async def prepare(self) -> None:
        await self.batcher.prepare()

    async def aclose(self) -> None:
        self._batcher, self.is_prepared = None, False


class TransformersScorer(_LocalModel, LetterScorer):
    """A causal or encoder-decoder language model, or a PEFT adapter of one, by hub name or folder."""

    scheme, can_propose, is_pure = "hf", True, True

    def __init__(self, model: str, settings: BackendSettings | None = None) -> None:
        super().__init__(model, settings)
        self.picks_only = bool(self.settings.thinking)

    @staticmethod
    def _engine_class() -> Callable[[str, str, BackendSettings], Any]:
        from curatedecide_transformers.language import LanguageEngine

        return LanguageEngine

    async def score_labels(self, prompt: Prompt) -> Scores:
        scores: Scores = await self.batcher.run(prompt, prompt.characters)
        return scores

    async def write(self, writing: Writing) -> Written:
        written: Written = await self.batcher.run(writing, writing.work)
        return written


class TransformersEmbedder(_LocalModel, Embedder):
    """A sentence embedding model, by hub name or folder."""

    scheme, reads_ahead, is_pure = "embed", True, True

    def __init__(self, model: str, settings: BackendSettings | None = None) -> None:
        super().__init__(model, LocalEmbeddingSettings.read(settings))

    def _require_extra(self) -> None:
        try:
            super()._require_extra()
        except MissingExtraError:
            require_extra("router", *ONNX_MODULES)

    @property
    def _how_it_runs(self) -> tuple[object, ...]:
        return *super()._how_it_runs, prefers_int8(self.model, self.settings)

    def _precision(self) -> str:
        if not suits_onnx(self.settings):
            return super()._precision()
        return "int8" if prefers_int8(self.model, self.settings) else "float32"

    @staticmethod
    def _engine_class() -> Callable[[str, str, BackendSettings], Any]:
        return embedding_engine

    async def embed(self, texts: Sequence[str], kind: TextKind) -> Embeddings:
        embeddings: Embeddings = await self.batcher.run((texts, kind), sum(map(len, texts)))
        return embeddings

    async def fingerprint(self) -> str:
        return await self.identity()


class TransformersReranker(_LocalModel, Reranker):
    """A cross-encoder, by hub name or folder."""

    scheme, is_pure = "rerank", True

    @staticmethod
    def _engine_class() -> Callable[[str, str, BackendSettings], Any]:
        from curatedecide_transformers.sentence_models import RerankingEngine

        return RerankingEngine

    async def rerank(self, query: str, documents: list[str]) -> Scores:
        scores: Scores = await self.batcher.run((query, documents), sum(len(query) + len(one) for one in documents))
        return scores

    async def fingerprint(self) -> str:
        return await self.identity()
