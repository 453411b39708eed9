"""95% intervals, and the value of a quantity that has none."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from curatedecide.stats.arrays import Floats

Z95 = 1.959963984540054


@dataclass(frozen=True)
class Undefined:
    """Stands in for a figure that has no value, and says why."""

    reason: str

    def __str__(self) -> str:
        return f"undefined: {self.reason}"


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def width(self) -> float:
        return self.high - self.low

    def moved_to(self, value: float) -> Estimate:
        """A share with an interval of the same shape."""
        value = min(max(value, 0.0), 1.0)
        return Estimate(value, max(self.low + value - self.value, 0.0), min(self.high + value - self.value, 1.0))

    def spanning(self, other: Estimate) -> Estimate:
        return Estimate(self.value, min(self.low, other.low), max(self.high, other.high))


type Value = float | Undefined


def around(value: float, standard_error: float) -> Estimate:
    return Estimate(float(value), float(value - Z95 * standard_error), float(value + Z95 * standard_error))


def proportion(value: float, count: float) -> Estimate:
    """Wilson's interval. For a mean of chances, and not of zeros and ones, it errs on the wide side."""
    value, pull = min(max(float(value), 0.0), 1.0), Z95**2 / count
    centre = (value + pull / 2) / (1 + pull)
    half = float(np.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull))
    return Estimate(value, min(max(centre - half, 0.0), value), max(min(centre + half, 1.0), value))


def accuracy(correct: Floats) -> Estimate:
    return proportion(correct.mean(), len(correct))


def paired_difference(differences: Floats, weights: Floats | None = None) -> Estimate:
    """The mean of per-question differences in accuracy, with Student's interval.

    The variance counts one more win and one more loss (Bonett and Price, 2012), or a few questions that
    all went one way would look certain.
    """
    count = len(differences)
    weights = np.ones(count) if weights is None else weights / weights.mean()
    mean = float(weights @ differences) / count
    padded, padded_weights = np.append(differences, [-1.0, 1.0]), np.append(weights, [1.0, 1.0])
    spread = padded_weights * (padded - mean * count / (count + 2))
    half = float(stdtrit(count + 1, 0.975) * np.sqrt(spread @ spread / (count + 1) / count))
    return Estimate(mean, max(mean - half, -1.0), min(mean + half, 1.0))
