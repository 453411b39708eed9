"""The scorer protocol: all that a model, a person or a function must do to be a member of a team."""

import math
import operator
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from curatedecide.errors import LogprobsError, MemberError
from curatedecide.members.model import Model
from curatedecide.members.request import Request
from curatedecide.members.usage import ONE_CALL, Usage
from curatedecide.members.written import Proposal, among


class Inspection(NamedTuple):
    """What `curatedecide check` shows of a call to a language model.

    `label_mass` is the probability on any label at all, and `listed` the length of the top list, if one was read.
    """

    label_mass: float | None = None
    labels: object = None
    listed: int | None = None


@dataclass(frozen=True, slots=True)
class Scores:
    """A member's reply: a log-score for each option shown, or only the index of its `pick`.

    `bounds` marks the scores that are upper bounds. `in_scope`, from 0 to 1, says whether any option fits at all.
    A member that was asked to write its own answer gives a `proposal` instead.
    """

    logprobs: Sequence[float] | None = None
    bounds: Sequence[bool] | None = None
    pick: int | None = None
    usage: Usage = ONE_CALL
    inspection: Inspection | None = None
    in_scope: float | None = None
    proposal: Proposal | None = None


class Scorer(Model):
    """A member of a team. Subclass this, set `name`, and write `score` and `fingerprint`."""

    picks_only = False
    """True for a member that names its pick and gives no scores. It is known after `prepare`."""

    is_calibrated = False
    """True for a member whose probabilities are honest with nothing fitted. An unfitted team leans on it."""

    reads_utterances = True
    """False for a member that ignores options' example utterances. Its stored scores outlast a change to them."""

    can_propose = False
    """True for a member that has its own `propose`."""

    passed_on: tuple[type[Exception], ...] = ()
    """A framework's signals that are raised as errors, such as an interrupt. They are not the member's failure."""

    @abstractmethod
    async def score(self, request: Request) -> Scores:
        """Score the request's options. Raise a `MemberError` rather than guess."""

    async def propose(self, request: Request) -> Scores:
        """Write an answer to the question, as the `proposal` of the result."""
        raise MemberError(self.name, "cannot write an answer")

    async def inspect(self, request: Request) -> Inspection:
        """How the backend reads this request's labels."""
        return Inspection()

    def calls_for(self, request: Request) -> int:
        """How many model calls the request takes, for estimates."""
        return 1


class CheckedScores(Scores):
    """Known to be normalised, and in Python's own types."""

    __slots__ = ()


def checked_scores(model: str, scores: Scores, count: int) -> Scores:
    """The reply, normalised and in Python's own types, if it says something about each of `count` options."""
    if type(scores) is CheckedScores and scores.logprobs and len(scores.logprobs) == count:
        return scores
    try:
        values = None if scores.logprobs is None else list(map(float, scores.logprobs))
        bounds = None if scores.bounds is None else list(map(bool, scores.bounds))
        in_scope = None if scores.in_scope is None else float(scores.in_scope)
        pick, usage = None if scores.pick is None else operator.index(scores.pick), scores.usage
        cost = None if usage.cost is None else float(usage.cost)
        usage = Usage(int(usage.calls), int(usage.input_tokens), int(usage.output_tokens), cost)
    except AttributeError, TypeError, ValueError:
        raise LogprobsError(model, "must give Scores, with a number for each option or the index of a pick") from None
    if in_scope is not None and not 0 <= in_scope <= 1:
        raise LogprobsError(model, f"gave an in_scope of {in_scope}, which is not from 0 to 1")
    if values is None:
        if pick is None or not 0 <= pick < count:
            raise LogprobsError(model, f"gave neither scores nor a pick among the {count} options")
        return Scores(None, bounds, pick, usage, scores.inspection, in_scope)
    if len(values) != count or len(bounds or values) != count:
        raise LogprobsError(model, f"gave {len(values)} scores for {count} options")
    if math.isnan(sum(values)) or math.isinf(max(values)):
        raise LogprobsError(model, "gave scores that are NaN, +inf or all -inf; for a local model, try float32")
    return CheckedScores(normalised(values), bounds, pick, usage, scores.inspection, in_scope)


def checked_proposal(model: str, scores: Scores, request: Request) -> Scores:
    proposal = getattr(scores, "proposal", None)
    if not isinstance(proposal, Proposal) or not all(
        isinstance(part, str) for part in (proposal.answer or "", *proposal[1:])
    ):
        raise MemberError(model, "must give Scores with a Proposal, whose parts are text")
    # A lone surrogate could be neither stored nor shown to the decider.
    answer, reasoning, problem, message = ((part or "").encode(errors="replace").decode() for part in proposal)
    proposal = Proposal(
        answer if answer.strip() else None,
        reasoning,
        problem or ("" if answer.strip() else "it gave no answer"),
        message,
    )
    names = [option.name for option in request.options]
    return Scores(usage=scores.usage, proposal=among(names, proposal) if names else proposal)


def log_scores(logprobs: Sequence[float] | None, pick: int | None, count: int) -> Sequence[float]:
    """Any reply as scores: a pick rules out the other options."""
    return logprobs or [0.0 if place == pick else -math.inf for place in range(count)]


def log_sum(values: Sequence[float]) -> float:
    """log Σ exp. For the few values of one reply, this is ten times as fast as numpy."""
    top, total = max(values), 0.0
    if top == -math.inf:
        return top
    for value in values:
        total += math.exp(value - top)
    return top + math.log(total)


def normalised(values: Sequence[float]) -> list[float]:
    total = log_sum(values)
    return [value - total for value in values]
