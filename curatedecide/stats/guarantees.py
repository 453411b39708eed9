"""What a sample can promise about new questions."""

from bisect import bisect_right
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from curatedecide.stats.arrays import Floats

# The chance that a sample is so unlucky that a promise made from it fails.
RISK = 0.05


def highest_rate(misses: ArrayLike, count: ArrayLike, risk: float = RISK) -> Floats:
    """Clopper and Pearson's upper bound on the true rate, after so many misses in so many tries."""
    from scipy.special import betaincinv

    errors: Floats = np.asarray(misses, np.float64)
    hits: Floats = np.asarray(count, np.float64) - errors
    bounds: Floats = betaincinv(errors + 1, hits.clip(1e-9), 1 - risk)
    return np.where(hits > 0, bounds, 1.0)


@lru_cache(maxsize=64)
def most_misses(count: int, rate: float) -> int:
    """The most misses among `count` questions which still show that the true rate is under `rate`. -1 if none do."""
    return bisect_right(range(count + 1), rate, key=lambda misses: float(highest_rate(misses, count))) - 1
