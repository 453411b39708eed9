"""One thread for each in-process model, which batches the calls of every loop and thread."""

import asyncio
import math
import os
import threading
import time
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

from curatedecide.concurrency.backlog import MUCH_LONGER, Backlog, Call, overloaded
from curatedecide.concurrency.processes import ProcessLocal, ProcessLock
from curatedecide.errors import CurateDecideError, MemberError

type Engine[Job, Result] = Callable[[Sequence[Job]], Iterable[tuple[int, Result | Exception]]]
"""Runs jobs in any order, and yields each one's index and outcome as soon as it is known."""

LARGEST_BATCH = 256
MOST_MODELS_AT_ONCE = 1_024
# Callers that start together arrive microseconds apart. This is the quiet that ends such a burst.
GATHERING_SECONDS = 0.0005
# A call that takes less than this gains too little from company to wait for it.
QUICK_SECONDS = 0.025
MOST_INTERRUPTIONS_DEEP = 3
# How long a call's progress is watched before its end is foretold.
WATCHING_SECONDS = 0.3

_batchers: WeakValueDictionary[Hashable, Batcher[Any, Any]] = WeakValueDictionary()
_registry_lock = ProcessLock()
# transformers changes process-wide state while it loads a model.
_loading_lock = ProcessLock()
_abandoned_engines: list[object] = []


@cache
def _kept_threads() -> ThreadPoolExecutor:
    """Starting a thread is a tenth of a routing decision. None holds a model while it is idle."""
    return ThreadPoolExecutor(MOST_MODELS_AT_ONCE, "curatedecide model")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_kept_threads.cache_clear)


class Batcher[Job, Result](ProcessLocal):
    """Loads an engine on first use and feeds it from one thread, which it gives back when there is no work."""

    def __init__(self, model: str, load: Callable[[], Engine[Job, Result]]) -> None:
        self._load = load
        self._engine: Engine[Job, Result] | None = None
        self.backlog: Backlog[Job] = Backlog(model, largest_batch=LARGEST_BATCH)
        self._key: Hashable = None
        self._is_engine_busy = False
        super().__init__()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._working = self._is_quick = False
        if self._is_engine_busy:
            # The fork interrupted a batch, so the engine's caches and locks may be in any state, and it is loaded
            # again. It is never freed, since its destructor may wait for threads that the child does not have.
            _abandoned_engines.append(self._engine)
            self._engine, self._is_engine_busy = None, False

    def __reduce__(self) -> tuple[Any, ...]:
        return super().__reduce__() if self._key is None else (self.shared, (self._key, self.backlog.model, self._load))

    @classmethod
    def shared(cls, key: Hashable, model: str, load: Callable[[], Engine[Job, Result]]) -> Batcher[Job, Result]:
        """The one batcher for these weights. They are freed when its last user lets go of it."""
        with _registry_lock:
            batcher = _batchers.setdefault(key, cls(model, load))
            batcher._key = key
            return batcher

    async def prepare(self) -> None:
        if self._engine is None:
            await asyncio.to_thread(self._loaded)

    async def run(self, job: Job, characters: int = 0) -> Result:
        """`characters` is the length of the job's text, by which its time is judged."""
        with self._lock:
            call = self.backlog.add(job, characters)
            if not self._working:
                self._working = True
                self._start_work()
        result: Result = await asyncio.wrap_future(call.future)
        return result

    def _start_work(self) -> None:
        """Slow work gets a new thread. Each kept one would hold OpenMP threads of its own, which slows torch."""
        if self._is_quick:
            with suppress(RuntimeError):  # An executor takes no work once the main thread has ended.
                _kept_threads().submit(self._work)
                return
        # A daemon, as it would be under a sync call, aborts the process if it is still in torch at exit.
        threading.Thread(target=self._work, name=f"curatedecide {self.backlog.model}", daemon=False).start()

    def _loaded(self) -> Engine[Job, Result]:
        if self._engine is None:
            with _loading_lock:
                try:
                    self._engine = self._engine or self._load()
                except CurateDecideError:
                    raise
                except Exception as error:
                    raise MemberError(self.backlog.model, f"could not be loaded: {error}") from error
        return self._engine

    def _work(self) -> None:
        while batch := self._next_batch():
            started = time.monotonic()
            self._is_engine_busy = True
            _Pass(self, batch, 0).run()
            self._is_engine_busy = False
            self._is_quick = len(batch) == 1 and time.monotonic() - started < QUICK_SECONDS

    def _next_batch(self) -> list[Call[Job]]:
        seen = 0
        while seen < len(self.backlog) < LARGEST_BATCH and not self._is_quick:
            seen = len(self.backlog)
            time.sleep(GATHERING_SECONDS)
        with self._lock:
            batch = self.backlog.take()
            self._working = bool(batch)
        return batch


class _Pass:
    """One batch on its way through the engine."""

    def __init__(self, batcher: Batcher[Any, Any], batch: list[Call[Any]], depth: int) -> None:
        self.batcher, self.batch, self.depth = batcher, batch, depth
        self.paused = 0.0
        self.watched_from: tuple[float, float] | None = None

    def run(self) -> None:
        token, unanswered = _running.set(self), len(self.batch)
        try:
            engine, started = self.batcher._loaded(), time.monotonic()
            failures = 0
            for index, outcome in (outcomes := engine([call.job for call in self.batch])):
                unanswered, failures = unanswered - 1, failures + isinstance(outcome, Exception)
                if not unanswered and not failures:
                    self.batcher.backlog.measured(self.batch, time.monotonic() - started - self.paused)
                if not (unanswered or self.depth):
                    # The caller may fork as soon as it has the last result, so the engine must be idle by then.
                    if isinstance(outcomes, Generator):
                        outcomes.close()
                    self.batcher._is_engine_busy = False
                self.batch[index].settle(outcome)
                if self.is_over:
                    break
        except Exception as error:
            typed, model = isinstance(error, CurateDecideError), self.batcher.backlog.model
            failure = error if typed else MemberError(model, f"failed: {type(error).__name__}: {error}")
            for call in self.batch:
                call.settle(failure)
        finally:
            _running.reset(token)

    @property
    def is_over(self) -> bool:
        # Calls are mostly answered in order, so the last is the likeliest to be waiting.
        return all(call.future.done() for call in reversed(self.batch))

    def give_way(self, progress: float | None) -> None:
        backlog, first, now = self.batcher.backlog, self.batch[0], time.monotonic()
        if self.is_over:
            raise MemberError(backlog.model, "was no longer waited for")
        if progress is not None and len(self.batch) == 1:
            self._foretell(progress, now)
        if self.depth == MOST_INTERRUPTIONS_DEEP or not len(backlog):
            return

        def is_urgent(call: Call[Any]) -> bool:
            is_shorter = call.scale + MUCH_LONGER <= first.scale and call.deadline < math.inf
            # A batch with no deadline yields at once. One with a deadline is short, and is worth a little wait.
            patience = call.batch_seconds if first.deadline < math.inf else 0.0
            is_overdue = call.deadline < first.deadline and now - call.added > patience
            is_sooner = is_overdue and call.scale < first.scale + MUCH_LONGER
            # Those that come meanwhile wait for the next pause, so that this batch moves too.
            return (is_shorter or is_sooner) and call.added <= now

        while urgent := backlog.take(is_urgent):
            _Pass(self.batcher, urgent, self.depth + 1).run()
        self.paused += time.monotonic() - now

    def _foretell(self, progress: float, now: float) -> None:
        worked = now - self.paused
        if self.watched_from is None or progress < self.watched_from[1]:
            self.watched_from = worked, progress
        seconds, done = worked - self.watched_from[0], progress - self.watched_from[1]
        if seconds > WATCHING_SECONDS and done > 0:
            needed, left = seconds / done * (1 - progress), self.batch[0].deadline - now
            if needed > left:
                raise overloaded(self.batcher.backlog.model, needed, left)


_running: ContextVar[_Pass | None] = ContextVar("pass", default=None)


def give_way(progress: float | None = None) -> None:
    """For an engine to call between steps, where it is safe to run it again. More urgent calls are served there.

    It raises if nobody waits for the batch any more, or if `progress`, from 0 to 1, shows that it cannot end in time.
    """
    if running := _running.get():
        running.give_way(progress)
