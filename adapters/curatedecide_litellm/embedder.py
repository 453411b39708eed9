"""Embedding through LiteLLM."""

from typing import Any

from curatedecide import BackendSettings, Embeddings
from curatedecide.backend import EmbeddingSettings, RemoteEmbedder, embeddings_from_reply
from curatedecide_litellm.provider import SDK_PROVIDERS, LiteLLMModel


class LiteLLMEmbedder(LiteLLMModel, RemoteEmbedder):
    """`litellm-embed:PROVIDER/NAME`. It takes a URL, a router and parameters as `LiteLLMScorer` does."""

    scheme = "litellm-embed"
    is_pure = True
    sdk_providers = SDK_PROVIDERS | {"fireworks_ai", "mistral", "together_ai"}

    def __init__(
        self, target: str, settings: BackendSettings | None = None, *, router: Any = None, **parameters: Any
    ) -> None:
        super().__init__(target, EmbeddingSettings.read(settings), router=router, **parameters)

    async def embed_short(self, texts: list[str]) -> Embeddings:
        await self.prepare()
        return await self._send(
            "aembedding",
            {"input": texts},
            lambda reply, cost: embeddings_from_reply(self.name, reply, len(texts), cost),
        )

    async def fingerprint(self) -> str:
        return repr(await self._whereabouts())
