"""POST /v1/systemone, as typesafe-sdk speaks it. Fields that it lacks start with x_."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from curatedecide.errors import InputError
from curatedecide.frameworks.states import as_text, parse_state
from curatedecide.frameworks.typed_questions import Wire, answer_from, options_of
from curatedecide.members.usage import Usage
from curatedecide.serve.desk import MAX_QUESTIONS, Asked, Desk, distribution
from curatedecide.serve.refusals import RefusalError
from curatedecide.team.decision import Decision

MAX_CHOICES, MAX_LEVELS = 255, 10
type Text = str | dict[str, Any] | list[Any]


class Sides(BaseModel):
    true: Text | None = None
    false: Text | None = None


class Noul(BaseModel):
    type: Literal["noul"]
    instructions: Text | None = None
    criteria: Sides | None = None


class Choice(BaseModel):
    type: Literal["choice"]
    instructions: Text | None = None
    criteria: dict[str, Text | None] = Field(min_length=1, max_length=MAX_CHOICES, fail_fast=True)


class Score(BaseModel):
    type: Literal["score"]
    instructions: Text | None = None
    criteria: list[Text] = Field(min_length=1, max_length=MAX_LEVELS, fail_fast=True)


class SystemOneRequest(BaseModel):
    model: str = Field(default="", description="Ignored: the server's own team answers.")
    state: Text = Field(description="Text, any JSON, or a list of messages with a role and content.")
    questions: dict[str, Annotated[Noul | Choice | Score, Field(discriminator="type")]] = Field(
        min_length=1, max_length=MAX_QUESTIONS, fail_fast=True
    )
    assets: None = Field(default=None, description="A team reads only text.")


async def answer(desk: Desk, request: SystemOneRequest) -> dict[str, Any]:
    questions = {name: question.model_dump() for name, question in request.questions.items()}
    asked = [Asked(options_of(one), as_text(one["instructions"])) for one in questions.values()]
    try:
        state = parse_state(request.state)
    except InputError as error:
        raise RefusalError(422, str(error), ("body", "state")) from None
    decisions = await desk.decide(state, asked)
    usage = Usage.total(decision.usage for decision in decisions)
    return {
        "model": desk.name,
        "answers": {name: wire_answer(questions[name], one) for name, one in zip(questions, decisions, strict=True)},
        "usage": {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens},
    }


def wire_answer(question: Wire, decision: Decision) -> dict[str, Any]:
    """The protocol cannot abstain. It is told so as it would flag any doubt: no confidence, or even odds."""
    chances = distribution(decision, len(options_of(question)))
    measure = _score_confidence if question["type"] == "score" else _choice_confidence
    if decision.abstained and question["type"] == "noul":
        chances = [0.5, 0.5]
    sureness = 0.0 if decision.abstained else min(max(measure(chances), 0.0), 1.0) if len(chances) > 1 else 1.0
    own = {f"x_{name}": getattr(decision, name) for name in ("id", "abstained", "confidence", "in_scope")}
    return {**answer_from(question, chances, decision.choice, sureness), **own}


def _choice_confidence(chances: Sequence[float]) -> float:
    """From 0 for even odds to 1. Ours, the chance of being right, is x_confidence."""
    return (max(chances) * len(chances) - 1) / (len(chances) - 1)


def _score_confidence(chances: Sequence[float]) -> float:
    """One less the mean distance from the likeliest level, as a share of an even spread's."""
    likeliest, count = list(chances).index(max(chances)), len(chances)
    even = sum(abs(level - (count - 1) / 2) for level in range(count)) / count
    return 1 - sum(chance * abs(level - likeliest) for level, chance in enumerate(chances)) / even
