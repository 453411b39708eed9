"""A LangChain chat model, or any other runnable, as a member."""

import json
import uuid
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable
from langchain_core.runnables.base import RunnableBindingBase
from pydantic import SecretStr

from curatedecide import BackendSettings, Request, Scores
from curatedecide.backend import (
    Caller,
    Json,
    LetterScorer,
    Picker,
    Prompt,
    Server,
    Writing,
    Written,
    hosted_answer_tokens,
    pick_from_reply,
    scores_from_top,
    scrubbed,
    status_error,
    written_from_reply,
)
from curatedecide.errors import ConfigError, MemberError, NoAnswerError
from curatedecide_langchain.agents import agent_input, agent_name, agent_proposal, signals

# LangGraph's TAG_NOSTREAM, which keeps a call out of the graph's message stream.
NO_STREAM = "nostream"
# Each integration passes on its provider's own field and word.
_ENDING_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_ENDINGS = dict.fromkeys(("length", "max_tokens", "model_context_window_exceeded", "incomplete"), "length")
_ENDINGS |= dict.fromkeys(("content_filter", "content_filtered", "refusal", "safety"), "content_filter")
# LangChain adds `_serialized` to a model on its first call.
_NOT_SENT_TO_THE_MODEL = frozenset(("_serialized", "callbacks", "default_headers", "metadata", "profile", "tags"))


class ChatModelScorer(LetterScorer):
    """A model with a `top_logprobs` setting is asked for logprobs; any other names its pick.

    The model keeps its own retries, so ours are off.
    """

    weights_can_change = can_propose = True

    def __init__(self, model: Runnable[LanguageModelInput, AIMessage], settings: BackendSettings | None = None) -> None:
        self.model, self.settings = model, settings or BackendSettings()
        inner, _ = _unwrapped(model)
        known_as = getattr(inner, "model_name", None) or getattr(inner, "model", None) or agent_name(model)
        self.name, self.has_schemas, self.passed_on = (
            f"langchain:{known_as}",
            isinstance(model, BaseChatModel),
            signals(),
        )
        # LangChain leaves the logprobs out of what it reads from OpenAI's Responses API.
        uses_responses = bool(getattr(inner, "use_responses_api", None))
        if uses_responses and self.settings.logprobs:
            raise ConfigError(f"{self.name} gets no logprobs from the Responses API; set use_responses_api=False")
        self.picks_only = self.settings.says_to_pick or uses_responses
        self._parameters: dict[str, Any] = {}
        if self.settings.logprobs or (hasattr(inner, "top_logprobs") and not self.picks_only):
            self._parameters = {"logprobs": True, "top_logprobs": self.settings.top_logprobs}
            if hasattr(inner, "max_tokens"):
                self._parameters["max_tokens"] = 1
        elif isinstance(inner, BaseChatModel) and not hasattr(inner, "logprobs"):
            self.picks_only = True
        self._caller = Caller(self.name, [Server("")], self.settings.model_copy(update={"retries": 0}))
        self._picker, self._own_mark = Picker(), uuid.uuid4().hex

    async def identity(self) -> str:
        inner, bound = _unwrapped(self.model)
        if not isinstance(inner, BaseChatModel):
            # A chain can run any code, so as with a function, its scores are never taken from an earlier run.
            return self._own_mark
        settings = {
            name: value
            for name, value in vars(inner).items()
            if isinstance(value, str | int | float)
            or (value and isinstance(value, dict | list) and name not in _NOT_SENT_TO_THE_MODEL)
        }
        return repr((self.name, settings, bound, self._parameters))

    async def score_labels(self, prompt: Prompt) -> Scores:
        return await self.scored_or_picked(prompt, self._score, self._pick)

    async def _score(self, prompt: Prompt) -> Scores:
        """A chain is asked for nothing, and is read by what it gives."""
        limit = {"max_tokens": hosted_answer_tokens(prompt)} if "max_tokens" in self._parameters else {}

        async def attempt(_: Server) -> Scores:
            reply = _as_reply(await self._invoke(prompt.as_dicts(), None, **self._parameters | limit))
            is_scored = self._parameters or reply["choices"][0]["logprobs"]
            return (scores_from_top if is_scored else pick_from_reply)(self.name, reply, prompt)

        return await self._caller.call(attempt, is_long=not self._parameters)

    async def _pick(self, prompt: Prompt) -> Scores:
        async def attempt(fields: dict[str, Any], _: Server) -> Scores:
            schema = fields["response_format"]["json_schema"]["schema"] if fields else None
            return pick_from_reply(self.name, _as_reply(await self._invoke(prompt.as_dicts(), schema)), prompt)

        return await self._picker.pick(prompt, lambda fields: self._caller.call(partial(attempt, fields), is_long=True))

    async def write(self, writing: Writing) -> Written:
        """The model keeps its own temperature and limit of tokens."""
        result = await self._caller.call(lambda _: self._invoke(writing.as_dicts(), writing.schema), is_long=True)
        written = written_from_reply(self.name, _as_reply(result))
        parsed = result.get("parsed") if isinstance(result, dict) else None
        return written._replace(text=json.dumps(parsed)) if isinstance(parsed, dict) else written

    async def propose(self, request: Request) -> Scores:
        """A bare model is asked as any other. A chain, a graph or a model with tools is left to its own prompt."""
        inner, bound = _unwrapped(self.model)
        if isinstance(inner, BaseChatModel) and not (bound or {}).get("tools"):
            return await super().propose(request)
        given = agent_input(self.model, request)
        return agent_proposal(given, await self._caller.call(lambda _: self._invoke(given, None), is_long=True))

    async def _invoke(self, given: Any, schema: dict[str, Any] | None, **parameters: Any) -> Any:
        model: Runnable[LanguageModelInput, Any] = self.model
        try:
            if schema and isinstance(model, BaseChatModel):
                with suppress(NotImplementedError):
                    model = model.with_structured_output(schema, include_raw=True)
            return await model.ainvoke(given, {"tags": [NO_STREAM]}, **parameters)
        except self.passed_on:
            raise
        except Exception as error:
            failure = self._typed(error)
        # Raised out here, so that the model's own error, which can quote a key, is not attached to it.
        raise failure

    def _typed(self, error: Exception) -> MemberError:
        said = scrubbed(f"raised {type(error).__name__}: {error}", _keys(self.model))
        # OpenAI's SDK raises these in place of structured output.
        if type(error).__name__ in ("LengthFinishReasonError", "ContentFilterFinishReasonError"):
            return NoAnswerError(self.name, said)
        # Google's integrations give the status only in their text.
        status = getattr(error, "status_code", None) or (400 if "INVALID_ARGUMENT" in said else None)
        return status_error(self.name, status, said) if status in (400, 403, 422) else MemberError(self.name, said)


def _unwrapped(model: Any) -> tuple[Any, dict[str, Any] | None]:
    """The model inside any `.bind()` and `.with_retry()`, and the arguments that those add, if it is inside any."""
    if not isinstance(model, RunnableBindingBase):
        return model, None
    inner, bound = _unwrapped(model.bound)
    return inner, (bound or {}) | dict(model.kwargs)


def _keys(part: object) -> list[str]:
    """Those of a model, or of every model in a chain."""
    if isinstance(part, SecretStr):
        return [part.get_secret_value()]
    inner = vars(part).values() if isinstance(part, Runnable) else part if isinstance(part, list | tuple) else ()
    return [key for one in inner for key in _keys(one)]


def _as_reply(result: Any) -> Json:
    """A message, a chain's text or structured output, in OpenAI's format."""
    parsed, raw = (result.get("parsed"), result["raw"]) if isinstance(result, dict) else (None, result)
    message = AIMessage(raw) if isinstance(raw, str) else raw
    logprobs, tokens = message.response_metadata.get("logprobs"), dict(message.usage_metadata or {})
    endings = [_ENDINGS.get(str(message.response_metadata.get(field)).lower()) for field in _ENDING_FIELDS]
    choice = {
        "text": parsed.get("answer") if isinstance(parsed, dict) else message.text,
        "message": {"refusal": message.additional_kwargs.get("refusal")},
        "finish_reason": next(filter(None, endings), None),
        # Ollama's integration gives the list of positions bare.
        "logprobs": {"content": logprobs} if isinstance(logprobs, list) else logprobs,
    }
    usage = {"prompt_tokens": tokens.get("input_tokens"), "completion_tokens": tokens.get("output_tokens")}
    return {"choices": [choice], "usage": usage}
