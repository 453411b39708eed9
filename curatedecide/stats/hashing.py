"""Stable keys and random numbers for questions, which do not depend on which others are in the table."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from curatedecide.stats.arrays import Flags, Floats

type Keys = NDArray[np.uint64]


def text_keys(texts: Iterable[str]) -> Keys:
    digests = b"".join([hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, "<u8").astype(np.uint64)


def mixed(values: NDArray[np.integer]) -> Keys:
    """SplitMix64's finaliser: each bit of the result depends on all the bits given."""
    bits: Keys = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def _streams(keys: Keys, purpose: str) -> Keys:
    return mixed(keys ^ text_keys([purpose]))


def _uniform(counters: Keys) -> Floats:
    numbers: Floats = ((mixed(counters) >> np.uint64(12)) + 0.5) / 2.0**52
    return numbers


def _gumbel(numbers: Floats) -> Floats:
    noise: Floats = -np.log(-np.log(numbers))
    return noise


def uniform(keys: Keys, count: int, purpose: str) -> Floats:
    """(keys, count): numbers between 0 and 1."""
    return _uniform(np.add.outer(_streams(keys, purpose), np.arange(count, dtype=np.uint64)))


def gumbel(keys: Keys, count: int, purpose: str) -> Floats:
    """(keys, count): standard Gumbel noise."""
    return _gumbel(uniform(keys, count, purpose))


def gumbel_where(keys: Keys, wanted: Flags, purpose: str) -> Floats:
    """The same noise in the wanted places, and 0 elsewhere."""
    rows, places = np.divmod(np.flatnonzero(wanted), wanted.shape[1])
    noise = np.zeros(wanted.shape)
    noise[rows, places] = _gumbel(_uniform(_streams(keys, purpose)[rows] + places.astype(np.uint64)))
    return noise
