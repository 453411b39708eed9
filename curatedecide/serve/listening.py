"""Listening, and stopping with no accepted request lost."""

import asyncio
import ipaddress
import signal
import socket
from collections.abc import Callable, Sequence

import uvicorn

from curatedecide.errors import ConfigError, RunError
from curatedecide.members.person import HUMAN
from curatedecide.serve.app import build_app
from curatedecide.serve.desk import Desk
from curatedecide.serve.guard import LOOPBACK_NAMES, Access

KEY_VARIABLE = "CURATEDECIDE_SERVE_KEY"
# Longer than a load balancer's usual 60 s, so that it never reuses a connection that is being closed.
KEEP_ALIVE_SECONDS = 75


def serve(desk: Desk, host: str, port: int, key: str, hosts: Sequence[str], on_ready: Callable[[str], object]) -> None:
    """Until SIGTERM or Ctrl-C. `on_ready` is told the URL."""
    if HUMAN in desk.team.members:
        raise ConfigError("a person cannot answer over HTTP; run this team in a LangGraph node")
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{KEY_VARIABLE} has characters that cannot go in a header")
    with _bound(host, port) as listener:
        address, port = listener.getsockname()[:2]
        is_loopback = ipaddress.ip_address(address).is_loopback
        if not (is_loopback or key):
            raise ConfigError(f"other machines could reach {host}, so the server needs a key; set {KEY_VARIABLE}")
        names = {*LOOPBACK_NAMES, address, *(name.lower() for name in hosts)} if is_loopback or hosts else ()
        config = uvicorn.Config(
            build_app(desk, Access(key, names)),
            log_level="warning",
            access_log=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )

        async def run() -> None:
            async with desk.team:
                listener.listen(config.backlog)
                # uvicorn finishes what it has accepted, and then raises the signal again.
                signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
                on_ready(f"http://{f'[{address}]' if ':' in address else address}:{port}")
                await server.serve([listener])

        server = uvicorn.Server(config)
        with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
            runner.run(run())


def _bound(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise RunError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return listener
