"""Calls to a remote model: limits, failover and the only layer of retries."""

import asyncio
import logging
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from curatedecide.backend.limiter import Limiter
from curatedecide.backend.servers import KEYS_VARIABLE, Server, choose_server
from curatedecide.concurrency.processes import ProcessLocal
from curatedecide.errors import MemberError, PromptTooLongError, RejectedError, UnavailableError
from curatedecide.members.settings import BackendSettings

logger = logging.getLogger("curatedecide")


FIRST_WAIT, LONGEST_WAIT, LONGEST_RETRY_AFTER = 0.2, 8.0, 60.0
LONGEST_QUOTE = 300
MAX_REPLY_BYTES = 1 << 24
TOO_LARGE = f"the reply is larger than the limit of {MAX_REPLY_BYTES:,} bytes"
_TOO_LONG = re.compile(r"context (?:length|size|window)|maximum model length|too (?:long|many tokens)", re.IGNORECASE)
# A 400 with these words is about how many logprobs were asked for, and not whether there are any.
_CAPPED = re.compile(r"top_n_tokens|(?:less|greater|more) than|at most|<=|between|range|maximum|exceed", re.IGNORECASE)
_RETRY_DELAY = re.compile(r"""retryDelay\W+(\d+(?:\.\d+)?)s""")
_CURES = {
    401: f"check the key; for a server at a URL, pass api_key= or list it in {KEYS_VARIABLE}",
    403: "check that the key may use this model",
    404: "check the model's name and the URL",
    429: "lower the backend's concurrency or rate",
}


class LogprobsRefusedError(RejectedError):
    """The server says that the model has no logprobs."""


class Caller(ProcessLocal):
    """The loop is written out, not left to a retry library, since failover decides both the server and the wait."""

    def __init__(self, model: str, servers: list[Server], settings: BackendSettings) -> None:
        self.model, self.servers, self.settings = model, servers, settings
        self._share = settings.concurrency / len(servers)
        super().__init__()

    def _reset(self) -> None:
        self._limiter = Limiter(self.settings.concurrency, self.settings.rate)
        for server in self.servers:
            server.in_flight = 0

    async def call[Result](
        self, attempt: Callable[[Server], Awaitable[Result]], stem: str = "", *, is_long: bool = False
    ) -> Result:
        """Try until an attempt does not raise `UnavailableError`, or the retries are spent.

        A call `is_long` if the model writes, and may think.
        """
        seconds = self.settings.writing_timeout if is_long else self.settings.attempt_timeout
        tried: list[Server] = []
        waits = 0
        while True:
            try:
                async with self._limiter:
                    tried.append(server := choose_server(self.servers, stem, tried, self._share))
                    result = await self._attempt(attempt, server, seconds)
                server.failures = 0
                return result
            except UnavailableError as error:
                server.failures, server.last_failure = server.failures + 1, time.monotonic()
                # Moving on costs no retry: to a server not yet tried, or from one that is down to one that is not.
                untried = any(other not in tried and not other.is_resting for other in self.servers)
                if untried or (server.is_down and not all(other.is_down for other in self.servers)):
                    wait = 0.0
                elif waits == self.settings.retries or (error.retry_after or 0) > LONGEST_RETRY_AFTER:
                    raise
                else:
                    wait = (error.retry_after or 0) + random.uniform(0.5, 1) * min(FIRST_WAIT * 2**waits, LONGEST_WAIT)
                    waits += 1
                logger.info("%s: %s; trying again in %.2f s", self.model, type(error).__name__, wait)
            await asyncio.sleep(wait)

    async def _attempt[Result](
        self, attempt: Callable[[Server], Awaitable[Result]], server: Server, seconds: float
    ) -> Result:
        server.in_flight += 1
        try:
            async with asyncio.timeout(seconds):
                return await attempt(server)
        except TimeoutError:
            problem = f"no reply within {seconds:g} s; check the server or raise attempt_timeout"
            raise UnavailableError(self.model, problem) from None
        finally:
            server.in_flight -= 1


class TemplateArguments:
    """Sends `chat_template_kwargs` until the server refuses them, as vLLM does for Mistral's own tokenizers."""

    def __init__(self) -> None:
        self._are_taken = True

    async def send[Result](self, fields: dict[str, Any], send: Callable[[dict[str, Any]], Awaitable[Result]]) -> Result:
        if self._are_taken:
            try:
                return await send(fields)
            except RejectedError as error:
                if "chat_template_kwargs" not in fields or "chat_template is not supported" not in error.problem:
                    raise
            self._are_taken = False
        return await send({name: value for name, value in fields.items() if name != "chat_template_kwargs"})


def status_error(
    model: str, status: int, said: str, headers: Mapping[str, str] | None = None, body: str = ""
) -> MemberError:
    """The typed error for an HTTP status.

    `said` is the server's text, already scrubbed of keys. The reply's `headers` and `body` are read, and never quoted.
    """
    problem, kind = f"the server answered {status} ({said[:LONGEST_QUOTE]})", RejectedError
    is_out_of_credit = status == 429 and "insufficient_quota" in said + body
    if status in (400, 403, 422) and re.search("logprobs|top_n_tokens", said, re.IGNORECASE):
        if _CAPPED.search(said):
            problem += "; set top_logprobs to the server's cap (often 5)"
        else:
            problem += "; use a model that gives logprobs, or set logprobs=False so that this one picks"
            kind = LogprobsRefusedError
    elif is_out_of_credit:
        problem += "; the account's quota is spent, so check its plan and billing"
    elif status in _CURES:
        problem += f"; {_CURES[status]}"
    if (status in (408, 429) or status >= 500) and not is_out_of_credit:
        error = UnavailableError(model, problem)
        error.retry_after = _wait_asked_for(headers or {}, said + body)
        return error
    if status == 413 or _TOO_LONG.search(said):
        return PromptTooLongError(model, f"the prompt is too long: {problem}; shorten the question or use fewer shots")
    rejection = kind(model, problem)
    rejection.status = status
    return rejection


def _wait_asked_for(headers: Mapping[str, str], body: str) -> float | None:
    """OpenAI and Azure give milliseconds, HTTP gives seconds or a date, and Gemini gives seconds in the body."""
    given = {name.lower(): value for name, value in headers.items()}
    with suppress(KeyError, ValueError):
        return max(0.0, float(given["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(given["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(given["retry-after"]).timestamp() - time.time())
    return float(found[1]) if (found := _RETRY_DELAY.search(body)) else None
