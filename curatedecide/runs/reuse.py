"""Whether a remote model is still the one that gave some stored scores. Its name cannot tell."""

import statistics
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

from curatedecide.concurrency.streaming import all_or_none
from curatedecide.errors import MemberError
from curatedecide.members.request import Request
from curatedecide.members.scorer import Scores, normalised
from curatedecide.members.written import loose

# Different models often make the same pick, so picks need more checks than scores do.
SCORE_CHECKS, PICK_CHECKS = 5, 20
# In nats, above what half precision and batching do to one model's log-odds. For picks, a share of the checks.
SCORE_TOLERANCE, PICK_TOLERANCE = 0.2, 0.05
# Below this, logprobs are mostly rounding.
LOWEST_COMPARED = -15.0


class Stored(NamedTuple):
    request: Request
    by_batch: Mapping[bytes, Scores]


def checks_for(scores: Scores) -> int:
    return SCORE_CHECKS if scores.logprobs else PICK_CHECKS


def distance(one: Scores, other: Scores) -> float:
    """The spread of the change in the options' log-scores, or 1 for another pick or written answer."""
    if one.proposal and other.proposal:
        return float(loose(one.proposal.answer or "") != loose(other.proposal.answer or ""))
    if not (one.logprobs and other.logprobs):
        return float((one.pick, bool(one.logprobs)) != (other.pick, bool(other.logprobs)))
    before, after = (
        [max(value, LOWEST_COMPARED) for value in normalised(own)] for own in (one.logprobs, other.logprobs)
    )
    return statistics.pstdev([new - old for old, new in zip(before, after, strict=True)])


class Batches:
    """One member's scores are stored in batches, each known to be from one set of weights.

    `verdicts` says which batches the live model agrees with, and `current` is the one that new scores join.
    """

    def __init__(self, *, can_change: bool) -> None:
        self.current = uuid.uuid4().bytes[:8] if can_change else b""
        self.verdicts = {self.current: True}
        self._has_joined = False

    @property
    def stale(self) -> list[str]:
        return [batch.hex() for batch, agrees in self.verdicts.items() if not agrees]

    def usable(self, stored: Stored) -> bytes | None:
        return next((batch for batch in stored.by_batch if self.verdicts.get(batch)), None)

    async def check(self, found: Sequence[Stored], ask: Callable[[Request], Awaitable[Scores]]) -> None:
        """Judge each batch that holds any of these requests."""
        held: dict[bytes, list[Stored]] = {}
        for stored in found:
            for batch in stored.by_batch.keys() - self.verdicts.keys():
                held.setdefault(batch, []).append(stored)
        for batch, own in sorted(held.items(), key=lambda entry: (-len(entry[1]), entry[0])):
            wanted = checks_for(own[0].by_batch[batch])
            sample = [(one.request, one.by_batch[batch]) for one in own[:: max(len(own) // wanted, 1)][:wanted]]
            if (verdict := await _still_agrees(sample, ask)) is not None:
                self.verdicts[batch] = verdict
            # Joining a batch saves checks next time. The unnamed one may be from several models.
            if verdict and batch and len(sample) == wanted and not self._has_joined:
                self.current, self._has_joined = batch, True


async def _still_agrees(
    sample: Sequence[tuple[Request, Scores]], ask: Callable[[Request], Awaitable[Scores]]
) -> bool | None:
    """None if the model gave no reply to judge by."""

    async def reply(request: Request) -> Scores | None:
        try:
            return await ask(request)
        except MemberError:
            return None

    async def replies() -> list[Scores | None]:
        return await all_or_none([reply(request) for request, _ in sample])

    def mean_distance(ones: Sequence[Scores | None], others: Sequence[Scores | None]) -> float:
        pairs = zip(ones, others, strict=True)
        return statistics.fmean([distance(one, other) for one, other in pairs if one and other] or [0.0])

    if not any(live := await replies()):
        return None
    change = mean_distance([scores for _, scores in sample], live)
    tolerance = SCORE_TOLERANCE if sample[0][1].logprobs else PICK_TOLERANCE
    # Some hosted models differ from themselves by more than rounding, and must not be paid for twice on that account.
    return change <= tolerance or change <= tolerance + 2 * mean_distance(live, await replies())
