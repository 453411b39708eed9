"""Written answers: finding the final one in a reply, and telling when two are the same."""

import json
import logging
import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from decimal import Decimal
from string import ascii_uppercase
from typing import Any, Literal, NamedTuple

from pydantic_core import to_json

from curatedecide.errors import ConfigError

logger = logging.getLogger("curatedecide")

type MatchName = Literal["verbatim", "exact", "loose", "own"]
type SameAnswer = str | Callable[[str], Hashable]
"""A way's name, or a function that gives equal values for answers that are the same."""

LONGEST_ANSWER = 200_000
MOST_LAYERS = 8

_MARKER = re.compile(
    r"(?:^[ \t>#*_]*(?:final )?answer|(?<=[.!?] )[*_]*final answer)(?:\*\*)?:(?:\*\*(?=\s))?|^#### (?=[^\n]*\Z)",
    re.I | re.M,
)
_STATED = re.compile(r"\b(?:the|my) (?:final |correct )?answer(?: is:?|:)\s+([^\n]{1,200}?)\.?\Z", re.I)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_WRAPPED = re.compile(
    r"\*\*((?:(?!\*\*).)+)\*\*\.?|```(?:\w*\n)?((?:(?!```).)+)```|`([^`]+)`\.?|\$\$?([^$]+)\$\$?\.?|\\[(\[](.+)\\[)\]]\.?",
    re.S,
)
_NUMBER = re.compile(r"[+-]?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?=\.?\Z)")
_REASONING_FIELDS = ("reasoning", "explanation", "rationale")
_LETTERED = re.compile(r"(?:[Oo]ption )?\(?([A-Z])(?:[).:].*)?", re.S)


class Proposal(NamedTuple):
    """A member's own answer. With none it casts no vote, and `problem` says why.

    `message` is what a framework's agent said, in JSON, where its text does not hold it all.
    """

    answer: str | None
    reasoning: str = ""
    problem: str = ""
    message: str = ""


def as_proposal(result: object) -> Proposal:
    """From what a model wrote or a function returned. Anything but text is taken as JSON.

    A text that is nothing but the answer keeps its outer spaces, for the `Matcher` to judge.
    """
    if isinstance(result, Proposal):
        return result
    text = "" if result is None else result if isinstance(result, str) else to_json(result).decode()
    thought, _, said = text.rpartition("</think>")
    if said.lstrip().startswith("<think>"):
        return Proposal(None, said.strip(), "it never finished thinking")
    answer, reasoning = _final(said.strip() if thought else said)
    reasoning = f"{thought.replace('<think>', '').strip()}\n{reasoning}".strip()
    if len(answer) > LONGEST_ANSWER:
        return Proposal(None, "", f"its answer is longer than the limit of {LONGEST_ANSWER:,} characters")
    return Proposal(answer, reasoning) if answer.strip() else Proposal(None, reasoning, "it gave no answer")


def _final(text: str) -> tuple[str, str]:
    """The answer, and all that was said if there is more to it."""
    answer, reasoning = text, ""
    for _ in range(MOST_LAYERS):
        inner, said = _inner(answer.strip())
        if inner == answer.strip():
            break
        answer, reasoning = inner, reasoning or said
    return answer, reasoning


def _inner(text: str) -> tuple[str, str]:
    """The text with one layer taken off, and any reasoning in that layer."""
    if found := _WRAPPED.fullmatch(text):
        return found[found.lastindex or 0].strip(), ""
    with suppress(ValueError, RecursionError):
        if text.startswith(("{", "[")):
            fields = json.loads(text)
            if not (
                isinstance(fields, dict) and "answer" in fields and fields.keys() <= {"answer", *_REASONING_FIELDS}
            ):
                return text, ""
            given = fields["answer"]
            reasoning = next((str(fields[name]) for name in _REASONING_FIELDS if fields.get(name)), "")
            return given if isinstance(given, str) else "" if given is None else json.dumps(given), reasoning
    if start := max((found.end() for found in _MARKER.finditer(text)), default=0):
        answer, is_bold = text[start:], text[:start].rpartition("\n")[2].count("**") == 1
        answer = (answer.replace("**", "", 1) if is_bold else answer).strip()
        return (number[0] if (number := _NUMBER.match(answer)) else answer), text
    if boxes := _BOXED.findall(text[-2_000:]):
        return boxes[-1].strip(), text
    stated = _STATED.search(text[-300:])
    return (stated[1], text) if stated else (text, "")


def exact(answer: str) -> Hashable:
    """Only what is surely equal: one number however it is written, and JSON whatever the order of its keys."""
    answer = answer.replace("\N{NO-BREAK SPACE}", " ")
    if found := _NUMBER.match(answer):
        return Decimal(found[0])
    if answer[:1] in "{[":
        with suppress(ValueError, RecursionError, ArithmeticError):
            return _frozen(json.loads(answer, parse_float=Decimal, parse_int=Decimal, object_pairs_hook=_object))
    return unicodedata.normalize("NFC", answer.replace("\r\n", "\n"))


def _object(pairs: list[tuple[str, Any]]) -> Hashable:
    if len(dict(pairs)) < len(pairs):
        raise ValueError
    return frozenset((name, _frozen(value)) for name, value in pairs)


def _frozen(value: Any) -> Hashable:
    # In Python, True equals 1.
    return (
        tuple(map(_frozen, value))
        if isinstance(value, list)
        else repr(value).encode()
        if isinstance(value, bool | float)
        else value
    )


def loose(answer: str) -> Hashable:
    """For prose: also ignores letter case, outer quotes, closing punctuation, a leading article and thousands marks."""
    text = " ".join(answer.casefold().split()).rstrip(".!").strip("\"'“”‘’ ") or answer
    if re.fullmatch(r"[$€£]?-?\d{1,3}(?:,?\d{3})*(?:\.\d+)?", text):
        text = re.sub(r"[$€£,]", "", text)
    return exact(re.sub(r"^(?:the|an?) ", "", text))


def verbatim(answer: str) -> Hashable:
    """For code and its output: as `exact`, except that outer spaces count."""
    return exact(answer.strip()), answer[: len(answer) - len(answer.lstrip())], answer[len(answer.rstrip()) :]


class Matcher(NamedTuple):
    """`name` is what files record. A user's own `function` sees answers with no decoration or outer spaces."""

    name: MatchName
    function: Callable[[str], Hashable]

    def tidy(self, answer: str) -> str:
        return answer if self.name == "verbatim" else answer.strip()

    def key(self, answer: str) -> Hashable:
        try:
            hash(key := self.function(self.tidy(answer)))
        except Exception as error:
            # One odd answer must not undo work that is paid for, so it equals only its own text.
            logger.warning("same_answer raised %s on an answer", type(error).__name__)
            return Matcher, self.tidy(answer)
        return key


def matcher(same_answer: SameAnswer | None) -> Matcher:
    if callable(same_answer):
        return Matcher("own", same_answer)
    if same_answer == "own":
        raise ConfigError("these answers were compared by a function of your own; pass it again as same_answer=")
    for way in (Matcher("exact", exact), Matcher("loose", loose), Matcher("verbatim", verbatim)):
        if way.name == (same_answer or "exact"):
            return way
    raise ConfigError(f"same_answer must be verbatim, exact, loose or a function; got {same_answer!r}")


def among(names: Sequence[str], proposal: Proposal) -> Proposal:
    """Where the question has options, an answer counts only as the one that it names, by its text or its letter."""
    if proposal.answer is None:
        return proposal
    found = [name for name in names if name.strip() == proposal.answer.strip()]
    letter = _LETTERED.fullmatch(proposal.answer.strip()) if len(names) <= len(ascii_uppercase) else None
    found = found or (list(names[ascii_uppercase.index(letter[1]) :][:1]) if letter else [])
    found = found or [name for name in names if loose(name) == loose(proposal.answer)]
    if len(set(found)) == 1:
        return proposal._replace(answer=found[0])
    return proposal._replace(answer=None, problem=f"its answer is not one of the options: {proposal.answer[:60]!r}")
