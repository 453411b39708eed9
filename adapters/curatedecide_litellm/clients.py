"""HTTP clients for LiteLLM to reach a URL with: on our connections, with a size limit and no redirects."""

from collections.abc import AsyncIterator
from typing import Any

import httpx
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
from openai import AsyncOpenAI

from curatedecide.backend import MAX_REPLY_BYTES, TOO_LARGE, JsonClient, Server


class _Limited(httpx.AsyncByteStream):
    def __init__(self, inner: Any) -> None:
        self.inner = inner

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self.inner:
            if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                raise ValueError(TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self.inner.aclose()


class Clients:
    """A URL may come from a team file, so it gets less trust than a provider's own address."""

    def __init__(self, model: str) -> None:
        self._pool = JsonClient(model)
        self._made: dict[Any, dict[tuple[Server, bool], Any]] = {}

    async def client(self, server: Server, api_key: str, *, openai_sdk: bool) -> Any:
        session = await self._pool.session()
        if session not in self._made:
            self._made = {known: made for known, made in list(self._made.items()) if not known.closed} | {session: {}}
        made = self._made.setdefault(session, {})
        if (server, openai_sdk) not in made:

            async def authorise(request: httpx.Request) -> None:
                if server.basic_auth:
                    request.headers.update(server.headers)

            async def limit(response: httpx.Response) -> None:
                response.stream = _Limited(response.stream)

            # Unless it is told our session's keep-alive time, LiteLLM opens one of its own that nobody closes.
            transport = AsyncHTTPHandler.create_async_transport(
                shared_session=session, keepalive_timeout=self._pool.idle_seconds
            )
            hooks: dict[str, list[Any]] = {"request": [authorise], "response": [limit]}
            http: Any = httpx.AsyncClient(transport=transport, event_hooks=hooks, timeout=None)
            made[server, openai_sdk] = (
                AsyncOpenAI(api_key=api_key, base_url=server.url, http_client=http, max_retries=0)
                if openai_sdk
                else AsyncHTTPHandler(client=http, follow_redirects=False)
            )
        return made[server, openai_sdk]

    async def aclose(self) -> None:
        self._made = {}
        await self._pool.aclose()
