"""Results in the terminal."""

import sys
from collections.abc import Iterable
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from curatedecide.errors import printable
from curatedecide.report.layout import Table

# Output that goes to a file or a pipe is not wrapped.
PIPE_WIDTH = 200


def _plain(text: str) -> Text:
    """Users' text is neither markup nor terminal escapes."""
    return Text(printable(text))


def show(parts: Iterable[str | Table], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    console = Console(file=stream, width=None if stream.isatty() else PIPE_WIDTH)
    for part in parts:
        if isinstance(part, str):
            console.print(_plain(part), soft_wrap=not console.is_terminal)
            continue
        table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for place, name in enumerate(part.header):
            table.add_column(_plain(name), justify="left" if place < part.names else "right", overflow="fold")
        for row in part.rows:
            table.add_row(*map(_plain, row))
        console.print()
        console.print(_plain(part.title), style="bold")
        console.print(table)
        if part.caption:
            console.print(_plain(part.caption), style="dim", soft_wrap=not console.is_terminal)
