"""A decision model behind /v1/systemone or /v1/decisions as a member, be it hosted or another team."""

import math
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from curatedecide.backend.api import JsonApi
from curatedecide.backend.replies import Json
from curatedecide.errors import NoAnswerError, RejectedError, UnavailableError
from curatedecide.members.request import Request
from curatedecide.members.scorer import Scorer, Scores
from curatedecide.members.settings import BackendSettings
from curatedecide.members.usage import Usage

MAX_CHOICES = 255
# Servers round probabilities, or give 0 to an option that they cut. Either way, it is under about this.
LEAST_CHANCE = 1e-4
USUAL_INSTRUCTION = "Which option fits best?"


class DecisionModel(Scorer):
    """`target` is `NAME@URL`. A URL that ends in /decisions has OpenAI's protocol, and any other System One."""

    weights_can_change, reads_utterances = True, False
    is_pure = True

    def __init__(self, target: str, settings: BackendSettings | None = None) -> None:
        self.model, at, rest = target.partition("@http")
        self.settings, urls = settings or BackendSettings(), f"http{rest}" if at else ""
        self._api = JsonApi("decisions", self.model, urls, self.settings)
        self.name = self._api.name
        self._is_openai = urlsplit(urls.partition(",")[0]).path.rstrip("/").endswith("/decisions")

    async def fingerprint(self) -> str:
        return self.name

    async def aclose(self) -> None:
        await self._api.aclose()

    async def score(self, request: Request) -> Scores:
        if len(request.options) > MAX_CHOICES:
            raise RejectedError(self.name, f"takes {MAX_CHOICES} options at most; make it the decider on a shortlist")
        described: dict[str, str] = {}
        for name, description, _ in request.options:
            # The protocols know an option by its name, and ours may repeat.
            while name in described:
                name += " (another)"
            described[name] = description
        path, body = ("/decisions", _openai_body) if self._is_openai else ("/systemone", _system_one_body)
        asked = {"model": self.model, **body(request, described, request.instruction or USUAL_INSTRUCTION)}
        return await self._api.post(path, asked, lambda reply: self._read(reply, list(described)))

    def _read(self, reply: Json, names: Sequence[str]) -> Scores:
        try:
            answer = reply["answers"][0 if self._is_openai else "pick"]
            if answer["type"] == "refusal":
                raise NoAnswerError(self.name, "it declined to answer")
            given = answer["probabilities"]
            given = {one["value"]: one["probability"] for one in given} if self._is_openai else given
            chances, counts = [float(given[name]) for name in names], reply.get("usage") or {}
            usage = Usage(1, int(counts.get("input_tokens") or 0), int(counts.get("output_tokens") or 0))
            if not (min(chances) >= 0 and 0.5 < sum(chances) < 1.5):
                raise ValueError
        except AttributeError, LookupError, TypeError, ValueError:
            raise UnavailableError(self.name, "the reply has no probability for each option; check the URL") from None
        floor = min(LEAST_CHANCE, *(chance for chance in chances if chance))
        bounds = [not chance for chance in chances]
        logprobs = [math.log(chance or floor) for chance in chances]
        return Scores(logprobs, bounds if any(bounds) else None, usage=usage, in_scope=answer.get("x_in_scope"))


def _turns(request: Request) -> list[dict[str, str]]:
    return [*(turn._asdict() for turn in request.history), {"role": "user", "content": request.question}]


def _system_one_body(request: Request, described: dict[str, str], instruction: str) -> dict[str, Any]:
    criteria = {name: description or None for name, description in described.items()}
    return {
        "state": _turns(request) if request.history else request.question,
        "questions": {"pick": {"type": "choice", "instructions": instruction, "criteria": criteria}},
    }


def _openai_body(request: Request, described: dict[str, str], instruction: str) -> dict[str, Any]:
    choices = [{"value": name} | ({"description": text} if text else {}) for name, text in described.items()]
    # A tool's output needs its call's id there, which a conversation's text does not have.
    turns = [one if one["role"] in ("assistant", "system") else one | {"role": "user"} for one in _turns(request)]
    return {
        "input": turns if request.history else request.question,
        "questions": [{"type": "choice", "instructions": instruction, "choices": choices}],
    }
