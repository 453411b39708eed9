"""Progress on stderr: bars in a terminal, and an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from curatedecide.errors import printable

LOG_SECONDS, BAR_SECONDS = 15, 0.05


@contextmanager
def showing_progress() -> Iterator[Callable[[str, int, int], None]]:
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    tasks: list[TaskID] = []
    logged = drawn = 0.0

    with Progress(
        *columns,
        console=console,
        disable=not console.is_terminal,
        redirect_stdout=False,
        speed_estimate_period=300,
    ) as bars:

        def update(name: str, done: int, total: int) -> None:
            nonlocal logged, drawn
            if 0 < done < total and time.monotonic() - drawn < BAR_SECONDS:
                return
            name, drawn = printable(name), time.monotonic()
            if not done:
                tasks.append(bars.add_task(name, total=total))
            bars.update(tasks[-1], completed=done)
            if not console.is_terminal and (done in (0, total) or time.monotonic() - logged > LOG_SECONDS):
                left, logged = bars.tasks[-1].time_remaining, time.monotonic()
                print(
                    f"{name}: {done:,}/{total:,}" + (f", {timedelta(seconds=round(left))} left" if left else ""),
                    file=sys.stderr,
                )

        yield update
