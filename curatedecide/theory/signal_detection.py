"""Paper 2's signal-detection model of two agents' answers and confidence (Eqs. 1 to 5)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from curatedecide.errors import InputError
from curatedecide.stats.arrays import Floats, Seed
from curatedecide.theory import published
from curatedecide.theory.estimates import Record

type Noise = Callable[[np.random.Generator, int], Floats]


class Observer(NamedTuple):
    """The signal is d higher for a right answer than a wrong one; confidence is Φ(signal − threshold)."""

    accuracy: float
    sensitivity: float
    threshold: float = 0.5


def gaussian_noise(generator: np.random.Generator, count: int) -> Floats:
    return generator.standard_normal(count)


def simulate_pair(
    first: Observer, second: Observer, rho: float, count: int, *, seed: Seed, noise: Noise = gaussian_noise
) -> tuple[Record, Record]:
    """`count` questions with error correlation ρ. `noise` should have mean 0 and variance 1."""
    if not (0 <= first.accuracy <= 1 and 0 <= second.accuracy <= 1):
        raise InputError("accuracies must be from 0 to 1")
    e1, e2 = 1 - first.accuracy, 1 - second.accuracy
    p00 = published.both_wrong(first.accuracy, second.accuracy, rho)
    cells = np.array([p00, e1 - p00, e2 - p00, 1 - e1 - e2 + p00])
    if not cells.min() > -1e-12:
        raise InputError(f"no agents of accuracy {first.accuracy} and {second.accuracy} have error correlation {rho}")
    generator = np.random.default_rng(seed)
    cell = generator.choice(4, count, p=cells.clip(0))

    def record(observer: Observer, correct: Floats) -> Record:
        return Record(correct, ndtr(observer.sensitivity * correct + noise(generator, count) - observer.threshold))

    return record(first, (cell >= 2).astype(np.float64)), record(second, (cell % 2).astype(np.float64))
