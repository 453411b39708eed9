"""What a team returns. `model_dump()` of either class holds only plain JSON types."""

import math

from pydantic import BaseModel

from curatedecide.errors import UnreadableTextError
from curatedecide.members.usage import Usage


class Reply(BaseModel):
    """One member's answer. `shown` and `pick` are indices into the full list of options.

    `logprobs` and `bounds` follow `shown`. `logprobs` is None if the member only picked, or failed.
    A reply that was `merged` with an identical call in flight has no usage of its own. A proposer is shown nothing. It
    has an `answer`, with any `reasoning` and its framework's `message`, or else an `error` and no vote.
    """

    member: str
    shown: list[int]
    logprobs: list[float] | None = None
    bounds: list[bool] | None = None
    pick: int | None = None
    in_scope: float | None = None
    usage: Usage = Usage()
    latency: float = 0.0
    merged: bool = False
    error: str | None = None
    answer: str | None = None
    reasoning: str = ""
    message: str = ""

    @property
    def is_unreadable(self) -> bool:
        """True if the member failed with an `UnreadableTextError`."""
        return (self.error or "").startswith(UnreadableTextError.__name__)


def have_all_failed(replies: list[Reply]) -> bool:
    return bool(replies) and all(reply.error is not None for reply in replies)


class Decision(BaseModel):
    """`probabilities` has one value for each option, in their order, and is 0 for those that were cut.

    `confidence` is the chance that the choice is right: its probability, times the chance that the answer was not
    cut. Both are None when a pick had the last word. `degraded` says that a member failed and the others answered.
    `latency` is in seconds. `in_scope` is from 0 to 1, and is None if no member can tell whether any option fits.
    Where the team has `abstained`, `choice` is still its best guess. For proposers, the `shortlist` is their distinct
    answers, which are also the options if the question had none.
    """

    choice: str
    index: int
    shortlist: list[str]
    shortlist_indices: list[int]
    probabilities: list[float] | None
    confidence: float | None
    replies: list[Reply]
    usage: Usage
    latency: float
    degraded: bool = False
    id: str = ""
    abstained: bool = False
    in_scope: float | None = None

    @property
    def is_unanswered(self) -> bool:
        """True if members were asked and none could read the question, so that `choice` is arbitrary."""
        return have_all_failed(self.replies)

    def chances(self) -> list[float]:
        """Each option's chance of being right. Those that were cut share what is left as the first member saw them."""
        if self.probabilities is None or self.confidence is None:
            return []
        inside = self.confidence / self.probabilities[self.index] if self.confidence else 1.0
        chances = [inside * probability for probability in self.probabilities]
        first = next((zip(one.shown, one.logprobs, strict=True) for one in self.replies if one.logprobs), ())
        cut = {index: math.exp(value) for index, value in first if not chances[index]}
        share = (1 - inside) / (sum(cut.values()) or 1)
        return [chance or share * cut.get(index, 0.0) for index, chance in enumerate(chances)]

    def ranking(self) -> list[int]:
        """Option indices, best first: the choice, the rest of the shortlist, then as earlier members scored them."""
        scored = [dict(zip(reply.shown, reply.logprobs, strict=True)) for reply in self.replies if reply.logprobs]
        kept = set(self.shortlist_indices)

        def standing(index: int) -> tuple[float, ...]:
            belief = self.probabilities[index] if self.probabilities else 0.0
            return (
                index == self.index,
                index in kept,
                belief,
                *(one.get(index, -math.inf) for one in scored[::-1]),
            )

        return sorted(sorted(kept.union(*(reply.shown for reply in self.replies))), key=standing, reverse=True)
