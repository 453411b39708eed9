"""Enumerating shortlists. Every list of subsets here is in colexicographic order."""

from functools import lru_cache
from itertools import combinations
from math import comb
from numbers import Integral

import numpy as np

from curatedecide.errors import InputError, LimitError
from curatedecide.stats.arrays import Floats, Integers

MAX_SUBSETS = 500_000


def check_size(m: int, k: int) -> None:
    if not isinstance(k, Integral) or not 1 <= k <= m:
        raise InputError(f"k must be a whole number from 1 to the number of options, {m}; got {k}")


@lru_cache(maxsize=32)
def subsets(m: int, k: int) -> Integers:
    """(C, k): every k of the m options, each in rising order."""
    if comb(m, k) > MAX_SUBSETS or comb(m, k) * k > 20 * MAX_SUBSETS:
        raise LimitError(
            f"there are too many shortlists of {k} from {m} options to list (the limit is {MAX_SUBSETS:,}); "
            "use two Plackett–Luce agents, which have no limit, or simulate with chain()"
        )
    falling = np.array(list(combinations(range(m - 1, -1, -1), k)), np.int64).reshape(comb(m, k), k)
    sets = np.ascontiguousarray(falling[::-1, ::-1])
    sets.flags.writeable = False
    return sets


def subset_index(sets: Integers, m: int) -> Integers:
    """The row in `subsets(m, k)` of each set, given in rising order along the last axis."""
    k = sets.shape[-1]
    counts = np.array([[min(comb(option, place + 1), 1 << 62) for option in range(m)] for place in range(k)], np.int64)
    index: Integers = counts.reshape(k, m)[np.arange(k), sets].sum(-1, dtype=np.int64)
    return index


def add_up(values: Floats, bins: Integers, count: int) -> Floats:
    """(..., count): the sum of the values in each bin. `bins` has the values' trailing shape."""
    lead = values.shape[: values.ndim - bins.ndim]
    rows = values.reshape(-1, bins.size)
    places = np.arange(len(rows))[:, None] * count + bins.ravel()
    return np.bincount(places.ravel(), rows.ravel(), len(rows) * count).reshape(*lead, count).astype(np.float64)
