"""The servers behind one model: their addresses, their keys, and which of them to ask."""

import os
import re
import time
import zlib
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from curatedecide.errors import ConfigError
from curatedecide.members.settings import BackendSettings
from curatedecide.secrets import HIDDEN, without_credentials

KEYS_VARIABLE = "CURATEDECIDE_API_KEYS"
FAILURES_BEFORE_REST, REST_SECONDS = 3, 2.0


@dataclass(eq=False)
class Server:
    """`url` holds no password. It is empty for a provider's own address."""

    url: str
    api_key: str | None = field(default=None, repr=False)
    basic_auth: str | None = field(default=None, repr=False)
    query: str = field(default="", repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    in_flight: int = 0
    failures: int = 0
    last_failure: float = 0.0

    @property
    def name(self) -> str:
        """What tells this server from another, with no secret in it."""
        return without_credentials(self.url + self.query)

    @property
    def headers(self) -> dict[str, str]:
        if self.basic_auth:
            return {"Authorization": f"Basic {self.basic_auth}"}
        return {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}

    @property
    def is_down(self) -> bool:
        return self.failures >= FAILURES_BEFORE_REST

    @property
    def is_resting(self) -> bool:
        """After several failures in a row it is last in line, until it answers or has had a rest."""
        return self.is_down and time.monotonic() < self.last_failure + REST_SECONDS


def parse_servers(urls: str, settings: BackendSettings) -> list[Server]:
    """A server for each comma-separated URL. No key is used but one given in code, or listed for that origin."""
    given = settings.api_key.get_secret_value().strip() if settings.api_key else None
    if not urls:
        return [Server("", given, secrets=(given or "",))]
    return [_parse(url.strip(), given) for url in urls.split(",")]


def _parse(url: str, given_key: str | None) -> Server:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.path
    except ValueError:
        is_valid = False
    if not is_valid:
        # The URL is not repeated: where it is malformed, its password cannot be told from the rest.
        raise ConfigError("the URL after @ must look like http://host:8000, with any password percent-encoded")
    clean = without_credentials(url).partition("?")[0].rstrip("/")
    if re.search(rf"(?:^|[=&]){HIDDEN}[0-9a-f]{{6}}(?:&|$)", parts.query):
        raise ConfigError(
            f"part of the query of {url} was not saved, as it could be a secret; bind this member to its whole spec "
            "with bind= or --bind"
        )
    key = given_key or _listed_key(clean)
    if key and not (key.isascii() and key.isprintable()):
        raise ConfigError(f"the API key for {clean} has characters that cannot go in a header")
    password, basic = unquote(parts.password or ""), None
    if parts.username is not None:
        basic = b64encode(f"{unquote(parts.username)}:{password}".encode()).decode()
    user_as_token = "" if password else unquote(parts.username or "")
    secrets = (
        key or "",
        password,
        user_as_token,
        basic or "",
        *(value for _, value in parse_qsl(parts.query)),
    )
    return Server(clean, key, basic, parts.query and f"?{parts.query}", secrets)


def _listed_key(url: str) -> str | None:
    for entry in os.environ.get(KEYS_VARIABLE, "").replace(",", " ").split():
        origin, _, key = entry.partition("=")
        if urlsplit(origin.lower())[:2] == urlsplit(url.lower())[:2]:
            return key
    return None


def choose_server(servers: list[Server], stem: str, tried: list[Server], share: float) -> Server:
    """The same stem goes to the same server, for its prefix cache, unless that one has failed or is full."""
    if len(servers) == 1:
        return servers[0]
    checksum = zlib.crc32(stem.encode())

    def drawback(server: Server) -> tuple[bool, int, bool, int]:
        # Rendezvous hashing: when a server leaves, only its own stems move.
        affinity = hash((checksum, zlib.crc32((server.url + server.query).encode())))
        return server.is_resting, tried.count(server), server.in_flight >= share, affinity

    return min(servers, key=drawback)
