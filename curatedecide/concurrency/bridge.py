"""The one place where sync calls meet the async implementation."""

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

from curatedecide.concurrency.processes import ProcessLock

_THREAD_NAME = "curatedecide sync bridge"
_SHUTDOWN_SECONDS = 5
_starting = ProcessLock()


@cache
def _background_loop() -> asyncio.AbstractEventLoop:
    loop, owner = asyncio.new_event_loop(), os.getpid()
    threading.Thread(target=loop.run_forever, name=_THREAD_NAME, daemon=True).start()

    @atexit.register
    def close_connections() -> None:
        if os.getpid() == owner:
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result(_SHUTDOWN_SECONDS)

    return loop


if hasattr(os, "register_at_fork"):
    # A forked worker inherits the loop but not the thread that runs it.
    os.register_at_fork(after_in_child=_background_loop.cache_clear)


def run_sync[Result](coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Wait for a coroutine from any thread, even under a running loop. Ctrl-C cancels it."""
    if threading.current_thread().name == _THREAD_NAME:
        # An async member has made a sync call, and the loop cannot wait for itself.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(contextvars.copy_context().run, asyncio.run, coroutine).result()
    with _starting:
        loop = _background_loop()
    ended = threading.Event()

    async def run() -> Result:
        try:
            return await coroutine
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(run(), loop)
    try:
        return future.result()
    finally:
        if future.cancel():
            # Its clean-up must end before the interpreter's begins.
            ended.wait(_SHUTDOWN_SECONDS)
