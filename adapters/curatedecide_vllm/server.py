"""A vLLM server, or any other with OpenAI's API, such as llama.cpp's."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from curatedecide import BackendSettings, Scores, Usage
from curatedecide.backend import (
    NO_VALUE,
    Caller,
    Json,
    JsonClient,
    LabelTokens,
    LetterScorer,
    Merger,
    Picker,
    Prompt,
    Server,
    TemplateArguments,
    Tokens,
    Writing,
    Written,
    answer_tokens,
    collapsed,
    parse_servers,
    pick_from_reply,
    refuse_non_answer,
    reply_usage,
    resolve_bounds,
    scores_from_top,
    top_list,
    with_label_mass,
    written_from_reply,
)
from curatedecide.errors import ConfigError, MemberError, RejectedError

# A server may apply its model's sampling defaults to the logprobs, so each is set to do nothing.
# top_p is left out: TGI refuses 1, and at temperature 0 vLLM sets it to 1 itself.
_NEUTRAL = {"temperature": 0, "top_k": -1, "min_p": 0, "repetition_penalty": 1}
_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
_NOT_SERVED = (400, 404, 405, 422)
PLAIN_PICK_TOKENS = 64
# Before this release, a request by token id wipes out the top lists of all other requests in its batch.
SAFE_BY_ID = (0, 34)
VERSION_SECONDS = 5


class VllmSettings(BackendSettings):
    """`labels_by_id` asks for labels by token id, and not from the top list. By default the server's version says."""

    labels_by_id: bool | None = None


class VllmServerScorer(LetterScorer):
    """Asks for the labels by token id. Where a server cannot safely do that, it reads the top list."""

    settings: VllmSettings
    weights_can_change = can_propose = has_schemas = is_pure = True

    def __init__(self, model: str, urls: str, settings: BackendSettings | None = None) -> None:
        if not model or not urls:
            raise ConfigError("write a vLLM server as vllm:NAME@http://host:8000")
        self.model, self.settings = model, VllmSettings.read(settings)
        servers = parse_servers(urls, self.settings)
        self.name = f"vllm:{model}@{','.join(server.name for server in servers)}"
        self.picks_only = self.settings.says_to_pick
        self._caller, self._client = Caller(self.name, servers, self.settings), JsonClient(self.name)
        self._tokens: dict[str, Tokens] = {}
        self._labels: dict[tuple[str, str], LabelTokens] = {}
        self._lookups: Merger[Tokens] = Merger()
        self._version_checks: Merger[bool] = Merger()
        self._picker, self._template = Picker(), TemplateArguments()
        self._by_id = self.settings.labels_by_id
        self._resolves_bounds = True

    async def identity(self) -> str:
        served = await self._optional("/v1/models", None, self._weights)
        return repr((self.name, served, self.settings.dtype, self.settings.top_logprobs, self.is_set_to_pick))

    def _weights(self, reply: Json) -> list[tuple[object, ...]]:
        cards = reply.get("data") or []
        # llama.cpp answers to any name, and tells its one model by a path or an alias, and by its size.
        if len(cards) == 1 and isinstance(meta := cards[0].get("meta"), dict):
            return [(cards[0].get("id"), meta.get("n_params"), meta.get("size"))]
        return [(card.get("root"), card.get("parent")) for card in cards if card.get("id") == self.model]

    async def aclose(self) -> None:
        await self._client.aclose()

    async def score_labels(self, prompt: Prompt) -> Scores:
        return await self.scored_or_picked(prompt, self._score, self._pick)

    async def _score(self, prompt: Prompt) -> Scores:
        if self._by_id is None:
            self._by_id, _ = await self._version_checks.run(None, self._is_safe_by_id)
        labels = await self._label_tokens(prompt) if self._by_id else None
        scores = await self._score_by_id(prompt, labels) if labels else None
        return scores or await self._score_by_top(prompt)

    async def _pick(self, prompt: Prompt) -> Scores:
        return await self._picker.pick(prompt, partial(self._ask_for_pick, prompt))

    async def _ask_for_pick(self, prompt: Prompt, fields: dict[str, Any]) -> Scores:
        # With no limit, the server allows the rest of the context. A plain completion would use it all.
        most = self.settings.max_tokens or (PLAIN_PICK_TOKENS if prompt.style == "plain" else None)
        path, body = self._request(prompt, max_tokens=most, **fields)
        body = {name: value for name, value in body.items() if value is not None}
        return await self._call(
            path, body, partial(pick_from_reply, self.name, prompt=prompt), prompt.stem, is_long=True
        )

    async def write(self, writing: Writing) -> Written:
        body = {"model": self.model, **writing.as_fields()}
        if writing.thinking is not None:
            body["chat_template_kwargs"] = {"enable_thinking": writing.thinking}
        read = partial(written_from_reply, self.name)
        return await self._call("/v1/chat/completions", body, read, writing.question, is_long=True)

    async def _is_safe_by_id(self) -> bool:
        """Only if every replica says so. The top list is safe on any server, and gives the same scores."""

        async def is_safe(server: Server) -> bool:
            try:
                async with asyncio.timeout(min(VERSION_SECONDS, self.settings.attempt_timeout)):
                    reply = await self._client.send(server, server.url.removesuffix("/v1") + "/version")
            except MemberError, TimeoutError:
                return False
            # A development build is numbered after the release that it leads to, and may lack the fix.
            found = re.fullmatch(r"v?(\d+)\.(\d+)(?:\.\d+)?(?:\.post\d+)?(?:\+.*)?", str(reply.get("version")))
            return bool(found and (int(found[1]), int(found[2])) >= SAFE_BY_ID)

        return all(await asyncio.gather(*map(is_safe, self._caller.servers)))

    def _request(self, prompt: Prompt, **fields: Any) -> tuple[str, dict[str, Any]]:
        fields = {"max_tokens": answer_tokens(prompt), **fields}
        if prompt.style == "plain":
            return "/v1/completions", {
                "model": self.model,
                "prompt": prompt.messages[0].content,
                **_NEUTRAL,
                **fields,
            }
        return "/v1/chat/completions", {
            "model": self.model,
            "messages": prompt.as_dicts(),
            **_NEUTRAL,
            **_NO_THINKING,
            **fields,
        }

    async def _call[Result](
        self,
        path: str,
        body: dict[str, Any] | None,
        read: Callable[[Json], Result],
        stem: str = "",
        *,
        is_long: bool = False,
    ) -> Result:
        """The reply is read inside the attempt, so that a damaged one is retried like any other fault."""

        async def attempt(fields: dict[str, Any], server: Server) -> Result:
            return read(await self._client.send(server, server.url.removesuffix("/v1") + path, fields or None))

        return await self._template.send(
            body or {}, lambda fields: self._caller.call(partial(attempt, fields), stem, is_long=is_long)
        )

    async def _optional[Result](
        self, path: str, body: dict[str, Any] | None, read: Callable[[Json], Result]
    ) -> Result | None:
        try:
            return await self._call(path, body, read)
        except RejectedError as error:
            if error.status not in _NOT_SERVED:
                raise
            return None

    async def _tokenize(self, **fields: Any) -> Tokens:
        body = {"model": self.model, "add_special_tokens": False, **fields}
        return await self._optional("/tokenize", body, lambda reply: tuple(reply.get("tokens") or ())) or ()

    async def _label_tokens(self, prompt: Prompt) -> LabelTokens | None:
        key = (prompt.labels, prompt.style)
        if key in self._labels:
            return self._labels[key]
        for text in LabelTokens.texts_needed(*key):
            if text not in self._tokens:
                tokens, _ = await self._lookups.run(text, partial(self._tokenize, prompt=text))
                if not tokens and text.strip():
                    self._by_id = False
                    return None
                self._tokens[text] = tokens
        return self._labels.setdefault(key, LabelTokens(self.name, self._tokens.__getitem__, *key))

    async def _score_by_id(self, prompt: Prompt, labels: LabelTokens) -> Scores | None:
        found: dict[Tokens, dict[int, float]] = {}
        usages = []
        for reply_so_far, ids in labels.reads.items():
            path, body = self._request(prompt, logprob_token_ids=ids, return_tokens_as_token_ids=True)
            if reply_so_far:
                # A label of several tokens: carry on from the prompt's own tokens and the label's first.
                shown = (
                    {"messages": body.pop("messages"), **_NO_THINKING}
                    if "messages" in body
                    else {"prompt": body["prompt"], "add_special_tokens": True}
                )
                path, body["prompt"] = "/v1/completions", [*await self._tokenize(**shown), *reply_so_far]
            body |= {"logprobs": 1} if "prompt" in body else {"logprobs": True, "top_logprobs": 1}
            reply = await self._call(path, body, partial(self._read_ids, prompt=prompt, ids=ids), prompt.stem)
            if reply is None:
                self._by_id = False
                return None
            found[reply_so_far], usage = reply
            usages.append(usage)
        return with_label_mass(self.name, Scores(labels.combine(found), usage=Usage.total(usages)), labels)

    def _read_ids(self, reply: Json, prompt: Prompt, ids: list[int]) -> tuple[dict[int, float], Usage] | None:
        """None from a server that ignores `logprob_token_ids`, as old ones do, and speculative decoding at times."""
        refuse_non_answer(self.name, reply, prompt)
        listed = dict(top_list(self.name, reply))
        values = {token: listed.get(f"token_id:{token}", NO_VALUE) for token in ids}
        if min(values.values()) > NO_VALUE:
            return values, reply_usage(reply)
        if min(listed.values()) <= NO_VALUE:
            raise collapsed(self.name)
        return None

    async def _score_by_top(self, prompt: Prompt) -> Scores:
        count = self.settings.top_logprobs
        fields = {"logprobs": count} if prompt.style == "plain" else {"logprobs": True, "top_logprobs": count}
        path, body = self._request(prompt, **fields)
        scores = await self._call(path, body, lambda reply: scores_from_top(self.name, reply, prompt), prompt.stem)
        if scores.bounds and self._resolves_bounds:
            exact = await resolve_bounds(
                scores, prompt, lambda changes: self._call(path, body | changes, dict, prompt.stem)
            )
            self._resolves_bounds = exact is not None
            return exact or scores
        return scores
