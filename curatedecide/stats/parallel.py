"""Independent pieces of array work, side by side. numpy lets go of the interpreter while it works on long rows."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from curatedecide.stats.arrays import FEW_OPTIONS, Floats

# Each thread has its own temporary arrays.
MOST_THREADS = 4
# With fewer scores, or with short rows, the threads only wait for each other.
FEWEST_SCORES = 500_000


def usable_cores() -> int:
    """OMP_NUM_THREADS is how a deployment limits torch and NumPy, so it limits our threads too."""
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(limit):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_over[Item, Result](scores: Floats, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, for work on these (..., options) scores. No item's work may change what another's reads."""
    cores = usable_cores()
    if scores.shape[-1] <= FEW_OPTIONS or scores.size < FEWEST_SCORES or cores == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(min(cores, MOST_THREADS)) as threads:
        yield from threads.map(work, items)
