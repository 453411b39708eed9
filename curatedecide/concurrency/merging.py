"""Merging identical calls that are in flight."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable

from curatedecide.concurrency.processes import ProcessLocal
from curatedecide.errors import DeadlineError


class Merger[Result](ProcessLocal):
    """The first caller makes the call and the others wait for it. If it is cancelled, one of them takes over.

    One also takes over after a `DeadlineError`, since each caller has its own deadline, and after any error if
    `shares_errors` is false.
    """

    def __init__(self, *, shares_errors: bool = True) -> None:
        self._shares_errors = shares_errors
        super().__init__()

    def _reset(self) -> None:
        self._waiting: dict[Hashable, list[asyncio.Future[tuple[Result] | Exception | None]]] = {}

    async def run(self, key: Hashable, call: Callable[[], Awaitable[Result]]) -> tuple[Result, bool]:
        """The result, and whether another caller's call gave it."""
        loop = asyncio.get_running_loop()
        key = (loop, key)
        followers: list[asyncio.Future[tuple[Result] | Exception | None]] = []
        while (queue := self._waiting.setdefault(key, followers)) is not followers:
            queue.append(future := loop.create_future())
            if isinstance(shared := await future, Exception):
                raise shared
            if shared:
                return shared[0], True
        outcome: tuple[Result] | Exception | None = None
        try:
            outcome = (await call(),)
            return outcome[0], False
        except Exception as error:
            outcome = error if self._shares_errors and not isinstance(error, DeadlineError) else None
            raise
        finally:
            del self._waiting[key]
            for follower in followers:
                if not follower.done():
                    follower.set_result(outcome)
            del outcome  # An error would otherwise keep this frame alive through its own traceback.
