import json
import os
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import uvicorn

from curatedecide.serve.app import build_app
from curatedecide.serve.desk import Desk
from curatedecide.serve.guard import Access


@contextmanager
def command(team_file, *flags, key="", python=sys.executable, cwd=None):
    """`curatedecide serve` as a user runs it."""
    words = [python, "-m", "curatedecide", "serve", team_file, "--port", 0, "--json", *flags]
    environment = os.environ | {"CURATEDECIDE_SERVE_KEY": key}
    with subprocess.Popen(
        list(map(str, words)), stdout=subprocess.PIPE, text=True, env=environment, cwd=cwd
    ) as process:
        try:
            yield json.loads(process.stdout.readline())["url"], process
        finally:
            process.kill()


@contextmanager
def in_a_thread(team, key="", **desk):
    """For members that are objects."""
    ready = threading.Event()

    class Server(uvicorn.Server):
        async def startup(self, sockets=None):
            await super().startup(sockets)
            ready.set()

    app = build_app(Desk(team, "mine", **desk), Access(key))
    server = Server(uvicorn.Config(app, port=0, log_config=None, ws="none", loop="asyncio"))
    (thread := threading.Thread(target=server.run)).start()
    try:
        assert ready.wait(30)
        with httpx.Client(base_url=f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}") as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture
def served():
    with ExitStack() as stack:
        yield lambda team, **settings: stack.enter_context(in_a_thread(team, **settings))
