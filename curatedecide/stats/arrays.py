"""Array types and the few operations that the rest of the mathematics shares."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Flags = NDArray[np.bool_]
type Seed = int | np.random.Generator

# Scores closer than this are tied: sums that are equal on paper can differ in their last bits.
TIE = 1e-9
# The most numbers that one temporary array should hold.
CHUNK = 1 << 21
FEW_OPTIONS, FEW_NUMBERS, MANY_NUMBERS, FEW_ROWS = 12, 256, 4_096, 4


def _over_options(operation: np.ufunc, values: NDArray[Any], kind: type) -> NDArray[Any]:
    """Reduce the last axis, which is kept with length 1. numpy is slow at many short rows, so those go by column."""
    if values.shape[-1] > FEW_OPTIONS or values.size < FEW_NUMBERS:
        result: NDArray[Any] = operation.reduce(values, -1, kind, keepdims=True)
        return result
    result = values[..., :1].astype(kind)
    for column in range(1, values.shape[-1]):
        operation(result, values[..., column : column + 1], out=result)
    return result


def _is_one_row(values: NDArray[Any]) -> bool:
    """As in a live decision, which is bound by the number of calls into numpy, and by a reduction's most of all."""
    return values.ndim == 2 and len(values) == 1


def highest(values: Floats) -> Floats:
    if _is_one_row(values):
        return values[:, values.argmax(), None].copy()
    return _over_options(np.maximum, values, np.float64)


def total(values: Floats) -> Floats:
    return _over_options(np.add, values, np.float64)


def count_true(flags: Flags) -> Integers:
    """Over the last axis, which is dropped."""
    if _is_one_row(flags):
        return np.array([np.count_nonzero(flags)])
    if FEW_OPTIONS < flags.shape[-1] < 1 << 16:
        # Widening each flag to 64 bits would take most of the time.
        counts: Integers = flags.view(np.uint8).sum(-1, np.uint16).astype(np.int64)
        return counts
    return _over_options(np.add, flags, np.int64)[..., 0]


def exp(values: Floats) -> Floats:
    """As `np.exp`, but quick where a shortlist has left most of many options at -inf."""
    if values.shape[-1] > FEW_OPTIONS and values.size >= MANY_NUMBERS:
        is_live = values != -np.inf
        if np.count_nonzero(is_live) < values.size / 4:
            return np.exp(values, out=np.zeros(values.shape), where=is_live)
    return np.exp(values)


def log_sum_exp(values: Floats) -> Floats:
    """Over the last axis, which is kept with length 1. Each row needs a finite value."""
    if values.size < FEW_NUMBERS:
        return _over_options(np.logaddexp, values, np.float64)
    top = highest(values)
    above_top: Floats = np.log(total(exp(values - top)))
    return top + above_top


def log_softmax(values: Floats) -> Floats:
    return values - log_sum_exp(values)


def softmax(values: Floats) -> Floats:
    weights = exp(values - highest(values))
    shares: Floats = weights / total(weights)
    return shares


def greedy_shares(values: Floats) -> Floats:
    """The chance that argmax picks each option, with tied ones sharing equally."""
    tied = values >= highest(values) - TIE
    shares: Floats = tied / count_true(tied)[..., None]
    return shares


def at(values: Floats, index: Integers) -> Floats:
    """`values[..., index]`, with one index for each row; the leading shapes broadcast."""
    if values.shape[:-1] == index.shape:
        return values.ravel().take(np.arange(0, values.size, values.shape[-1]).reshape(index.shape) + index)
    shape = np.broadcast_shapes(values.shape[:-1], index.shape)
    rows = np.broadcast_to(values, (*shape, values.shape[-1]))
    return np.take_along_axis(rows, np.broadcast_to(index, shape)[..., None], -1)[..., 0]


def row_products(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """`first @ second.T` over the last two axes. For a few rows, BLAS's threads would only keep every core busy."""
    if first.shape[-2] > FEW_ROWS:
        return np.asarray(first @ second.swapaxes(-1, -2))
    if first.shape[-1] >= MANY_NUMBERS:
        return np.asarray(np.einsum("...ik,...jk->...ij", first, second))
    # In separate statements, since mypy takes minutes to resolve these overloads when they are nested.
    rows, columns = first[..., None, :], second[..., None, :, :]
    products: NDArray[Any] = np.vecdot(rows, columns)
    return products


def known_mean(values: Floats) -> float | None:
    """None if any value is unknown."""
    mean = float(values.mean())
    return None if np.isnan(mean) else mean


def chunks(count: int, numbers_each: int) -> Iterator[slice]:
    """Slices of `count` items that keep temporary arrays near `CHUNK`."""
    step = max(1, CHUNK // max(1, numbers_each))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
