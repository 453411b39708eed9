"""A score or response table in Parquet, JSON, CSV or Excel."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from curatedecide.data.amounts import Amounts
from curatedecide.data.cells import Row, cell_text, column_name
from curatedecide.data.options import parsed
from curatedecide.data.rows import check_size, dot_is_usual, read_parquet, read_rows
from curatedecide.errors import InputError
from curatedecide.scores.assembly import REQUIRED
from curatedecide.scores.columns import USAGE_COLUMNS
from curatedecide.scores.importer import Imported, Importer
from curatedecide.scores.responses import has_responses
from curatedecide.scores.run_folder import SCORES
from curatedecide.scores.table import Wording


def find(path: Path) -> list[Path]:
    file = path / SCORES if path.is_dir() else path
    return [file] if file.exists() else []


def read_tables(paths: Sequence[Path], known: Mapping[str, Wording]) -> Imported:
    return Imported([(str(path), _read_table(path)) for path in paths])


def _read_table(path: Path) -> pa.Table:
    check_size(path)
    if path.suffix.lower() == ".parquet":
        table = read_parquet(path)
        table = table.rename_columns([column_name(name) for name in table.column_names])
        if has_responses(table.column_names):
            return table
        lists = [table[name] for name in ("logprobs", "options") if name in table.column_names]
        if "logprobs" not in table.column_names or all(pa.types.is_nested(column.type) for column in lists):
            return table
    rows = read_rows(path, _is_header, f"the columns {', '.join(REQUIRED)} (or response)")
    amounts = Amounts(path, dot_is_usual=dot_is_usual(path, _is_header))
    some = list(islice(rows, 50_000))
    cells = _RESPONSE_CELLS if some and has_responses(list(some[0][1])) else _CELLS
    batches = [_batch(path, some, amounts, cells)]
    while some := list(islice(rows, 50_000)):
        batches.append(_batch(path, some, amounts, cells))
    amounts.check()
    return pa.concat_tables(batches)


def _is_header(names: Collection[str]) -> bool:
    return "question_id" in names and "model" in names and ("logprobs" in names or "response" in names)


def _name(cell: Any) -> str | None:
    return cell_text(cell).strip() or None


def _stated(cell: Any) -> Any:
    return None if cell_text(cell).strip().lower() in ("nan", "na", "n/a", "null") else cell


def _whole(cell: Any) -> int | None:
    if len(text := str(cell)) < 9 and text.isdecimal():
        return int(text)
    if not (found := re.fullmatch(r"\+?(\d{1,8})(?:[.,]0+)?|", cell_text(cell).strip())):
        raise ValueError
    return int(found[1]) if found[1] else None


def _numbers(cell: Any) -> list[float | None] | None:
    """A list, or one as JSON, Python or numpy prints it."""
    if isinstance(cell, str) and ", " in cell:
        try:  # noqa: SIM105, as suppress takes as long as the parsing
            cell = orjson.loads(cell)
        except orjson.JSONDecodeError:
            pass
    if isinstance(cell, list):
        return [None if value is None else float(value) for value in cell] if None in cell else list(map(float, cell))
    text = cell_text(cell).replace("np.float64", "").replace("−", "-")
    if ";" in text or ("." not in text and re.search(r"\d,\d", text) and re.search(r"[\d,]\s", text)):
        # Where semicolons or spaces separate the numbers, a comma between digits is a decimal mark.
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    return [float(part) for part in re.findall(r"[^\s,;|\[\]()]+", text)] or None


def _option_names(cell: Any) -> list[str] | None:
    """Empty for a cell that is not a list. A column that has no lists at all is about something else."""
    listed = parsed(cell)
    return list(map(cell_text, listed)) if isinstance(listed, list) else [] if cell_text(cell).strip() else None


def _flag(cell: Any) -> bool:
    return cell_text(cell).strip().lower() in ("true", "1", "yes")


def _written(cell: Any) -> str | None:
    return orjson.dumps(cell).decode() if isinstance(cell, dict | list) else cell_text(cell) or None


_AMOUNTS = (*USAGE_COLUMNS, "in_scope")
type _Cells = Mapping[str, tuple[Callable[[Any], Any], pa.DataType, str]]
_CELLS: _Cells = {
    "question_id": (_name, pa.string(), "text"),
    "model": (_name, pa.string(), "text"),
    "subject": (_name, pa.string(), "text"),
    "answer": (_whole, pa.int64(), "an option's index, counting from 0"),
    "logprobs": (_numbers, pa.large_list(pa.float64()), "a list of numbers"),
    "options": (_option_names, pa.list_(pa.string()), "a list"),
    **dict.fromkeys(("picks_only", "out_of_scope"), (_flag, pa.bool_(), "true or false")),
    **dict.fromkeys(_AMOUNTS, (_stated, pa.float64(), "a plain number from 0")),
}
_RESPONSE_CELLS: _Cells = {
    **{name: _CELLS[name] for name in ("question_id", "model", "subject", *USAGE_COLUMNS)},
    **dict.fromkeys(("response", "answer", "question"), (_written, pa.string(), "text")),
}


def _batch(path: Path, rows: list[Row], amounts: Amounts, cells: _Cells) -> pa.Table:
    columns = {"line": pa.array([line for line, _ in rows], pa.int64())}
    present = set[str]().union(*(row for _, row in rows))
    for name, (parse, kind, expected) in cells.items():
        if name not in present:
            columns[name] = pa.nulls(len(rows), kind)
            continue
        values = []
        for line, row in rows:
            try:
                value = parse(row[name]) if name in row else None
                values.append(amounts.read(value, line) if name in _AMOUNTS else value)
            except TypeError, ValueError:
                raise InputError(
                    f"{path}, line {line}: its {name} should be {expected}, not {str(row[name])[:60]!r}"
                ) from None
        columns[name] = pa.array(values, kind)
    return pa.table(columns)


# Last, since it takes any file.
IMPORTER = Importer(find, read_tables, order=100)
