"""A team's own question and answer, for what the two protocols cannot say: no options, and feedback."""

from typing import Annotated

from pydantic import BaseModel, Field

from curatedecide.members.request import MAX_OPTIONS, Message
from curatedecide.serve.desk import MAX_MESSAGES, Asked, Desk


class Turn(BaseModel):
    role: str
    content: str


_OPTION_LIMITS = Field(max_length=MAX_OPTIONS, fail_fast=True)
type Options = Annotated[list[str], _OPTION_LIMITS] | Annotated[dict[str, str | None], _OPTION_LIMITS]
type History = Annotated[list[Turn], Field(max_length=MAX_MESSAGES, fail_fast=True)]


class DecideRequest(BaseModel):
    question: str
    options: Options | None = Field(
        default=None,
        description="Names, or names with descriptions. A fitted router or a team of proposers needs none.",
    )
    history: History = Field(default=[], description="The conversation before the question.")
    instruction: str = ""


class Decided(BaseModel):
    """If `abstained`, `choice` is only a best guess. `confidence` is the chance that it is right."""

    id: str
    choice: str
    index: int
    abstained: bool
    confidence: float | None
    in_scope: float | None
    shortlist: list[str]
    probabilities: list[float] | None
    degraded: bool


class Feedback(BaseModel):
    id: str = Field(description="The decision's.")
    answer: str | None = Field(description="The right option's name, or null if none was right.")


async def decide(desk: Desk, request: DecideRequest) -> Decided:
    turns = [*(Message(one.role, one.content) for one in request.history), Message("user", request.question)]
    (decision,) = await desk.decide(
        turns if request.history else request.question, [Asked(request.options, request.instruction)]
    )
    return Decided.model_validate(decision, from_attributes=True)
