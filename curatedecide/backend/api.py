"""One model behind a JSON API at a URL, with its replicas, keys and retries."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from curatedecide.backend.calls import Caller
from curatedecide.backend.replies import Json
from curatedecide.backend.servers import Server, parse_servers
from curatedecide.errors import ConfigError
from curatedecide.members.settings import BackendSettings


class JsonApi:
    def __init__(self, scheme: str, model: str, urls: str, settings: BackendSettings) -> None:
        from curatedecide.backend.http import JsonClient  # aiohttp is slow to import, and a local model needs none.

        if not model or not urls:
            raise ConfigError(f"write a server as {scheme}:NAME@http://host:8000")
        servers = parse_servers(urls, settings)
        self.name = f"{scheme}:{model}@{','.join(server.name for server in servers)}"
        self._caller, self._client = Caller(self.name, servers, settings), JsonClient(self.name)

    async def post[Result](self, path: str, body: dict[str, Any], read: Callable[[Json], Result]) -> Result:
        """`path` goes after the URL's own path, or after /v1 if it has none. A damaged reply is retried."""

        async def attempt(server: Server) -> Result:
            base = server.url.removesuffix(path) if urlsplit(server.url).path else f"{server.url}/v1"
            return read(await self._client.send(server, base + path, body))

        return await self._caller.call(attempt)

    async def aclose(self) -> None:
        await self._client.aclose()
