"""Letting a language model write: its own answer to a question, or its thoughts before a pick."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from curatedecide.backend.prompt import LETTERS, Prompt, as_data
from curatedecide.backend.replies import Json, reply_text, reply_usage
from curatedecide.errors import NoAnswerError
from curatedecide.members.request import Message, Request
from curatedecide.members.scorer import Scores
from curatedecide.members.settings import BackendSettings
from curatedecide.members.usage import Usage
from curatedecide.members.written import Proposal, as_proposal

# The first sample is greedy, unless the model thinks: such models loop when they are.
SAMPLING_TEMPERATURE, THINKING_TEMPERATURE = 0.8, 0.6
WORK_OF_A_REPLY = 16_000
IN_WORDS = 'Work it out briefly. Then end with a line that starts "Final answer:" and holds nothing but the {}.'
IN_JSON = 'Reply in JSON. Work it out in "reasoning", and put nothing but the {} in "answer".'
CUT_OFF = "it was cut off at the token limit before it answered; raise the backend setting max_tokens"
ANSWER_SCHEMA = {
    "title": "proposal",
    "description": "The working, and then the final answer.",
    "type": "object",
    "properties": {"reasoning": {"type": "string"}, "answer": {"type": "string"}},
    "required": ["reasoning", "answer"],
    "additionalProperties": False,
}
# Narrower than for a list of options, since here the exact text of code and markup may be what is asked about.
_SPECIAL_TOKEN = re.compile(
    r"<(?=[|｜]|/?(?:s|think|[be]os|pad|unk|[a-z]+(?:_[a-z0-9]+)+)>)|\[(?=/?(?:INST|[A-Z]+(?:_[A-Z]+)+)\])"
)


@dataclass(frozen=True, slots=True)
class Writing:
    """What to write after. `max_tokens` is None for as many as the model needs; `schema` asks for JSON."""

    messages: tuple[Message, ...]
    question: str
    temperature: float
    thinking: bool | None
    max_tokens: int | None
    schema: dict[str, Any] | None = None

    @property
    def characters(self) -> int:
        return sum(len(content) for _, content in self.messages)

    @property
    def work(self) -> int:
        """As the length of a prompt that would take as long to score, for a model's queue."""
        return self.characters + WORK_OF_A_REPLY

    def as_dicts(self) -> list[dict[str, str]]:
        return [{"role": role, "content": content} for role, content in self.messages]

    def as_fields(self) -> dict[str, Any]:
        """In OpenAI's API."""
        fields: dict[str, Any] = {"messages": self.as_dicts(), "temperature": self.temperature}
        fields |= {"max_tokens": self.max_tokens} if self.max_tokens else {}
        return fields | (response_format(self.schema) if self.schema else {})


class Written(NamedTuple):
    """`thoughts` are those that a server sends apart from the text."""

    text: str
    usage: Usage
    is_cut: bool = False
    thoughts: str = ""
    refusal: str = ""


def response_format(schema: dict[str, Any]) -> dict[str, Any]:
    return {
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": schema["title"], "strict": True, "schema": schema},
        }
    }


def _writing(messages: list[Message], question: str, settings: BackendSettings, sample: int = 1) -> Writing:
    temperature = SAMPLING_TEMPERATURE if sample > 1 else THINKING_TEMPERATURE if settings.thinking else 0.0
    return Writing(tuple(messages), question, temperature, settings.thinking, settings.max_tokens)


def question_text(request: Request) -> str:
    """The question, with its instruction and any options, for a member that writes its own answer."""
    is_lettered = len(request.options) <= len(LETTERS)
    listed = [
        f"{f'{LETTERS[place]}.' if is_lettered else '-'} {as_data(one.text)}"
        for place, one in enumerate(request.options)
    ]
    return "\n\n".join(filter(None, [request.instruction, request.question, "\n".join(listed)]))


def to_propose(request: Request, settings: BackendSettings, *, in_json: bool) -> Writing:
    wanted = "answer" if not request.options else "letter" if len(request.options) <= len(LETTERS) else "option"
    closing = (IN_JSON if in_json else IN_WORDS).format(wanted)
    turns = [*request.history, Message("user", f"{question_text(request)}\n\n{closing}")]
    messages = [
        Message(role if role in ("system", "assistant") else "user", _SPECIAL_TOKEN.sub(r"\g<0> ", content))
        for role, content in turns
    ]
    return replace(
        _writing(messages, request.question, settings, request.sample), schema=ANSWER_SCHEMA if in_json else None
    )


def to_think_and_pick(prompt: Prompt, settings: BackendSettings) -> Writing:
    return _writing(list(prompt.messages), prompt.question, settings)


def written_from_reply(model: str, reply: Json, cost: float | None = None) -> Written:
    """From a reply in OpenAI's format."""
    try:
        text, is_cut = reply_text(model, reply)
    except NoAnswerError as error:
        return Written("", reply_usage(reply, cost), refusal=error.problem)
    message = reply["choices"][0].get("message") or {}
    thoughts = message.get("reasoning_content") or message.get("reasoning") or ""
    return Written(text, reply_usage(reply, cost), is_cut, str(thoughts))


def proposed(written: Written) -> Scores:
    """A reply that holds no answer was paid for all the same, so it is a result and not an error."""
    if written.refusal or written.is_cut:
        return Scores(usage=written.usage, proposal=Proposal(None, written.text, written.refusal or CUT_OFF))
    proposal = as_proposal(written.text.strip())
    return Scores(
        usage=written.usage, proposal=proposal._replace(reasoning=f"{written.thoughts}\n{proposal.reasoning}".strip())
    )
