"""Running many calls at once: a few that stand or fall together, or a stream of any length."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Coroutine, Iterable, Sequence
from typing import Any

from curatedecide.errors import ConfigError, CurateDecideError


async def all_or_none[Result](calls: Sequence[Coroutine[Any, Any, Result]]) -> list[Result]:
    """Run the calls together. The first failure cancels the rest and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(call) for call in calls]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]


async def as_finished[Item, Result](
    call: Callable[[Item], Awaitable[Result]], items: Iterable[Item] | AsyncIterable[Item], concurrency: int
) -> AsyncGenerator[tuple[int, Result | CurateDecideError]]:
    """Yield each item's index with its result or typed error. At most `concurrency` are taken and not yet yielded."""
    if concurrency < 1:
        raise ConfigError(f"concurrency must be 1 or more; got {concurrency}")
    room = asyncio.Semaphore(concurrency)
    finished: asyncio.Queue[asyncio.Task[tuple[int, Result | CurateDecideError] | None]] = asyncio.Queue()
    running: set[asyncio.Task[tuple[int, Result | CurateDecideError] | None]] = set()

    async def run(index: int, item: Item) -> tuple[int, Result | CurateDecideError]:
        try:
            return index, await call(item)
        except CurateDecideError as error:
            return index, error

    async def feed() -> None:
        index = 0
        await room.acquire()
        async for item in items if isinstance(items, AsyncIterable) else _each(items):
            running.add(task := asyncio.create_task(run(index, item)))
            task.add_done_callback(finished.put_nowait)
            index += 1
            await room.acquire()

    running.add(feeder := asyncio.create_task(feed()))
    feeder.add_done_callback(finished.put_nowait)
    try:
        while running:
            running.remove(task := await finished.get())
            if task is not feeder and (outcome := task.result()):
                yield outcome
                room.release()
        # If the source broke, every result that was already under way has been handed over first.
        feeder.result()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


async def _each[Item](items: Iterable[Item]) -> AsyncGenerator[Item]:
    for item in items:
        yield item
