"""Embedding a text of any length: cut it up, and add the pieces' vectors by their size."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from curatedecide.members.text_vectors import Vectors, unit


def in_pieces(texts: Sequence[str], longest: int) -> tuple[list[int], list[str]]:
    """The number of the text that each piece is from, and the pieces, which have at most `longest` characters."""
    starts = [(owner, start) for owner, text in enumerate(texts) for start in range(0, len(text) or 1, longest)]
    return [owner for owner, _ in starts], [texts[owner][start : start + longest] for owner, start in starts]


def whole_vectors(vectors: ArrayLike, owners: Sequence[int], sizes: Sequence[int]) -> Vectors:
    """A unit vector for each text, from those of its pieces."""
    pieces = unit(np.asarray(vectors, np.float32))
    if len(owners) == owners[-1] + 1:
        return pieces
    sums = np.zeros((owners[-1] + 1, pieces.shape[1]), np.float32)
    np.add.at(sums, list(owners), pieces * np.maximum(sizes, 1)[:, None])
    return unit(sums)
