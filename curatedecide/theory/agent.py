"""An agent is a distribution over rankings of m options (paper 1, section 3)."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from curatedecide.errors import InputError
from curatedecide.stats.arrays import Floats, Integers, Seed


class Agent(ABC):
    """`shape` is that of the questions which the agent answers at once: () for one."""

    m: int
    shape: tuple[int, ...]

    @abstractmethod
    def shortlist_probabilities(self, k: int) -> Floats:
        """(..., C): the chance that each row of `subsets(m, k)` is the agent's first k."""

    @abstractmethod
    def narrowing_probabilities(self, shortlists: Integers, k: int) -> Floats:
        """(..., C, D): for C shortlists of one size, the chance of keeping each of `subsets(size, k)`."""

    @abstractmethod
    def sample(self, draws: int, seed: Seed) -> Integers:
        """(draws, ..., m): rankings, best first."""

    @abstractmethod
    def preference(self) -> Integers:
        """(..., m): the agent's most likely ranking."""

    @abstractmethod
    def relabelled(self, new_names: Integers) -> Self:
        """The agent that treats option `new_names[i]` as this one treats option i."""

    @abstractmethod
    def questions(self, shape: tuple[int, ...], rows: slice) -> Self:
        """Some rows of the agent, once its questions are broadcast to `shape` and flattened."""

    def pick_probabilities(self, shortlists: ArrayLike | None = None) -> Floats:
        """(..., m): the chance of each pick alone; or (..., C, k), within each of C shortlists."""
        if shortlists is None:
            return self.shortlist_probabilities(1)
        sets = np.asarray(shortlists, np.int64)
        if not sets.size or sets.min() < 0 or sets.max() >= self.m or (np.diff(np.sort(sets)) == 0).any():
            raise InputError(f"a shortlist must hold different options, numbered 0 to {self.m - 1}")
        return self.narrowing_probabilities(np.atleast_2d(sets), 1).reshape(*self.shape, *sets.shape)


def checked_rankings(rankings: ArrayLike) -> Integers:
    array = np.asarray(rankings)
    if not array.ndim or not array.size or (np.sort(array) != np.arange(array.shape[-1])).any():
        raise InputError("a ranking must list each option index from 0 once, best first")
    return array.astype(np.int64)


def flattened_rows(values: np.ndarray, shape: tuple[int, ...], rows: slice) -> np.ndarray:
    """Take the rows without first copying the whole broadcast."""
    whole = np.broadcast_to(values, (*(shape or (1,)), values.shape[-1]))
    taken: np.ndarray = whole[np.unravel_index(np.arange(rows.start, rows.stop), shape or (1,))]
    return taken
