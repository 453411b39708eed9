"""Means and intervals from questions that may have been drawn unevenly, and may repeat each other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from curatedecide.stats.arrays import Flags, Floats, Integers
from curatedecide.stats.intervals import Estimate, paired_difference, proportion


@dataclass(frozen=True)
class Sample:
    """Each row stands for `weights` questions. Rows with the same number in `groups` are one piece of evidence."""

    weights: Floats
    groups: Integers

    def take(self, rows: Integers | Flags) -> Sample:
        return Sample(self.weights[rows], np.unique(self.groups[rows], return_inverse=True)[1])

    @cached_property
    def group_weights(self) -> Floats:
        return np.bincount(self.groups, self.weights).astype(np.float64)

    @cached_property
    def firsts(self) -> Flags:
        """One row of each group."""
        flags = np.zeros(len(self.groups), bool)
        flags[np.unique(self.groups, return_index=True)[1]] = True
        return flags

    @property
    def size(self) -> float:
        return effective_size(self.group_weights)

    def mean(self, values: Floats | Flags) -> float:
        return float(self.weights @ values / self.weights.sum())

    def known_mean(self, values: Floats) -> float | None:
        """None if any value is unknown."""
        return None if np.isnan(mean := self.mean(values)) else mean

    def accuracy(self, correct: Floats) -> Estimate:
        return proportion(self.mean(correct), self.size)

    def difference(self, differences: Floats) -> Estimate:
        means = np.bincount(self.groups, self.weights * differences) / self.group_weights
        return paired_difference(means, self.group_weights)


def effective_size(weights: Floats) -> float:
    """Kish's: the number of evenly drawn questions that would tell as much."""
    return float(weights.sum() ** 2 / (weights @ weights))
