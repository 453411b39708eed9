"""Rows from JSON: an object to a line, a list of objects, or one object that holds the rows."""

import json
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from curatedecide.data.cells import Cells, HeaderTest, Row, column_name
from curatedecide.data.layout import ANSWER, LIST, PASSAGE, RARER_ANSWER
from curatedecide.errors import InputError
from curatedecide.files import read_text, reading
from curatedecide.team.decision_log import LINE_START, starts_like_log_line

_WRAPPERS = ("question", "row", "fields", "data")
# Said once beside the rows, and true of each.
_SHARED_FIELDS = ("task_prefix", "passage", "context", "article")
_SINGULARS = {"questions": "question", "answers": "answer", "labels": "label"}


def json_rows(path: Path, is_header: HeaderTest, notes: list[str], *, skip_invalid: bool = False) -> Iterator[Row]:
    """The objects as they are written. `notes` gets what was left out."""
    # A write that failed may have ended a decision log's line in mid-character.
    with reading(path), path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        lines = ((line, text) for line, text in enumerate(file, 1) if text.strip())
        start = list(islice(lines, 2))
        if start and _opens_a_document([text.strip() for _, text in start]):
            yield from _within(path, _document(path), is_header, notes)
            return
        for line, text in chain(start, lines):
            try:
                objects = [from_json(text if text.isascii() else text.encode(errors="surrogateescape").decode())]
            except (ValueError, RecursionError) as error:
                objects = _whole_decisions(f"{path}, line {line}", text, error, notes, skip_invalid=skip_invalid)
            for parsed in objects:
                if isinstance(parsed, dict):
                    yield line, parsed
                elif skip_invalid:
                    notes.append(f"{path}, line {line}: not a JSON object, and was left out.")
                else:
                    raise InputError(f"{path}, line {line}: expected a JSON object")


def _opens_a_document(first_lines: list[str]) -> bool:
    first, last = first_lines[0], first_lines[-1]
    # A log's first line may be damaged in any way, and then its second shows what it is.
    is_log = (starts_like_log_line(first) and first != "{") or (
        starts_like_log_line(last) and last.endswith("}") and not first.endswith(("[", ":", ","))
    )
    return not is_log and (len(first_lines) == 1 or first.startswith("[") or not first.endswith("}"))


def _not_json(place: str, error: Exception) -> InputError:
    return InputError(
        f"{place}: not valid JSON ({getattr(error, 'msg', 'it is nested too deeply, or a number is too long')})"
    )


def _document(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _not_json(f"{path}, line {getattr(error, 'lineno', 1)}", error) from None


def _whole_decisions(place: str, text: str, error: Exception, notes: list[str], *, skip_invalid: bool) -> list[Any]:
    """Return the whole records in a damaged line of a decision log. A record that was cut short gets a note."""
    records = []
    # A crash can leave NUL bytes where a write did not reach the disk.
    start, *others = text.strip("\0 \t\r\n").split(LINE_START)
    for piece in filter(None, [start, *(LINE_START + other for other in others)]):
        try:
            records.append(json.loads(piece.encode()))
        except (ValueError, RecursionError) as failure:
            if _is_truncated_record(piece):
                notes.append(f"{place}: a decision that a failed write cut short, or its feedback, was left out.")
            elif skip_invalid:
                notes.append(f"{_not_json(place, failure)}, and was left out.")
            else:
                raise (error if isinstance(error, UnicodeDecodeError) else _not_json(place, failure)) from None
    return records


def _is_truncated_record(piece: str) -> bool:
    """Whether it is the start of a log line, and valid as far as it goes."""
    try:
        from_json(piece.encode(errors="ignore"), allow_partial=True)
    except ValueError:
        return False
    # Partial parsing also accepts text after a whole object.
    return starts_like_log_line(piece) and not (piece.endswith("}") and '"decided"' in piece)


def _is_row(candidate: Mapping[str, Any], is_header: HeaderTest) -> bool:
    return is_header(unnested(candidate)[0]) and not _as_columns(candidate)


def _as_columns(document: Mapping[str, Any]) -> list[Cells]:
    """The rows of a table that was saved a column at a time, as pandas does; otherwise none."""
    columns = list(document.values())
    if "questions" in map(column_name, document):
        return []  # That is one row, which `unnested` takes apart.
    if all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        return [{name: column[key] for name, column in document.items()} for key in columns[0]]
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True)]
    return []


def _within(path: Path, document: Any, is_header: HeaderTest, notes: list[str]) -> Iterator[Row]:
    shared: Cells = {}
    if isinstance(document, dict) and document:
        shared = {name: document[name] for name in _SHARED_FIELDS if isinstance(document.get(name), str)}
        document = _held_rows(path, document, is_header, notes)
    for number, row in enumerate(document if isinstance(document, list) else [document], 1):
        if isinstance(row, list) and len(row) == 2 and all(isinstance(cell, str) for cell in row):
            row = {"text": row[0], "label": row[1]}
        if not isinstance(row, dict):
            raise InputError(f"{path}, row {number}: expected a JSON object, with a name for each field")
        yield number, shared | row


def _held_rows(path: Path, document: dict[str, Any], is_header: HeaderTest, notes: list[str]) -> list[Any]:
    if is_header(unnested(document)[0]):
        return _as_columns(document) or [document]
    if all(isinstance(row, dict) and _is_row(row, is_header) for row in document.values()):
        return [{"id": key, **row} for key, row in document.items()]
    lists = {
        name: rows
        for name, rows in document.items()
        if rows and isinstance(rows, list) and isinstance(rows[0], dict | list)
    }
    fitting = [name for name, rows in lists.items() if isinstance(rows[0], list) or _is_row(rows[0], is_header)]
    if len(fitting) > 1 and "test" not in fitting:
        raise InputError(
            f"{path} holds several sets of rows ({', '.join(fitting[:20])}); save one in a file of its own"
        )
    if len(fitting) > 1:
        notes.append(f"Of the sets in {path} ({', '.join(fitting)}), only test was read.")
        return lists["test"]
    return lists[(fitting or list(lists))[0]] if lists else [document]


def unnested(row: Mapping[str, Any]) -> list[Cells]:
    """Under plain names, with a nested question lifted out, and with a row for each of a passage's questions."""
    cells = {column_name(name): cell for name, cell in row.items()}
    for wrapper in _WRAPPERS if dict in map(type, row.values()) else ():
        if isinstance(inner := cells.get(wrapper), dict) and not all(map(str.isdigit, inner)):
            lifted = {column_name(name): cell for name, cell in inner.items()}
            if wrapper == "question" and "text" in lifted and "question" not in lifted:
                lifted["question"] = lifted.pop("text")
            cells = lifted | {name: cell for name, cell in cells.items() if name != wrapper}
    questions = cells.get("questions")
    if not questions or not isinstance(questions, list) or "question" in cells:
        return [cells]
    rows, spread = [], {name for name, cell in cells.items() if _has_one_for_each(name, cell, questions)}
    for place, question in enumerate(questions):
        own = {
            _SINGULARS.get(name, name): cell[place] if name in spread else cell
            for name, cell in cells.items()
            if name not in ("questions", "id")
        }
        rows += unnested(own | question if isinstance(question, dict) else own | {"question": question})
    return rows


def _has_one_for_each(name: str, cell: Any, questions: list[Any]) -> bool:
    """A passage may have as many sentences as questions, so the length of a list does not tell."""
    if not isinstance(cell, list) or len(cell) != len(questions) or name.endswith(("sentences", "paragraphs")):
        return False
    if PASSAGE.fullmatch(name) and isinstance(questions[0], dict):
        return False  # Such a question would hold its own passage.
    return name.endswith("s") or name in (*ANSWER, *RARER_ANSWER, *LIST)
