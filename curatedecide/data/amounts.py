"""Costs and counts as people write them, in any country."""

import re
from pathlib import Path

from curatedecide.data.cells import cell_text
from curatedecide.errors import InputError

_COULD_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"\d{1,3}(?:([.,])\d{3})+(?!\1)[.,]\d+|[1-9]\d{0,2}([.,])\d{3}(?:\2\d{3})+")


class Amounts:
    """Reads one file's numbers. Unless `dot_is_usual`, 1.200 needs another number to show what its dot means."""

    def __init__(self, path: Path, *, dot_is_usual: bool) -> None:
        self._path, self._dot_is_usual = path, dot_is_usual
        self._decimal_marks: set[str] = set()
        self._first_doubt: tuple[int, str] | None = None

    def read(self, cell: object, line: int) -> float | None:
        """A number from 0, such as 1200.5, $1,200.50 or 1.200,5; None if empty. Raises ValueError with the reason."""
        text = re.sub(r"[\s$€£]", "", cell_text(cell))
        doubtful = isinstance(cell, str) and _COULD_BE_THOUSANDS.fullmatch(text)
        if doubtful and doubtful[1] == ",":
            raise ValueError("its comma could mark decimals or thousands")
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1] or grouped[2], "")
        if text and not re.fullmatch(r"\+?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?", text):
            raise ValueError("it must be a plain number from 0")
        if doubtful:
            self._first_doubt = self._first_doubt or (line, text)
        elif isinstance(cell, str):
            self._decimal_marks.update(mark for mark in ".," if mark in text)
        return float(text.replace(",", ".")) if text else None

    def check(self) -> None:
        """Call it once every number is read."""
        dot_is_decimal = "," not in self._decimal_marks and (self._dot_is_usual or "." in self._decimal_marks)
        if self._first_doubt and not dot_is_decimal:
            line, text = self._first_doubt
            raise InputError(
                f"{self._path}, line {line}: the dot in {text} could mark decimals or thousands; write "
                f"{text.replace('.', '')} or {text}0"
            )
