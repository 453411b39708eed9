"""A member for your own tests: no model, no network, and a record of what it was asked."""

import asyncio
import hashlib
from collections.abc import Mapping

from curatedecide.members.request import Request
from curatedecide.members.scorer import Scorer, Scores
from curatedecide.members.usage import Usage

UNLISTED_SCORE = -20.0


class FakeScorer(Scorer):
    """Gives each option the log-score listed for its name, and -20 if there is none.

    With no list, it makes up scores from a hash of its own name, the question and the option.
    """

    is_pure = True

    def __init__(
        self,
        scores: Mapping[str, float] | None = None,
        *,
        name: str = "fake",
        picks_only: bool = False,
        delay: float = 0.0,
        error: Exception | None = None,
    ) -> None:
        self.scores, self.name, self.picks_only, self.delay, self.error = (
            scores,
            name,
            picks_only,
            delay,
            error,
        )
        self.requests: list[Request] = []

    async def fingerprint(self) -> str:
        return repr(("fake", self.name, self.scores, self.picks_only))

    async def score(self, request: Request) -> Scores:
        self.requests.append(request)
        if self.delay:
            await asyncio.sleep(self.delay)
        if self.error:
            raise self.error
        values = [self._score(request.question, option.name) for option in request.options]
        words = len(request.question.split()) + sum(len(option.text.split()) for option in request.options)
        usage = Usage(1, words, 1)
        return Scores(pick=values.index(max(values)), usage=usage) if self.picks_only else Scores(values, usage=usage)

    def _score(self, question: str, option: str) -> float:
        if self.scores is not None:
            return self.scores.get(option, UNLISTED_SCORE)
        digest = hashlib.sha256(repr((self.name, question, option)).encode()).digest()
        return -5 * int.from_bytes(digest[:6]) / 2**48
