"""The options that all of a file's rows share: from a labels file, a Parquet file's class names, or its answers."""

import json
import operator
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from curatedecide.data.answers import folded, loosely, usual_spellings
from curatedecide.data.cells import cell_text, cell_words, column_name
from curatedecide.data.options import Listed, parsed, row_options
from curatedecide.data.rows import HEADER_SEARCH_ROWS, SPREADSHEETS, check_size, parquet_schema, read_rows
from curatedecide.errors import InputError
from curatedecide.files import read_text
from curatedecide.members.request import MAX_OPTIONS, parse_options

_NAME_COLUMNS = (
    "name", "label_name", "label_text", "class_name", "intent", "category", "class", "route", "topic", "label",
    "names", "labels", "intents", "categories", "classes", "routes", "topics", "options",
)  # fmt: skip
_NUMBER_COLUMNS = ("id", "index", "idx", "number", "label_id", "class_id", "code", "label")
_NUMBERED_LINES = (r"(?P<key>\d+)(?:\s*[,;:|=\t]|[.)]? )\s*(?P<name>.+)", r"(?P<name>.+?)\s*[,;:|=\t]\s*(?P<key>\d+)")
# A label is taken for a slip if it is this rare beside one that is a keystroke away.
MOST_SLIPS, SLIP_RATIO, SHORTEST_SLIP = 2, 3, 4


def read_labels(path: Path) -> Listed:
    check_size(path)
    try:
        listed = _labels_in(path)
        if repeated := [name for name, count in Counter(listed.names).items() if count > 1]:
            raise InputError(f"{repeated[0]!r} is listed twice")
    except InputError as error:
        raise error if str(path) in str(error) else type(error)(f"{path}: {error}") from None
    return listed


def _labels_in(path: Path) -> Listed:
    if path.suffix.lower() in (*SPREADSHEETS, ".parquet", ".jsonl"):
        return _from_table(path)
    text = read_text(path).strip()
    if path.suffix.lower() == ".json" or re.match(r"""\[\s*["'{\d]|\{""", text):
        if isinstance(document := parsed(text), str):
            raise InputError("not valid JSON")
        return _from_json(document)
    lines = [cell_words(line) for line in text.splitlines() if line.strip(",;\t ")]
    if any(_is_heading(line, is_first=not place) for place, line in enumerate(lines[:HEADER_SEARCH_ROWS])):
        return _from_table(path)
    names = [line.rstrip(",;\t") for line in lines]
    if path.suffix.lower() in (".csv", ".tsv"):
        names = [name[1:-1].replace('""', '"') if re.fullmatch(r'".*"', name) else name for name in names]
    if names and column_name(names[0]) in _NAME_COLUMNS:
        return _from_lines(names[1:])
    if len(names) > 2 and _is_title(names, is_set_apart=bool(re.match(r".*\n[,;\s]*\n.*\S.*\n.*\w", text))):
        raise InputError(
            f"its first line, {names[0][:40]!r}, could be a title or a label; remove it, or put a line that says "
            "label above it"
        )
    return _from_lines(names)


def _is_heading(line: str, *, is_first: bool) -> bool:
    """Whether the line names the columns of a table of labels."""
    cells = list(filter(None, map(column_name, re.split(r"[,;\t|]", line))))
    known = [cell for cell in cells if cell in (*_NAME_COLUMNS, *_NUMBER_COLUMNS, "description", "examples")]
    return len(known) > 1 or (is_first and bool(known) and len(cells) > 1)


def _is_title(names: Sequence[str], *, is_set_apart: bool) -> bool:
    first, *others = names
    is_marked = [name.startswith("#") or name.endswith(":") for name in names]
    return (
        is_set_apart or (is_marked[0] and not any(is_marked[1:])) or (first.istitle() and all(map(str.islower, others)))
    )


def _from_lines(names: Sequence[str]) -> Listed:
    for pattern in _NUMBERED_LINES:
        found = [match for name in names if (match := re.fullmatch(pattern, name))]
        # In "1 star" and "2 stars", the number is part of the name.
        is_numbering = len({match["name"].rstrip("s") for match in found}) == len(names)
        if (
            found
            and is_numbering
            and sorted(int(match["key"]) for match in found) in ([*range(len(names))], [*range(1, len(names) + 1)])
        ):
            return _numbered([(match["key"], match["name"]) for match in found])
    return Listed(parse_options(names))


def _from_json(document: Any) -> Listed:
    if isinstance(document, Mapping):
        inner = [
            document[key]
            for key in ("id2label", "label2id", *_NAME_COLUMNS)
            if isinstance(document.get(key), list | dict)
        ]
        if inner and (len(document) == 1 or "id2label" in document or "label2id" in document):
            return _from_json(inner[0])
        for pairs in (list(document.items()), [(number, name) for name, number in document.items()]):
            if pairs and all(_is_number(number) for number, _ in pairs):
                return _numbered(pairs)
        return row_options(
            [
                {**about, "name": name}
                if isinstance(about, Mapping)
                else {"name": name, "examples" if isinstance(about, list) else "description": about}
                for name, about in document.items()
            ]
        )
    listed = row_options(document)
    return (
        listed
        if not listed.keys or not all(map(str.isdecimal, listed.keys))
        else _numbered(list(zip(listed.keys, [one._asdict() for one in listed.options], strict=False)))
    )


def _from_table(path: Path) -> Listed:
    rows = [row for _, row in read_rows(path, lambda names: bool(set(names) & set(_NAME_COLUMNS)), "a 'name' column")]
    if not rows:
        raise InputError("there are no options")
    name = next(column for column in _NAME_COLUMNS if column in rows[0])
    number = next((column for column in _NUMBER_COLUMNS if column in rows[0] and column != name), None)
    items = [
        {"name": row.get(name), "description": row.get("description"), "examples": parsed(row.get("examples"))}
        for row in rows
    ]
    numbers = [row.get(number or "") for row in rows]
    if not any(map(_is_number, numbers)):
        return row_options(items)
    if not all(map(_is_number, numbers)):
        raise InputError(f"some labels have a number under {number}, and others do not")
    return _numbered(list(zip(numbers, items, strict=True)))


def _is_number(cell: object) -> bool:
    return bool(re.fullmatch(r"\d{1,9}(\.0+)?", cell_text(cell).strip()))


def _numbered(pairs: Sequence[tuple[Any, Any]]) -> Listed:
    """The labels in the order of their numbers, which the answers are then looked up by."""
    by_number = {int(float(number)): name for number, name in pairs}
    if len(by_number) < len(pairs):
        raise InputError("two labels have the same number")
    return Listed(
        row_options([by_number[number] for number in sorted(by_number)]).options, tuple(map(str, sorted(by_number)))
    )


def class_names(paths: Sequence[Path], column: str) -> list[str] | None:
    """The names behind numbered labels, which the hub keeps in each Parquet file's metadata."""
    found: list[list[str] | None] = []
    for path in paths:
        found.append(None)
        if path.suffix.lower() == ".parquet":
            with suppress(KeyError, TypeError, json.JSONDecodeError):
                features = json.loads(parquet_schema(path).metadata[b"huggingface"])["info"]["features"]
                found[-1] = {column_name(name): feature for name, feature in features.items()}[column]["names"]
        if found[-1] != found[0]:
            raise InputError(f"{paths[0]} and {path} have different class names; name one of them")
    return found[0]


def labels_from_answers(answers: Sequence[str], places: Sequence[str], notes: list[str]) -> Listed:
    """Each label once, in its commonest spelling. What looks like a slip is an error, and not one more class."""
    spellings = usual_spellings(answers)
    names = sorted(set(spellings.values()), key=str.casefold)
    if len(names) > MAX_OPTIONS:
        raise InputError(f"{places[0]}: the answers are {len(names):,} different labels; the limit is {MAX_OPTIONS:,}")
    notes += [f"{one!r} was read as {usual!r}." for one, usual in spellings.items() if folded(one) != folded(usual)]
    sizes = {loosely(name): size for name, size in Counter(map(spellings.__getitem__, answers)).items()}
    for usual in names:
        if problem := _oddity(loosely(usual), sizes):
            raise InputError(
                f"{places[answers.index(usual)]}: the answer {usual[:60]!r} {problem}; mend it, or if it is a label "
                "of its own, list all the labels in --labels FILE"
            )
    return Listed(parse_options(names))


def _oddity(label: str, sizes: Mapping[str, int]) -> str | None:
    if not re.search(r"\w", label) and label.isascii():
        return "is not a name"
    if len(parts := re.split(r"\s*[,;|/+&]\s*", label)) > 1 and all(part in sizes for part in parts):
        return "names several labels"
    if sizes[label] <= MOST_SLIPS and len(label) >= SHORTEST_SLIP:
        for other, size in sizes.items():
            if size >= SLIP_RATIO * sizes[label] and _is_slip(label, other):
                return f"looks like a slip for {other!r}"
    return None


def _alike(one: str, other: str) -> int:
    """How many characters they start with alike."""
    return sum(takewhile(bool, map(operator.eq, one, other, strict=False)))


def _is_slip(one: str, other: str) -> bool:
    """One letter added, dropped, changed or swapped with the next. "tier 1" and "plan a" differ on purpose."""
    start = _alike(one, other)
    end = _alike(one[start:][::-1], other[start:][::-1])
    ours, theirs = one[start : len(one) - end], other[start : len(other) - end]
    is_keystroke = max(len(ours), len(theirs)) == 1 or (len(ours) == 2 and ours == theirs[::-1])
    is_in_a_word = bool(re.search(r"[a-z]{2}", max(one, other, key=len)[max(start - 1, 0) : start + 2]))
    return is_keystroke and is_in_a_word and (ours + theirs).replace(" ", "a").isalpha()
