"""JSON over HTTP, on one pool of connections for each event loop."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any, NamedTuple
from weakref import WeakSet

import aiohttp
import orjson

from curatedecide.backend.calls import MAX_REPLY_BYTES, TOO_LARGE, status_error
from curatedecide.backend.servers import Server
from curatedecide.errors import RejectedError, UnavailableError
from curatedecide.secrets import scrubbed

# Under uvicorn's 5 s, so that a connection is not reused just as the server closes it.
IDLE_SECONDS = 4


class _Pool(NamedTuple):
    session: aiohttp.ClientSession
    keeper: AsyncGenerator[None]
    users: WeakSet[JsonClient]


_pools: dict[asyncio.AbstractEventLoop, _Pool] = {}


async def _keep_open(loop: asyncio.AbstractEventLoop, session: aiohttp.ClientSession) -> AsyncGenerator[None]:
    """A loop closes its async generators as it shuts down, so no socket outlives it, even with no `async with`."""
    try:
        yield
    finally:
        if loop in _pools and _pools[loop].session is session:
            del _pools[loop]
        await session.close()


class JsonClient:
    """Sends JSON to a server, follows no redirect, and raises typed errors that hold no keys."""

    idle_seconds = IDLE_SECONDS

    def __init__(self, model: str) -> None:
        self.model = model

    async def send(self, server: Server, url: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """POST the body, or GET if there is none."""
        method, data = ("GET", None) if body is None else ("POST", orjson.dumps(body))
        session = await self.session()
        headers = {"Content-Type": "application/json", **server.headers}
        try:
            # A redirect could carry the key, or the prompt, to some other host.
            async with session.request(
                method, url + server.query, data=data, headers=headers, allow_redirects=False
            ) as reply:
                content = bytearray()
                while not reply.content.at_eof():
                    content += await reply.content.readany()
                    if len(content) > MAX_REPLY_BYTES:
                        raise RejectedError(self.model, TOO_LARGE)
        except (aiohttp.ClientError, OSError) as error:
            reason = scrubbed(f"{type(error).__name__}: {error}", server.secrets)
            raise UnavailableError(
                self.model, f"the connection to {server.url} failed ({reason}); is it running?"
            ) from None
        if reply.status != 200:
            said = scrubbed(_message(content), server.secrets)
            raise status_error(self.model, reply.status, said, reply.headers, content[:10_000].decode(errors="replace"))
        try:
            parsed = orjson.loads(content)
        except orjson.JSONDecodeError:
            parsed = None
        if not isinstance(parsed, dict):
            raise UnavailableError(self.model, "the reply was cut short or is not a JSON object; check the URL")
        return parsed

    async def aclose(self) -> None:
        for loop, pool in list(_pools.items()):
            pool.users.discard(self)
            if pool.users or loop.is_closed():
                continue
            # Taken out first, so that a call which starts meanwhile opens a pool of its own.
            del _pools[loop]
            if loop is asyncio.get_running_loop():
                await pool.keeper.aclose()
            else:
                asyncio.run_coroutine_threadsafe(_close(pool), loop)

    async def session(self) -> aiohttp.ClientSession:
        loop = asyncio.get_running_loop()
        if (pool := _pools.get(loop)) is None:
            session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None),
                skip_auto_headers=("Accept", "Accept-Encoding"),
            )
            pool = _pools[loop] = _Pool(session, _keep_open(loop, session), WeakSet())
            await anext(pool.keeper)
        pool.users.add(self)
        return pool.session


async def _close(pool: _Pool) -> None:
    await pool.keeper.aclose()


def _message(content: bytearray) -> str:
    try:
        return str(orjson.loads(content)["error"]["message"])
    except orjson.JSONDecodeError, KeyError, TypeError:
        return content[:10_000].decode(errors="replace")
