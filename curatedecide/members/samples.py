"""One model asked several times. Each further sample is a member of its own."""

import re
from dataclasses import replace
from typing import Any

from curatedecide.concurrency.backlog import Backlog
from curatedecide.members.member import Member
from curatedecide.members.request import Request
from curatedecide.members.scorer import Scorer, Scores
from curatedecide.members.usage import Usage

_SAMPLE = re.compile(r"(.+) \(sample ([1-9]\d{0,3})\)", re.S)


def sample_name(name: str, number: int) -> str:
    """Samples count from 1, and the first has the model's own name."""
    return name if number == 1 else f"{name} (sample {number})"


def split_sample(name: str) -> tuple[str, int]:
    found = _SAMPLE.fullmatch(name)
    return (found[1], int(found[2])) if found else (name, 1)


def sampled(scorer: Scorer, number: int) -> Scorer:
    return scorer if number == 1 else _Sample(scorer, number)


class _Sample(Scorer):
    def __init__(self, scorer: Scorer, number: int) -> None:
        self._inner, self._number, self.name = Member(scorer), number, sample_name(scorer.name, number)
        for trait in (
            "settings",
            "is_local",
            "weights_can_change",
            "can_propose",
            "reads_utterances",
            "passed_on",
            "is_pure",
        ):
            setattr(self, trait, getattr(scorer, trait))

    @property
    def backlog(self) -> Backlog[Any] | None:
        return self._inner.scorer.backlog

    async def score(self, request: Request) -> Scores:
        return await self._inner.scorer.score(request)

    async def propose(self, request: Request) -> Scores:
        await self._inner.prepare()
        return await self._inner.scorer.propose(replace(request, sample=self._number))

    async def fingerprint(self) -> str:
        return f"{await self._inner.scorer.fingerprint()} sample {self._number}"

    async def prepare(self) -> None:
        await self._inner.prepare()

    async def aclose(self) -> None:
        await self._inner.aclose()

    async def list_price(self, usage: Usage) -> float | None:
        return await self._inner.scorer.list_price(usage)
