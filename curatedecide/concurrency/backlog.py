"""The calls that wait for one in-process member: their order, their batches, and which cannot finish in time."""

import math
import threading
import time
from bisect import insort
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from operator import attrgetter
from typing import Any

from curatedecide.concurrency.processes import ProcessLocal
from curatedecide.errors import DeadlineError, OverloadedError

DEADLINE: ContextVar[float | None] = ContextVar("deadline", default=None)
"""When the calls that this task makes must be answered, by `time.monotonic`."""

# What a call costs beside its text, in characters.
CALL_SIZE = 200
# A call is much longer than another from this many doublings of size.
MUCH_LONGER = 3
# A batch may take this share of the time that its first call was given, since a call waits for one and is in the next.
BATCH_SHARE, LONGEST_BATCH_SECONDS = 0.4, 5.0
# A batch is planned to take no more than this share of the time that is left, as paces vary.
SAFE_SHARE = 0.85
REVIEW_SECONDS = 0.05
PACE_HOLDS_SECONDS = 120.0


def scale_of(characters: int) -> int:
    return (characters + CALL_SIZE).bit_length()


class Call[Job]:
    def __init__(self, job: Job, characters: int) -> None:
        self.job, self.size, self.scale = job, characters + CALL_SIZE, scale_of(characters)
        self.added, self.deadline = time.monotonic(), DEADLINE.get() or math.inf
        self.batch_seconds = math.inf
        if self.deadline < math.inf:
            self.batch_seconds = min(BATCH_SHARE * (self.deadline - self.added), LONGEST_BATCH_SECONDS)
        self.future: Future[Any] = Future()

    def settle(self, outcome: object) -> None:
        if self.future.done() or not self.future.set_running_or_notify_cancel():
            return
        if isinstance(outcome, Exception):
            self.future.set_exception(outcome)
        else:
            self.future.set_result(outcome)


def overloaded(model: str, needed: float, left: float) -> OverloadedError:
    problem = f"would need about {needed:.2g} s, with {max(left, 0):.2g} s left before the decision's deadline"
    return OverloadedError(model, f"{problem}; make fewer decisions at once, shorten the text or raise timeout=")


class Backlog[Job](ProcessLocal):
    """Calls are served by deadline. Any thread may use it.

    A call is refused only on a pace that was measured under load, since a model is slower for each call when idle.
    Paces are seconds for a character, and are kept for each scale of size.
    """

    def __init__(self, model: str, *, largest_batch: int = 1, workers: int = 1) -> None:
        self.model, self._largest_batch, self._workers = model, largest_batch, workers
        super().__init__()

    def _reset(self) -> None:
        self._waiting: list[Call[Job]] = []
        self._lock = threading.RLock()
        # Of the calls that have a deadline and are waiting or running, by scale.
        self._counts, self._sizes = Counter[int](), Counter[int]()
        self._latest_pace: dict[int, float] = {}
        self._loaded_pace: dict[int, float] = {}
        self._loaded_at = self._reviewed_at = -math.inf

    def __len__(self) -> int:
        return len(self._waiting)

    def seconds_until_served(self, scale: int, more_calls: int = 1) -> float:
        """For the last of `more_calls` like those that are here. Much longer calls give way, and do not count."""
        with self._lock:
            if time.monotonic() - self._loaded_at > PACE_HOLDS_SECONDS:
                self._loaded_pace.clear()
            ahead = [other for other in self._counts if other < scale + MUCH_LONGER]
            seconds = sum(self._sizes[other] * self._loaded_pace.get(other, 0.0) for other in ahead)
            return seconds and seconds * (1 + more_calls / sum(self._counts[other] for other in ahead)) / self._workers

    def add(self, job: Job, characters: int = 0) -> Call[Job]:
        call = Call(job, characters)
        with self._lock:
            if call.deadline < math.inf:
                needed, left = self.seconds_until_served(call.scale), call.deadline - time.monotonic()
                # Calls with later deadlines are not in its way, so only the last in line is judged here.
                if needed > left and self._waiting and self._waiting[-1].deadline <= call.deadline:
                    raise overloaded(self.model, needed, left)
                self._count(call, 1)
                call.future.add_done_callback(lambda _: self._count(call, -1))
            insort(self._waiting, call, key=attrgetter("deadline"))
        return call

    def _count(self, call: Call[Job], change: int) -> None:
        with self._lock:
            self._counts[call.scale] += change
            self._sizes[call.scale] += change * call.size
            if not self._counts[call.scale]:
                del self._counts[call.scale], self._sizes[call.scale]

    def take(self, wanted: Callable[[Call[Job]], bool] = lambda _: True) -> list[Call[Job]]:
        """The most urgent calls of about one size that can be served together in time. Empty if none is wanted."""
        with self._lock:
            now = time.monotonic()
            if now - self._reviewed_at > REVIEW_SECONDS:
                self._refuse_the_hopeless(now)
            batch: list[Call[Job]] = []
            passed, looked_at, room = [], 0, math.inf
            for call in self._waiting:
                first, seconds = batch[0] if batch else call, call.size * self._latest_pace.get(call.scale, math.inf)
                if call.future.done() or call.deadline <= now:
                    call.settle(
                        DeadlineError(self.model, "was still busy at the deadline; make fewer decisions at once")
                    )
                elif not wanted(call) or (first.deadline < math.inf and abs(call.scale - first.scale) >= MUCH_LONGER):
                    passed.append(call)
                elif first.deadline == math.inf:
                    batch.append(call)
                elif not batch or (seconds <= room and call.deadline < math.inf):
                    room = min(room, first.batch_seconds, SAFE_SHARE * (first.deadline - now)) - seconds
                    batch.append(call)
                else:
                    break
                looked_at += 1
                if len(batch) == self._largest_batch:
                    break
            self._waiting[:looked_at] = passed
            return batch

    def _refuse_the_hopeless(self, now: float) -> None:
        self._reviewed_at, ahead, kept = now, dict[int, float](), []
        for call in self._waiting:
            if call.future.done():
                continue
            own = call.size * self._loaded_pace.get(call.scale, 0.0)
            wait = sum(seconds for scale, seconds in ahead.items() if scale < call.scale + MUCH_LONGER)
            # A lone call is always tried, so that a pace which is out of date gets measured again.
            if len(self._waiting) > 1 and (needed := own + wait / self._workers) > call.deadline - now:
                call.settle(overloaded(self.model, needed, call.deadline - now))
            else:
                ahead[call.scale] = ahead.get(call.scale, 0.0) + own
                kept.append(call)
        self._waiting = kept

    def measured(self, batch: Sequence[Call[Job]], seconds: float) -> None:
        """Learn from a batch that ran to its end."""
        pace = seconds / sum(call.size for call in batch)
        is_full = len(batch) == self._largest_batch or seconds > batch[0].batch_seconds / 2
        with self._lock:
            if is_loaded := is_full and bool(self._waiting):
                self._loaded_at = time.monotonic()
            for scale in {call.scale for call in batch}:
                self._latest_pace[scale], known = pace, self._loaded_pace.get(scale)
                if is_loaded or (known and pace < known):
                    self._loaded_pace[scale] = pace if known is None else (known + pace) / 2
