"""A concurrency and rate limit that holds across threads and event loops, as asyncio's own does not."""

import asyncio
import threading
import time
from collections import OrderedDict
from contextlib import suppress


class Limiter:
    def __init__(self, concurrency: int, rate: float | None) -> None:
        self._free, self._interval = concurrency, 1 / rate if rate else 0.0
        self._next_start = 0.0
        self._waiters: OrderedDict[asyncio.Future[None], None] = OrderedDict()
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        waiter = None
        with self._lock:
            if self._free:
                self._free -= 1
            else:
                self._waiters[waiter := asyncio.get_running_loop().create_future()] = None
        try:
            if waiter:
                await waiter
            while delay := self._claim_start():  # noqa: ASYNC110
                await asyncio.sleep(delay)
        except BaseException:
            with self._lock:
                never_admitted = waiter is not None and self._waiters.pop(waiter, True) is None
            if not never_admitted:
                self._release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _claim_start(self) -> float:
        """0 if a call may start now, or else how long to wait. A call that is cancelled has booked nothing."""
        if not self._interval:
            return 0.0
        with self._lock:
            now = time.monotonic()
            if now < self._next_start:
                return self._next_start - now
            # Timers fire a little late. Crediting up to 10 ms of that keeps a high rate reachable.
            late = now - self._next_start
            self._next_start = (self._next_start if late < 0.01 else now) + self._interval
            return 0.0

    def _release(self) -> None:
        with self._lock:
            while self._waiters:
                waiter, _ = self._waiters.popitem(last=False)
                with suppress(RuntimeError):  # Its loop has closed.
                    waiter.get_loop().call_soon_threadsafe(_admit, waiter)
                    return
            self._free += 1


def _admit(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
