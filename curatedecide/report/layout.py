"""A table of text, for the terminal or the page to draw."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    """The first `names` columns hold text, and the rest figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1
    caption: str = ""
