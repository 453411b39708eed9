"""What the studies and benchmarks share: arguments, timing and Markdown tables."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from curatedecide import Request, Scorer, Scores, ScoreTable
from curatedecide.stats.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def arguments(description: str | None, **paths: str) -> argparse.ArgumentParser:
    """A parser with one positional path for each keyword."""
    parser = argparse.ArgumentParser(description=description)
    for name, meaning in paths.items():
        parser.add_argument(name, type=Path, help=meaning)
    return parser


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median wall time."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def command(*arguments: object) -> str:
    """Wall time and peak memory, start-up included."""
    usage = []

    def run() -> None:
        process = subprocess.Popen(
            [sys.executable, "-m", "curatedecide", *map(str, arguments)], stdout=subprocess.DEVNULL
        )
        _, process.returncode, used = os.wait4(process.pid, 0)
        assert process.returncode == 0
        usage.append(used)

    return f"{seconds(run):.1f} s, {usage[0].ru_maxrss >> 10:,} MB"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


def splits(table: ScoreTable, labels: int, draws: int) -> Iterator[tuple[ScoreTable, ScoreTable]]:
    for draw in range(draws):
        order = np.random.default_rng(draw).permutation(len(table))
        yield table.take(order[:labels]), table.take(order[labels:])


def best_single(seen: ScoreTable, unseen: ScoreTable) -> float:
    """Chosen on the labelled questions, as a user would have to."""
    return float(unseen.correct[seen.correct.mean(1).argmax()].mean())


def mean_points(gains: Floats) -> str:
    return f"{100 * gains.mean():.2f} ± {100 * gains.std(ddof=1) / np.sqrt(len(gains)):.2f}"


class Instant(Scorer):
    name = "instant"

    async def score(self, request: Request) -> Scores:
        return Scores([-place / 7 for place in range(len(request.options))])

    async def fingerprint(self) -> str:
        return self.name
