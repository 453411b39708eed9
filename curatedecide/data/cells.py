"""What every kind of file comes down to: rows of cells under plain column names."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

type Cells = dict[str, Any]
type Row = tuple[int, Cells]
"""A line number, or where there are no lines a row number, and the cells by column name."""
type HeaderTest = Callable[[Collection[str]], bool]

LONGEST_LABEL = 60


@lru_cache(maxsize=4_096)
def column_name(cell: object) -> str:
    """ "Question ID " and "question-id" are both question_id."""
    return re.sub(r"[\W_]+", "_", cell_text(cell).casefold()).strip("_")


def cell_text(cell: object) -> str:
    """A cell as it was typed. A spreadsheet gives 7 back as 7.0."""
    if isinstance(cell, str):
        return cell
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def cell_words(cell: object) -> str:
    """A cell for a model to read: the same whichever way an editor encoded its accents and spaces."""
    text = cell_text(cell).strip()
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
