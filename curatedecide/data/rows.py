"""The one reader of tabular files: CSV, Excel, JSON and Parquet, as people really save them."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from curatedecide.data.cells import LONGEST_LABEL, HeaderTest, Row, cell_text, column_name
from curatedecide.data.json_files import json_rows, unnested
from curatedecide.errors import InputError, LimitError
from curatedecide.files import reading

type Grid = Iterator[tuple[int, Sequence[Any]]]

MAX_FILE_BYTES = 2 << 30
MAX_ROWS = 20_000_000
MAX_CELL_CHARACTERS = 4_000_000
HEADER_SEARCH_ROWS = 30
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
JSON_FILES = (".jsonl", ".ndjson", ".json")
COMPRESSED_FILES = (".gz", ".bz2", ".xz", ".zst", ".zip")
TABLE_FILES = (".csv", ".tsv", ".parquet", *SPREADSHEETS)


class NoHeaderError(InputError):
    """A file lacks the columns that are needed."""


def read_rows(
    path: Path, is_header: HeaderTest, wanted: str, notes: list[str] | None = None, *, skip_invalid: bool = False
) -> Iterator[Row]:
    """`is_header` recognises the column names, and `wanted` describes them for the error if none are found.

    With `skip_invalid`, a line of JSON Lines that cannot be parsed gets a note and not an error.
    """
    check_size(path)
    if (suffix := path.suffix.lower()) in COMPRESSED_FILES:
        raise InputError(f"{path} is compressed; decompress it first")
    if suffix == ".parquet":
        batches = read_parquet(path).to_batches(10_000)
        rows: Iterable[Row] = enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    elif _is_json(path):
        rows = json_rows(path, is_header, [] if notes is None else notes, skip_invalid=skip_invalid)
    else:
        grid = _sheet(path, is_header) if suffix in SPREADSHEETS else _delimited(path, is_header)
        if grid is None:
            raise NoHeaderError(f"{path} has no header with {wanted}{_beginning(path)}")
        yield from _under_header(path, grid, is_header)
        return
    for count, (line, row) in enumerate(rows):
        own = unnested(row)
        if count == 0:
            _refuse_repeats(path, [column_name(name) for name in row])
            if not is_header(own[0]):
                raise NoHeaderError(f"{path} needs {wanted}, but has {', '.join(list(own[0])[:20]) or 'no columns'}")
        for cells in own:
            yield line, cells


def dot_is_usual(path: Path, is_header: HeaderTest) -> bool:
    """Other separators than the comma, and text in spreadsheets, are used where a dot can mark thousands."""
    check_size(path)
    suffix = path.suffix.lower()
    return suffix not in SPREADSHEETS and (suffix == ".parquet" or _is_json(path) or _separator(path, is_header) == ",")


def check_size(path: Path) -> None:
    with reading(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise LimitError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB")


def read_parquet(path: Path) -> pa.Table:
    with reading(path), _parsing(path, "Parquet", pa.ArrowException), pq.ParquetFile(path) as file:
        if file.metadata.num_rows > MAX_ROWS:
            raise LimitError(f"{path} has more than {MAX_ROWS:,} rows, which is the limit")
        return file.read()


def parquet_schema(path: Path) -> pa.Schema:
    with reading(path), _parsing(path, "Parquet", pa.ArrowException):
        return pq.read_schema(path)


def csv_lines(
    path: Path, delimiter: str = ",", *, strict: bool = True, **dialect: Any
) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with reading(path), path.open(encoding="utf-8-sig", newline="") as file:
        reader, line = csv.reader(file, delimiter=delimiter, strict=strict, **dialect), 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{path}, line {line}: not valid CSV ({error}); check its quotes") from None


def _beginning(path: Path) -> str:
    first = [] if path.suffix.lower() in SPREADSHEETS else list(islice(csv_lines(path, strict=False), 1))
    return f"; it begins {','.join(first[0][1])[:300]!r}" if first else ""


def is_empty_log(path: Path) -> bool:
    """A decision log is empty until its first decision, and after it is rotated. An empty table is an error."""
    with reading(path):
        return path.suffix.lower() not in TABLE_FILES and not path.stat().st_size


def _is_json(path: Path) -> bool:
    """Several well-known sets are JSON in a .txt file, and a rotated log has a name such as decisions.jsonl.1."""
    if (suffix := path.suffix.lower()) in (*JSON_FILES, *TABLE_FILES):
        return suffix in JSON_FILES
    with reading(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(1) == "{"


@contextmanager
def _parsing(path: Path, kind: str, failure: type[Exception]) -> Iterator[None]:
    try:
        yield
    except failure as error:
        raise InputError(f"{path} is not a readable {kind} file: {str(error).partition(chr(10))[0]}") from None


def _has_header(grid: Iterable[tuple[int, Sequence[Any]]], is_header: HeaderTest) -> bool:
    return any(is_header([column_name(cell) for cell in cells]) for _, cells in islice(grid, HEADER_SEARCH_ROWS))


def _separator(path: Path, is_header: HeaderTest) -> str | None:
    """The one under which the header has the columns that are needed."""
    lenient = partial(csv_lines, path, strict=False, skipinitialspace=True)
    return next((mark for mark in ",;\t|" if _has_header(lenient(mark), is_header)), None)


def _delimited(path: Path, is_header: HeaderTest) -> Grid | None:
    if (separator := _separator(path, is_header)) is None:
        return None
    if separator == "\t" and _quotes_are_text(path):
        return csv_lines(path, separator, quoting=csv.QUOTE_NONE)
    return _without_swallowed_rows(path, csv_lines(path, separator, skipinitialspace=True), separator)


def _quotes_are_text(path: Path) -> bool:
    """Many programs write tabs and quote nothing. Then each line is a whole row, and not all are valid CSV."""
    widths, is_bare = set[int](), False
    for _, cells in csv_lines(path, "\t", quoting=csv.QUOTE_NONE):
        if not widths and len(cells) > 1 and cells[0].startswith('"'):
            return False  # A program that quotes its header quotes the rest too.
        if len(cells) > 1 or (widths and "".join(cells).strip()):
            widths.add(len(cells))
        for cell in cells:
            is_bare |= cell.startswith('"') and not (cell.endswith('"') and '"' not in cell[1:-1].replace('""', ""))
    return is_bare and len(widths) == 1


def _without_swallowed_rows(path: Path, grid: Grid, separator: str) -> Grid:
    """A quote that somebody typed joins all lines up to the next quote. Such a cell holds other rows' labels."""
    # By column index, 0 or -1: the values in that column, and what would be there if a cell had swallowed a row.
    values: dict[int, set[str]] = {0: set(), -1: set()}
    suspects: dict[tuple[int, str], int] = {}
    for line, cells in grid:
        for index, cell in enumerate(cells):
            if "\n" in cell and separator in cell:
                first, second, *_ = separator.join(cells).split("\n")
                ending, opening = (part.split(separator) for part in (first, second))
                # A match in the cell's own column is no evidence: one message may repeat a line of another.
                if len(ending) == len(opening) == len(cells):
                    if index < len(cells) - 1:
                        suspects.setdefault((-1, ending[-1].strip()), line)
                    if index > 0:
                        suspects.setdefault((0, opening[0].strip()), line)
        for column in values if cells else ():
            if len(cells[column]) < LONGEST_LABEL:
                values[column].add(cells[column].strip())
        yield line, cells
    if lines := [line for (column, label), line in suspects.items() if label and label in values[column]]:
        raise InputError(
            f'{path}, line {min(lines)}: a quote (") opens a cell that swallows the next rows; remove that quote, or '
            "save the file from a spreadsheet"
        )


def _sheet(path: Path, is_header: HeaderTest) -> Grid | None:
    with (
        reading(path),
        _parsing(path, "spreadsheet", CalamineError),
        CalamineWorkbook.from_path(path) as book,
    ):
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    found = [name for name, grid in sheets.items() if _has_header(enumerate(grid), is_header)]
    if len(found) > 1:
        raise InputError(f"{path} has several sheets that could hold the data ({', '.join(found)}); keep one")
    return enumerate(sheets[found[0]], 1) if found else None


def _refuse_repeats(path: Path, names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise InputError(f"{path} has more than one column named {repeated[0]!r}")


def _under_header(path: Path, grid: Grid, is_header: HeaderTest) -> Iterator[Row]:
    header = next((cells for _, cells in grid if is_header([column_name(cell) for cell in cells])), None)
    if header is None:
        raise InputError(f"{path}: its header cannot be read; check its quotes")
    names = [column_name(cell) for cell in header]
    while not names[-1]:
        names.pop()
    _refuse_repeats(path, names)
    for line, cells in grid:
        # A table that was copied out of a chat may end with its code fence.
        if cells in (header, ["```"]) or not any(map(str.strip, map(cell_text, cells))):
            continue
        if len(cells) > len(names) and any(cell_text(cell).strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{path}, line {line}: more cells than the header has columns; quote any that holds the separator"
            )
        row = dict(zip(names, cells, strict=False))
        yield line, row if len(cells) >= len(names) else dict.fromkeys(names) | row
