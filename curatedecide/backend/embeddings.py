"""OpenAI's embeddings API, on a server of any make."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from curatedecide.backend.api import JsonApi
from curatedecide.backend.pieces import in_pieces, whole_vectors
from curatedecide.backend.replies import Json
from curatedecide.concurrency.streaming import all_or_none
from curatedecide.errors import PromptTooLongError, UnavailableError
from curatedecide.members.embedder import Embedder, Embeddings, EmbeddingSettings, TextKind
from curatedecide.members.settings import BackendSettings
from curatedecide.members.usage import Usage

# Hosted models take 8,192 tokens, and small open ones 512 or fewer. A longer text is sent in pieces.
LONGEST_PIECE, SHORTEST_PIECE = 16_000, 250
# The most that Text Embeddings Inference takes by default.
MOST_INPUTS = 32


def embeddings_from_reply(model: str, reply: Json, count: int, cost: float | None = None) -> Embeddings:
    """The vectors of a reply in OpenAI's format, in the order of their inputs."""
    try:
        by_index = {item["index"]: item["embedding"] for item in reply["data"]}
        vectors = np.array([by_index[index] for index in range(count)], np.float32)
        tokens = int((reply.get("usage") or {}).get("prompt_tokens") or 0)
    except AttributeError, KeyError, TypeError, ValueError:
        raise UnavailableError(model, "the reply does not have an embedding for each text; check the URL") from None
    return Embeddings(vectors, Usage(1, tokens, 0, cost))


class RemoteEmbedder(Embedder):
    """Base of the embedders behind an API, which write `embed_short` and `fingerprint`. Long texts are read whole."""

    weights_can_change = True
    _longest = LONGEST_PIECE

    @abstractmethod
    async def embed_short(self, texts: list[str]) -> Embeddings:
        """Raise `PromptTooLongError` if a text does not fit."""

    async def embed(self, texts: Sequence[str], kind: TextKind) -> Embeddings:
        owners, pieces = in_pieces(texts, self._longest)
        batches = [pieces[start : start + MOST_INPUTS] for start in range(0, len(pieces), MOST_INPUTS)]
        try:
            replies = await all_or_none(list(map(self.embed_short, batches)))
        except PromptTooLongError:
            if (shorter := max(map(len, pieces)) // 2) < SHORTEST_PIECE:
                raise
            self._longest = min(self._longest, shorter)
            return await self.embed(texts, kind)
        vectors = np.concatenate([np.asarray(reply.vectors, np.float32) for reply in replies])
        whole = whole_vectors(vectors, owners, list(map(len, pieces)))
        return Embeddings(whole, Usage.total(reply.usage for reply in replies))


class ServerEmbedder(RemoteEmbedder):
    """`embed:NAME@URL`."""

    is_pure = True

    def __init__(self, model: str, urls: str, settings: BackendSettings | None = None) -> None:
        self.model, self.settings = model, EmbeddingSettings.read(settings)
        self._api = JsonApi("embed", model, urls, self.settings)
        self.name = self._api.name

    async def embed_short(self, texts: list[str]) -> Embeddings:
        body = {"model": self.model, "input": texts, "encoding_format": "float"}
        return await self._api.post(
            "/embeddings", body, lambda reply: embeddings_from_reply(self.name, reply, len(texts))
        )

    async def fingerprint(self) -> str:
        return self.name

    async def aclose(self) -> None:
        await self._api.aclose()
