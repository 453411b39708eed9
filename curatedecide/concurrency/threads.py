"""Threads of its own for each sync function, so that one which hangs holds up no other."""

import asyncio
import contextvars
import os
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from curatedecide.concurrency.backlog import Backlog, Call
from curatedecide.concurrency.processes import ProcessLocal
from curatedecide.errors import OverloadedError

# As many as asyncio.to_thread would give it.
WORKERS = min(32, (os.cpu_count() or 1) + 4)
MOST_HUNG_THREADS = 256


class FunctionThreads(ProcessLocal):
    """A thread cannot be stopped, so one whose caller gives up is left behind and another takes its place."""

    def __init__(self, name: str) -> None:
        self.backlog: Backlog[Callable[[], Any]] = Backlog(name, workers=WORKERS)
        super().__init__()

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._waited_for = self._alive = 0

    async def run(self, function: Callable[[], Any]) -> Any:
        if self._alive - self._waited_for >= MOST_HUNG_THREADS:
            raise OverloadedError(self.backlog.model, f"{MOST_HUNG_THREADS} earlier calls to it have never returned")
        call = self.backlog.add(partial(contextvars.copy_context().run, function))
        self._start_more()
        (result,) = await asyncio.wrap_future(call.future)
        return result

    def _start_more(self) -> None:
        with self._lock:
            while self._waited_for < WORKERS and (batch := self.backlog.take()):
                self._waited_for, self._alive = self._waited_for + 1, self._alive + 1
                # As a daemon, one that hangs does not keep the program from ending.
                threading.Thread(target=self._work, args=batch, name=self.backlog.model, daemon=True).start()

    def _work(self, call: Call[Callable[[], Any]]) -> None:
        call.future.add_done_callback(self._make_room)
        started = time.monotonic()
        outcome: object
        try:
            outcome = (call.job(),)
        except (StopIteration, SystemExit) as error:
            outcome = RuntimeError(type(error).__name__)  # A future cannot carry these.
        except Exception as error:
            outcome = error
        finally:
            with self._lock:
                self._alive -= 1
        if not call.future.done():
            self.backlog.measured([call], time.monotonic() - started)
        call.settle(outcome)

    def _make_room(self, _: object) -> None:
        with self._lock:
            self._waited_for -= 1
        self._start_more()
