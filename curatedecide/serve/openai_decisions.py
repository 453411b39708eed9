"""POST /v1/decisions, as the openai package speaks it. Its questions are those of /v1/systemone in another shape."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, StrictBool, StrictStr, model_validator

from curatedecide.frameworks.states import as_text
from curatedecide.frameworks.typed_questions import Wire, options_of
from curatedecide.members.request import Message
from curatedecide.members.usage import Usage
from curatedecide.serve.desk import MAX_MESSAGES, MAX_QUESTIONS, Asked, Desk
from curatedecide.serve.systemone import MAX_CHOICES, MAX_LEVELS, wire_answer
from curatedecide.team.decision import Decision


class Part(BaseModel):
    """A team reads only text, so there are no images."""

    type: Literal["input_text", "output_text", "refusal", "input_json"]
    text: str = ""
    refusal: str = ""
    data: Any = None


type Content = str | Annotated[list[Part], Field(max_length=MAX_MESSAGES, fail_fast=True)]


def _text(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part.text or part.refusal or as_text(part.data) for part in content)


class Said(BaseModel):
    type: Literal["message"] = "message"
    role: Literal["user", "assistant", "system", "developer"]
    content: Content

    def as_message(self) -> Message:
        return Message("system" if self.role == "developer" else self.role, _text(self.content))


class ToolCall(BaseModel):
    type: Literal["function_call", "custom_tool_call"]
    name: str
    arguments: str = ""
    input: str = ""

    def as_message(self) -> Message:
        return Message("assistant", f"{self.name}({self.arguments or self.input})")


class ToolOutput(BaseModel):
    type: Literal["function_call_output", "custom_tool_call_output"]
    output: Content

    def as_message(self) -> Message:
        return Message("tool", _text(self.output))


class _Question(BaseModel):
    name: str | None = None
    instructions: Content


class Predicate(_Question):
    type: Literal["predicate"]

    def as_wire(self) -> Wire:
        return {"type": "noul"}

    def shaped(self, answer: Wire, decision: Decision) -> dict[str, Any]:
        return {"probability": answer["noul"]}


class Value(BaseModel):
    value: StrictStr | StrictBool
    description: str | None = None


class Choices(_Question):
    type: Literal["choice"]
    choices: list[Value] = Field(min_length=2, max_length=MAX_CHOICES, fail_fast=True)

    @model_validator(mode="after")
    def _check_unique(self) -> Self:
        if len(self.as_wire()["criteria"]) < len(self.choices):
            raise ValueError("each choice must be unique")
        return self

    def as_wire(self) -> Wire:
        """A boolean and a string of the same text are different choices."""
        texts = {one.value for one in self.choices if isinstance(one.value, str)}
        names = [
            as_text(one.value) + " (the boolean)" * (isinstance(one.value, bool) and as_text(one.value) in texts)
            for one in self.choices
        ]
        return {
            "type": "choice",
            "criteria": {name: one.description for name, one in zip(names, self.choices, strict=True)},
        }

    def shaped(self, answer: Wire, decision: Decision) -> dict[str, Any]:
        chances = zip(self.choices, answer["probabilities"].values(), strict=True)
        return {
            "choice": self.choices[decision.index].value,
            "confidence": answer["confidence"],
            "probabilities": [{"value": one.value, "probability": chance} for one, chance in chances],
        }


class Level(BaseModel):
    label: str
    description: str | None = None


class Levels(_Question):
    type: Literal["score"]
    levels: list[Level] = Field(min_length=2, max_length=MAX_LEVELS, fail_fast=True)

    def as_wire(self) -> Wire:
        texts = [f"{one.label}: {one.description}" if one.description else one.label for one in self.levels]
        return {"type": "score", "criteria": texts}

    def shaped(self, answer: Wire, decision: Decision) -> dict[str, Any]:
        chances = [
            {"value": level, "label": self.levels[level].label, "probability": chance}
            for level, chance in answer["probabilities"].items()
        ]
        return {"score": answer["score"], "confidence": answer["confidence"], "probabilities": chances}


class DecisionsRequest(BaseModel):
    model: str = Field(default="", description="Ignored: the server's own team answers.")
    input: str | Annotated[list[Said | ToolCall | ToolOutput], Field(max_length=MAX_MESSAGES, fail_fast=True)]
    questions: list[Annotated[Predicate | Choices | Levels, Field(discriminator="type")]] = Field(
        min_length=1, max_length=MAX_QUESTIONS, fail_fast=True
    )

    def as_question(self) -> str | list[Message]:
        if isinstance(self.input, str):
            return self.input
        turns = [item.as_message() for item in self.input]
        has_user = any(turn.role == "user" for turn in turns)
        return turns if has_user else "\n".join(f"{role}: {content}" for role, content in turns)


async def answer(desk: Desk, request: DecisionsRequest) -> dict[str, Any]:
    """Where the team abstains, the answer is the protocol's refusal."""
    wires = [question.as_wire() for question in request.questions]
    asked = [
        Asked(options_of(wire), _text(one.instructions)) for wire, one in zip(wires, request.questions, strict=True)
    ]
    decisions, answers = await desk.decide(request.as_question(), asked), []
    for question, wire, decision in zip(request.questions, wires, decisions, strict=True):
        found = wire_answer(wire, decision)
        own = {"type": "refusal"} if decision.abstained else {"type": question.type, **question.shaped(found, decision)}
        answers.append(own | {"name": question.name} | {name: found[name] for name in found if name.startswith("x_")})
    usage = Usage.total(decision.usage for decision in decisions)
    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    return {"model": desk.name, "answers": answers, "usage": counts}
