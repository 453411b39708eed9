"""The text that a language model is shown."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from curatedecide.members.references import own_label
from curatedecide.members.request import Message, Option, Request

LETTERS = string.ascii_uppercase
CLOSING = "Which option fits best? Answer with the letter only."

# A long list is nearly always a fixed one (routes, tools), so it goes first, where a prefix cache
# serves it. A short list goes last, so that a question and its shortlists share their stem.
LONGEST_TRAILING_LIST = 10

# The opening bracket of <|im_end|>, </s>, <start_of_turn>, <｜end▁of▁sentence｜>, [INST] and their kin.
_SPECIAL_TOKEN = re.compile(r"<(?=[|｜]|[^\s<>]{1,60}>)|\[(?=/?[a-z]?[A-Z_]{3,40}\])|\](?=~[a-z!])|\[(?=e~\[)")


@dataclass(frozen=True, slots=True)
class Prompt:
    """Chat messages, or for the plain style one message that is sent with no template.

    `stem` is the leading text that other prompts are likely to share.
    """

    messages: tuple[Message, ...]
    labels: str
    style: Literal["chat", "plain"]
    stem: str
    options: tuple[Option, ...]
    question: str = ""

    @property
    def characters(self) -> int:
        return sum(len(content) for _, content in self.messages)

    def as_dicts(self) -> list[dict[str, str]]:
        return [{"role": role, "content": content} for role, content in self.messages]


def render(request: Request) -> Prompt:
    """The prompt for at most 26 options."""
    labels = LETTERS[: len(request.options)]
    texts = [own_label(option.text)[1] if request.own_labels else option.text for option in request.options]
    if request.style == "plain":
        head = _plain_head(request)
        text = head + _plain_block(request.question, texts)
        return Prompt(
            (Message("user", text),),
            labels,
            "plain",
            head if request.examples else request.question,
            request.options,
            request.question,
        )
    messages = []
    for example in request.examples:
        shown, answer = _example_options(example.options, example.answer)
        messages.append(Message("user", "\n".join(_chat_parts(example.question, shown, request.instruction))))
        messages.append(Message("assistant", LETTERS[answer]))
    parts = _chat_parts(request.question, texts, request.instruction, request.history)
    messages.append(Message("user", "\n".join(parts)))
    return Prompt(
        tuple(messages),
        labels,
        "chat",
        messages[0].content if request.examples else parts[0],
        request.options,
        request.question,
    )


def as_data(text: str) -> str:
    """Text that can neither start a line of the prompt nor spell a chat template's special token."""
    text = "\n   ".join(text.strip().splitlines())
    return _SPECIAL_TOKEN.sub(r"\g<0> ", text) if "<" in text or "[" in text or "]" in text else text


def _chat_parts(question: str, options: Sequence[str], instruction: str, history: Sequence[Message] = ()) -> list[str]:
    asked = [f"Earlier, {as_data(role)}: {as_data(content)}" for role, content in history]
    if instruction:
        asked += [f"Message: {as_data(question)}", f"Question: {as_data(instruction)}"]
    else:
        asked.append(f"Question: {as_data(question)}")
    listed = ["Options:", *[f"{LETTERS[index]}. {as_data(text)}" for index, text in enumerate(options)]]
    first, second = (asked, listed) if len(options) <= LONGEST_TRAILING_LIST else (listed, asked)
    return ["\n".join(first), "\n".join(second), CLOSING]


def _plain_head(request: Request) -> str:
    about = f" about {request.subject.replace('_', ' ')}" if request.subject else ""
    head = request.instruction or f"The following are multiple choice questions (with answers){about}."
    blocks = [head]
    for example in request.examples:
        shown, answer = _example_options(example.options, example.answer)
        blocks.append(f"{_plain_block(example.question, shown)} {LETTERS[answer]}")
    blocks += [f"{role}: {content}" for role, content in request.history]
    return "\n\n".join(blocks) + "\n\n"


def _plain_block(question: str, options: Sequence[str]) -> str:
    return "\n".join(
        [question.strip(), *[f"{LETTERS[index]}. {text}" for index, text in enumerate(options)], "Answer:"]
    )


def _example_options(options: Sequence[str], answer: int) -> tuple[Sequence[str], int]:
    """An example with more options than letters shows the ten around its answer."""
    if len(options) <= len(LETTERS):
        return options, answer
    start = min(answer - answer % 10, len(options) - 10)
    return options[start : start + 10], answer - start
