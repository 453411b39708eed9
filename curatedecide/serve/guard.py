"""What every request must pass before it is parsed: its host, origin, key, size and depth, and room in the queue."""

import asyncio
import hmac
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import accumulate
from urllib.parse import urlsplit

import orjson
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from curatedecide.serve.desk import Desk
from curatedecide.serve.refusals import MCP_PATH, RefusalError

MAX_BODY_BYTES, MAX_DEPTH = 2 << 20, 64
# The MCP SDK's own models report every invalid item, so its requests get the lower limit.
MAX_VALUES, MAX_MCP_VALUES = 250_000, 20_000
BODY_SECONDS = 30
LOOPBACK_NAMES = frozenset(("localhost", "127.0.0.1", "::1"))
# These tell nothing of the team, and a load balancer or a browser cannot send a key.
OPEN_PATHS = ("/health", "/docs", "/openapi.json")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


@dataclass(frozen=True)
class Access:
    """With no `hosts`, any name is served, which is safe only with a `key`."""

    key: str = field(default="", repr=False)
    hosts: Collection[str] = LOOPBACK_NAMES


class Guard:
    def __init__(self, app: ASGIApp, access: Access, desk: Desk, paths: Collection[str]) -> None:
        self.app, self.access, self.desk, self.paths = app, access, desk, paths
        self._in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            self._check_caller(scope["path"], headers := Headers(scope=scope))
            if scope["method"] == "POST":
                await self._queued(scope, headers, receive, noting)
            else:
                await self.app(scope, receive, noting)
        except RefusalError as refusal:
            await refusal.response(scope["path"])(scope, receive, noting)
        finally:
            route = scope["path"] if scope["path"] in self.paths else "other"
            self.desk.metrics.count_request(route, status, time.perf_counter() - started)

    def _check_caller(self, path: str, headers: Headers) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        try:
            name, origins_host = urlsplit(f"//{host}").hostname, urlsplit(origin or "").netloc.lower()
        except ValueError:
            raise RefusalError(400, "the Host or Origin header is malformed") from None
        # A page on any site can reach loopback, by a name that it controls or from its own origin.
        if self.access.hosts and name not in self.access.hosts and path != "/health":
            raise RefusalError(403, "this server does not answer to that Host; start it with --allow-host")
        if origin is not None and origins_host != host:
            raise RefusalError(403, "requests from another site's pages are refused")
        if self.access.key and path not in OPEN_PATHS:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if not (
                scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), self.access.key.encode())
            ):
                raise RefusalError(401, "send the server's key as Authorization: Bearer KEY")

    async def _queued(self, scope: Scope, headers: Headers, receive: Receive, send: Send) -> None:
        if self._in_flight >= self.desk.max_queue:
            raise self.desk.full()
        max_values = MAX_MCP_VALUES if scope["path"] == MCP_PATH else MAX_VALUES
        self._in_flight += 1
        try:
            unread = [{"type": "http.request", "body": await _json_body(headers, receive, max_values)}]

            async def again() -> Message:
                return unread.pop() if unread else await receive()

            await self.app(scope, again, send)
        finally:
            self._in_flight -= 1


async def _json_body(headers: Headers, receive: Receive, max_values: int) -> bytes:
    body, has_more = bytearray(), int(headers.get("content-length", 0)) <= MAX_BODY_BYTES
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while has_more and len(body) <= MAX_BODY_BYTES:
                body += (message := await receive()).get("body", b"")
                has_more = message.get("more_body", False)
    except TimeoutError:
        raise RefusalError(408, f"the request's body did not arrive within {BODY_SECONDS} s") from None
    if max(len(body), int(headers.get("content-length", 0))) > MAX_BODY_BYTES:
        raise RefusalError(413, f"the request is larger than the limit of {MAX_BODY_BYTES:,} bytes")
    outside_strings = b"".join(body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    if sum(map(outside_strings.count, (b",", b"[", b"{"))) > max_values:
        raise RefusalError(422, f"the request has more JSON values than the limit of {max_values:,}")
    depths = accumulate(1 if bracket in b"[{" else -1 for bracket in outside_strings.translate(None, _NOT_BRACKETS))
    if any(depth > MAX_DEPTH for depth in depths):
        raise RefusalError(422, f"the request is nested deeper than the limit of {MAX_DEPTH}")
    try:
        # Stricter than the framework's parser, which lets in NaN and broken Unicode that no reply could hold.
        orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise RefusalError(422, f"the request is not valid JSON: {error.msg}") from None
    return bytes(body)
