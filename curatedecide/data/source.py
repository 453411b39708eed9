"""What a data source is. Each is a file in `sources/`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from curatedecide.data.layout import Layout
from curatedecide.data.questions import QuestionSet


@dataclass(frozen=True)
class Source:
    """`takes(data)` says whether a `--data` argument is its own, and `read(data, layout)` reads it.

    Sources are tried by `order`. `form` shows a user how to write the argument.
    """

    form: str
    takes: Callable[[str | Path], bool]
    read: Callable[[str | Path, Layout], QuestionSet]
    order: int = 0
