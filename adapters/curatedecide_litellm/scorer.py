"""Scoring through LiteLLM."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from curatedecide import BackendSettings, Scores
from curatedecide.backend import (
    Json,
    LetterScorer,
    Picker,
    Prompt,
    TemplateArguments,
    Writing,
    Written,
    answer_tokens,
    hosted_answer_tokens,
    pick_from_reply,
    resolve_bounds,
    scores_from_top,
    written_from_reply,
)
from curatedecide_litellm.provider import LiteLLMModel

# A chat reply has no limit of ours, since the model may reason first. A plain completion would never end.
PLAIN_PICK_TOKENS = 64
NO_REASONING = {"reasoning_effort": "none"}


class LiteLLMScorer(LiteLLMModel, LetterScorer):
    """`target` is `PROVIDER/NAME`, `PROVIDER/NAME@URL[,URL...]`, or with `router`, one of its model names.

    A router keeps its own retries and failover, so ours are off. `parameters` go to each call.
    """

    can_propose = has_schemas = is_pure = True

    def __init__(
        self, target: str, settings: BackendSettings | None = None, *, router: Any = None, **parameters: Any
    ) -> None:
        super().__init__(target, settings, router=router, **parameters)
        self.picks_only = self.settings.says_to_pick
        self._resolves_bounds = self.provider == "hosted_vllm"
        self._scoring: dict[str, Any] = {"temperature": 0, "drop_params": False}
        if self.provider == "hosted_vllm":
            self._scoring["extra_body"] = {
                "repetition_penalty": 1,
                "chat_template_kwargs": {"enable_thinking": False},
            }
        self._picker, self._template = Picker(), TemplateArguments()

    def _ask_litellm(self, litellm: Any) -> None:
        if self.picks_only or self.router is not None:
            return
        # DeepSeek takes logprobs either way, but unless told not to, spends its first token on a thought.
        ways = (NO_REASONING, {}) if self.provider == "deepseek" else ({}, NO_REASONING)
        extras = [extra for extra in ways if _takes_logprobs(litellm, self.model, extra)]
        self.picks_only = not (extras or self.settings.logprobs)
        self._scoring |= extras[0] if extras else {}

    async def identity(self) -> str:
        return repr((*await self._whereabouts(), self.settings.dtype, self.settings.top_logprobs, self.is_set_to_pick))

    async def score_labels(self, prompt: Prompt) -> Scores:
        await self.prepare()
        return await self.scored_or_picked(prompt, self._score, self._pick)

    async def _pick(self, prompt: Prompt) -> Scores:
        most = self.settings.max_tokens or (PLAIN_PICK_TOKENS if prompt.style == "plain" else None)
        call = _shown(prompt) | {"temperature": 0, "drop_params": True} | ({"max_tokens": most} if most else {})
        return await self._picker.pick(prompt, lambda fields: self._call(call | fields, prompt, pick_from_reply))

    async def _score(self, prompt: Prompt) -> Scores:
        count = self.settings.top_logprobs
        most = (answer_tokens if self.provider == "hosted_vllm" else hosted_answer_tokens)(prompt)
        wanted = {"logprobs": count} if prompt.style == "plain" else {"logprobs": True, "top_logprobs": count}
        call: dict[str, Any] = _shown(prompt) | {"max_tokens": most} | self._scoring | wanted
        scores = await self._call(call, prompt, scores_from_top)
        if not (scores.bounds and self._resolves_bounds):
            return scores

        async def send(changes: dict[str, Any]) -> Json:
            shown = {name: changes.pop(name) for name in ("prompt", "messages", "max_tokens") if name in changes}
            changed = call | shown | {"extra_body": call["extra_body"] | changes}
            return await self._call(changed, prompt, lambda _, reply, *__: dict(reply))

        exact = await resolve_bounds(scores, prompt, send)
        self._resolves_bounds = exact is not None
        return exact or scores

    async def write(self, writing: Writing) -> Written:
        await self.prepare()
        call = writing.as_fields() | {"drop_params": True}
        if writing.thinking is not None and self.provider == "hosted_vllm":
            call["extra_body"] = {"chat_template_kwargs": {"enable_thinking": writing.thinking}}
        elif writing.thinking:
            # Providers refuse most temperatures while a model thinks.
            del call["temperature"]
            call["reasoning_effort"] = "medium"
        elif writing.thinking is False and self.provider == "deepseek":
            call |= NO_REASONING
        return await self._complete(call, partial(written_from_reply, self.name), writing.question, is_long=True)

    async def _call[Result](
        self, call: dict[str, Any], prompt: Prompt, read: Callable[[str, Json, Prompt, float | None], Result]
    ) -> Result:
        return await self._complete(
            call, lambda reply, cost: read(self.name, reply, prompt, cost), prompt.stem, is_long=self.picks_only
        )

    async def _complete[Result](
        self, call: dict[str, Any], read: Callable[[Json, float | None], Result], stem: str, *, is_long: bool
    ) -> Result:
        method = "atext_completion" if "prompt" in call else "acompletion"
        if "extra_body" not in call:
            return await self._send(method, call, read, stem, is_long=is_long)
        return await self._template.send(
            call["extra_body"],
            lambda extra: self._send(method, call | {"extra_body": extra}, read, stem, is_long=is_long),
        )


def _shown(prompt: Prompt) -> dict[str, Any]:
    return {"prompt": prompt.messages[0].content} if prompt.style == "plain" else {"messages": prompt.as_dicts()}


def _takes_logprobs(litellm: Any, model: str, extra: dict[str, str]) -> bool:
    """A dry run of LiteLLM's own check, since its table of capabilities is not reliable."""
    with suppress(litellm.BadRequestError):
        name, provider, *_ = litellm.get_llm_provider(model)
        try:
            litellm.utils.get_optional_params(
                name, custom_llm_provider=provider, logprobs=True, top_logprobs=5, drop_params=False, **extra
            )
        except litellm.UnsupportedParamsError:
            return False
    return True
