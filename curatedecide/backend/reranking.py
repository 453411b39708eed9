"""Rerankers, which read a question together with each option."""

import math
from abc import abstractmethod

from curatedecide.backend.api import JsonApi
from curatedecide.backend.replies import Json
from curatedecide.errors import UnavailableError
from curatedecide.members.follow_ups import earlier_request
from curatedecide.members.nearest import with_nearest_examples
from curatedecide.members.request import Option, Request
from curatedecide.members.scorer import Scorer, Scores
from curatedecide.members.settings import BackendSettings
from curatedecide.members.usage import Usage

NEAREST_CERTAINTY = 1e-9


class Reranker(Scorer):
    """Base of the rerankers, which write `rerank` and `fingerprint`."""

    reads_utterances = False

    @abstractmethod
    async def rerank(self, query: str, documents: list[str]) -> Scores:
        """The log-odds that each document is relevant."""

    async def score(self, request: Request) -> Scores:
        options = with_nearest_examples(request).options
        earlier = earlier_request(request.question, request.history)
        query = request.question if earlier is None else f"{earlier} {request.question}"
        return await self.rerank(query, [Option(name.replace("_", " "), about).text for name, about, _ in options])


class ServerReranker(Reranker):
    """`rerank:NAME@URL`: the API of vLLM, llama.cpp, Cohere and Jina."""

    weights_can_change = is_pure = True

    def __init__(self, model: str, urls: str, settings: BackendSettings | None = None) -> None:
        self.model, self.settings = model, BackendSettings.read(settings)
        self._api = JsonApi("rerank", model, urls, self.settings)
        self.name = self._api.name

    async def rerank(self, query: str, documents: list[str]) -> Scores:
        body = {"model": self.model, "query": query, "documents": documents, "top_n": len(documents)}
        return await self._api.post("/rerank", body, lambda reply: self._read(reply, len(documents)))

    def _read(self, reply: Json, count: int) -> Scores:
        try:
            by_index = {result["index"]: float(result["relevance_score"]) for result in reply["results"]}
            values = [by_index[index] for index in range(count)]
            tokens = int((reply.get("usage") or {}).get("total_tokens") or 0)
        except AttributeError, KeyError, TypeError, ValueError:
            raise UnavailableError(
                self.name, "the reply does not have a score for each option; check the URL"
            ) from None
        # Most servers give probabilities, and llama.cpp log-odds.
        if all(0 <= value <= 1 for value in values):
            values = [math.log((value + NEAREST_CERTAINTY) / (1 - value + NEAREST_CERTAINTY)) for value in values]
        return Scores(values, usage=Usage(1, tokens))

    async def fingerprint(self) -> str:
        return self.name

    async def aclose(self) -> None:
        await self._api.aclose()
