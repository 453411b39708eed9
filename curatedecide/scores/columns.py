"""Arrow columns of a score table as arrays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from curatedecide.stats.arrays import Floats, Integers

USAGE_COLUMNS = ("input_tokens", "output_tokens", "cost")
COST = USAGE_COLUMNS.index("cost")


def padded(lists: pa.ChunkedArray, filler: float) -> Floats:
    lengths = pc.list_value_length(lists).to_numpy()
    values = np.full((len(lengths), lengths.max()), filler, np.float64)
    values[np.arange(values.shape[1]) < lengths[:, None]] = pc.list_flatten(lists).to_numpy()
    return values


def numbered(column: pa.ChunkedArray) -> tuple[list[str], Integers]:
    """The distinct values in order of appearance, and each row's number among them."""
    distinct = pc.unique(column)
    return distinct.to_pylist(), pc.index_in(column, distinct).to_numpy().astype(np.int64)


def usage_of(rows: pa.Table) -> Floats:
    return np.stack([rows[name].cast(pa.float64()).to_numpy() for name in USAGE_COLUMNS], 1)
