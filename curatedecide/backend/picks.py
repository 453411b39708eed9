"""Asking a model that gives no scores for its pick, and reading it. What is not plainly an answer is an error."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import orjson

from curatedecide.backend.calls import LogprobsRefusedError
from curatedecide.backend.prompt import Prompt
from curatedecide.backend.replies import Json, NullLogprobsError, refuse_cut_prompt
from curatedecide.backend.writing import CUT_OFF, Written, response_format, written_from_reply
from curatedecide.concurrency.processes import ProcessLocal
from curatedecide.errors import LogprobsError, NoAnswerError, RejectedError
from curatedecide.members.scorer import Scores

_DECORATION = re.compile(r"```\w*|\\boxed|[*`\"“”${}]|(?<!\w)['_]+|['_]+(?!\w)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\s*\n\s*")
# A label, and after it only the option's text or a reason. "I'm" and "A plum" are not labels.
_LABEL = r"(?i:option |choice |letter )?[(\[]?([A-Z])(?:[.!]?|[)\]:].*| [-–—(].*|,? (?:because|since|as) .*)"
_STATED = re.compile(
    r"(?i:(?:(?:so|thus|therefore|hence|i think|i believe|based on [^,]+),? )*"
    r"(?:(?:the |my )?(?:final |correct |best |right )*(?:answer|option|choice|pick|fit)(?: is:?| would be|:)"
    r"|i(?:['’]d|['’]ll| would| will)? (?:go with|choose|pick|select|say)))\s*" + _LABEL
)
_BARE = re.compile(_LABEL)


def _schema(prompt: Prompt) -> dict[str, Any]:
    return {
        "title": "pick",
        "description": "The letter of the option that fits best.",
        "type": "object",
        "properties": {"answer": {"type": "string", "enum": list(prompt.labels)}},
        "required": ["answer"],
        "additionalProperties": False,
    }


class Picker:
    """Asks for structured output until the model turns out not to have it."""

    def __init__(self) -> None:
        self._is_structured = True

    async def pick(self, prompt: Prompt, send: Callable[[dict[str, Any]], Awaitable[Scores]]) -> Scores:
        """`send` makes the call with these further fields of OpenAI's API."""
        if prompt.style == "plain":
            return await send({})
        return await self.either_way(lambda in_json: send(response_format(_schema(prompt)) if in_json else {}))

    async def either_way[Result](self, send: Callable[[bool], Awaitable[Result]]) -> Result:
        """`send` is told whether to ask for structured output."""
        if not self._is_structured:
            return await send(False)
        try:
            return await send(True)
        except RejectedError as error:
            if error.status not in (400, 422):
                raise
        result = await send(False)
        self._is_structured = False
        return result


class LogprobsTrial(ProcessLocal):
    """Finds out from a model's first replies whether it has logprobs. The finding stands, so no run mixes the two."""

    def __init__(self) -> None:
        self.has_logprobs: bool | None = None
        super().__init__()

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"has_logprobs": self.has_logprobs}

    def _reset(self) -> None:
        # Not asyncio's, since a member may be called from several loops.
        self._in_flight: set[Future[None]] = set()

    async def run(self, score: Callable[[], Awaitable[Scores]]) -> Scores | None:
        """None if the model has none."""
        if self.has_logprobs:
            return await score()
        try:
            scores = await self._watched(score)
        except (LogprobsRefusedError, NullLogprobsError) as error:
            others = self._in_flight.copy() if isinstance(error, NullLogprobsError) else set()
            # A null may be a stray fault that is only the first of a burst to arrive.
            waiting = set(map(asyncio.wrap_future, others))
            while waiting and self.has_logprobs is None:
                _, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
            if self._found(False):
                raise
            return None
        return scores if self.has_logprobs else None

    def _found(self, has_logprobs: bool) -> bool:
        if self.has_logprobs is None:
            self.has_logprobs = has_logprobs
        return self.has_logprobs

    async def _watched(self, score: Callable[[], Awaitable[Scores]]) -> Scores:
        self._in_flight.add(ended := Future[None]())
        try:
            scores = await score()
        except LogprobsError as error:
            # Logprobs that leave nothing for the labels are logprobs all the same.
            if type(error) is LogprobsError:
                self._found(True)
            raise
        else:
            self._found(True)
            return scores
        finally:
            self._in_flight.discard(ended)
            if ended.set_running_or_notify_cancel():
                ended.set_result(None)


def pick_from_reply(model: str, reply: Json, prompt: Prompt, cost: float | None = None) -> Scores:
    """The option that a reply names: in JSON, by its letter or by its whole name."""
    refuse_cut_prompt(model, reply, prompt)
    return picked(model, written_from_reply(model, reply, cost), prompt)


def picked(model: str, written: Written, prompt: Prompt) -> Scores:
    text = written.text.rpartition("</think>")[2].lstrip()
    picks = _structured(text, prompt)
    if not picks and "<think>" not in text:
        picks = _opening_line(text, prompt) if written.is_cut else _written(text, prompt)
    if written.refusal or (written.is_cut and not picks):
        raise NoAnswerError(model, written.refusal or CUT_OFF)
    if len(picks) != 1 or -1 in picks:
        raise NoAnswerError(
            model, f"its reply does not name one option: {text[:60]!r}; use a model that follows instructions"
        )
    return Scores(pick=picks.pop(), usage=written.usage)


def _structured(text: str, prompt: Prompt) -> set[int]:
    with suppress(orjson.JSONDecodeError, KeyError, TypeError):
        return _written(str(orjson.loads(text)["answer"]), prompt)
    return set()


def _opening_line(text: str, prompt: Prompt) -> set[int]:
    """A reply that was cut has answered only if it opens with a label on a line of its own."""
    found = re.match(r"([A-Z])\.?[ \t]*\n|([A-HJ-Z])\.?$", text)
    return {prompt.labels.find(found[1] or found[2])} if found else set()


def _written(text: str, prompt: Prompt) -> set[int]:
    def plain(words: str) -> str:
        return _DECORATION.sub("", words).strip(". \n").casefold()

    sentences = _SENTENCE_END.split(re.sub(r":\s+", ": ", _DECORATION.sub("", text)).strip())
    stated = {found[1] for sentence in sentences if (found := _STATED.fullmatch(sentence))}
    bare = [found and found[1] for found in map(_BARE.fullmatch, sentences)]
    # A label in mid-reply may head a remark on that option, so one must open or close the reply.
    letters = stated or (set(filter(None, bare)) if bare[0] or bare[-1] else set())
    picks = {prompt.labels.find(letter) for letter in letters}
    if picks - {-1}:
        return picks
    return {index for index, option in enumerate(prompt.options) if plain(text) and plain(option.name) == plain(text)}
