"""A shortlist before its ties are broken."""

from typing import NamedTuple

import numpy as np

from curatedecide.stats.arrays import TIE, Flags, Floats, Integers, count_true


class Cut(NamedTuple):
    """The options that are in for certain, those tied for the remaining places, and how many places remain."""

    sure: Flags
    tied: Flags
    places: Integers

    @classmethod
    def keeping(cls, kept: Flags) -> Cut:
        """A cut with no ties."""
        return cls(kept, np.zeros_like(kept), np.zeros(len(kept), np.int64))

    def broken_by(self, priority: Floats) -> Flags:
        ranks = np.argsort(np.argsort(np.where(self.tied, -priority, np.inf)))
        kept: Flags = self.sure | (self.tied & (ranks < self.places[:, None]))
        return kept


def top(ranking: Floats, alive: Flags, size: int) -> Cut:
    """The best `size` live options. `ranking` is -inf for the others."""
    ordered = ranking.copy()
    ordered.partition(-size)
    last = ordered[:, -size, None]
    sure = ranking > last + TIE
    return Cut(sure, (alive & (ranking >= last - TIE)) ^ sure, size - count_true(sure))
