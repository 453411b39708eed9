"""The one place where any protocol's questions reach the team."""

from collections.abc import Sequence
from typing import NamedTuple

from curatedecide.concurrency.streaming import all_or_none
from curatedecide.errors import CurateDecideError
from curatedecide.members.request import Message, Options
from curatedecide.serve.metrics import Metrics
from curatedecide.serve.refusals import RefusalError, refusal_for
from curatedecide.team.decision import Decision
from curatedecide.team.team import Team

MAX_QUESTIONS, MAX_QUEUE = 400, 512
MAX_MESSAGES = 5_000
# Each of a request's questions processes the whole state on the event loop. A message costs as much as this much text.
MAX_TOTAL_CHARACTERS, CHARACTERS_PER_MESSAGE = 20_000_000, 200


class Asked(NamedTuple):
    options: Options | None
    instruction: str


class Desk:
    def __init__(self, team: Team, name: str, max_queue: int = MAX_QUEUE) -> None:
        self.team, self.name, self.max_queue, self.metrics = team, name, max_queue, Metrics()
        self._in_flight = 0
        self.metrics.in_flight.set_function(lambda: self._in_flight)

    def full(self) -> RefusalError:
        return RefusalError(429, f"the queue of {self.max_queue:,} is full; try again")

    async def decide(self, question: str | Sequence[Message], asked: Sequence[Asked]) -> list[Decision]:
        """Each of a request's questions takes a place in the queue."""
        _check_size(question, len(asked))
        if self._in_flight and self._in_flight + len(asked) > self.max_queue:
            raise self.full()
        self._in_flight += len(asked)
        try:
            calls = [
                self.team.adecide(question, options, instruction=text, on_unreadable="abstain")
                for options, text in asked
            ]
            decisions = await all_or_none(calls) if len(calls) > 1 else [await calls[0]]
        except CurateDecideError as error:
            raise refusal_for(error) from None
        finally:
            self._in_flight -= len(asked)
        for decision in decisions:
            self.metrics.count_decision(decision)
        return decisions

    def feedback(self, identifier: str, answer: str | None) -> None:
        if not self.team.has_log:
            raise RefusalError(400, "feedback goes into the decision log; start the server with --log")
        try:
            self.team.feedback(identifier, answer)
        except CurateDecideError as error:
            raise refusal_for(error) from None


def _check_size(question: str | Sequence[Message], question_count: int) -> None:
    texts = [question] if isinstance(question, str) else [message.content for message in question]
    if len(texts) > MAX_MESSAGES:
        raise RefusalError(422, f"the conversation has {len(texts):,} messages; the limit is {MAX_MESSAGES:,}")
    if (size := question_count * sum(len(text) + CHARACTERS_PER_MESSAGE for text in texts)) > MAX_TOTAL_CHARACTERS:
        raise RefusalError(
            413, f"questions times the state's size is {size:,} characters; the limit is {MAX_TOTAL_CHARACTERS:,}"
        )


def distribution(decision: Decision, count: int) -> list[float]:
    """A probability for each option, of which the choice has the highest, as both protocols require."""
    for chances in (decision.chances(), decision.probabilities):
        if chances and chances[decision.index] >= max(chances):
            total = sum(chances)
            return [chance / total for chance in chances]
    return [float(place == decision.index) for place in range(count)]
