"""The sheet that `label` writes and a person fills in."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from itertools import product
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

from curatedecide.data.answers import Labelled, loosely, read_as
from curatedecide.data.cells import cell_text, cell_words
from curatedecide.data.layout import MAYBE_NO_OPTION, SURELY_NO_OPTION
from curatedecide.data.questions import NO_ANSWER, NONE_APPLIES
from curatedecide.data.rows import read_rows
from curatedecide.errors import InputError
from curatedecide.files import RECOGNISED_WITHIN_BYTES, OutputKind, write_csv
from curatedecide.members.written import as_proposal, matcher
from curatedecide.scores.table import ScoreTable, Wording

KEY, ROUND = "key", "chosen_by"
# As a spreadsheet names its columns.
LETTERS = ["".join(letters) for size in (1, 2, 3) for letters in product(ascii_uppercase, repeat=size)][:1_000]
MOST_OPTION_COLUMNS = 26
# Excel's limit is 32,767.
LONGEST_CELL = 32_000
PASSED_OVER = ("", "?", "??", "???", "-", "–", "—", "n/a", "na", "skip", "unsure", "not sure", "don't know")


class Filled(NamedTuple):
    """One line of a sheet. `row` is the question's number in the table, and `chosen_by` is empty in a plain file."""

    place: str
    row: int
    answer: int
    chosen_by: str


def _is_blank_sheet(text: str) -> bool:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    header, *rows = csv.reader(io.StringIO(text))
    is_whole = len(text) < RECOGNISED_WITHIN_BYTES
    is_ours = header[:2] == ["question_id", "answer"] and header[-2:] == [KEY, ROUND]
    return is_whole and is_ours and not any("".join(row[1:2]).strip() for row in rows)


BLANK_SHEET = OutputKind("a sheet with no answers in it", _is_blank_sheet)


def _key(table: ScoreTable, row: int) -> str:
    """A spreadsheet may turn an id such as 007 or 3-4 into a number or a date, but leaves this as it is."""
    return f"k{table.keys[row]:016x}"


def write_sheet(path: Path, table: ScoreTable, rows: Sequence[int], chosen_by: str) -> None:
    """It shows no model's pick, which would sway the person."""
    wordings = [table.wording.get(table.question_ids[row], Wording("", ())) for row in rows]
    wordings = [Wording(words.question, ()) for words in wordings] if table.is_written else wordings
    most = max(len(words.options) for words in wordings)
    header = ["question"] * any(words.question for words in wordings)
    header += LETTERS[:most] if most <= MOST_OPTION_COLUMNS else ["options"]

    def line(row: int, words: Wording) -> list[str]:
        options = [*words.options, *[""] * (most - len(words.options))]
        if most > MOST_OPTION_COLUMNS:
            options = [" | ".join(f"{letter}. {text}" for letter, text in zip(LETTERS, words.options, strict=False))]
        cells = [_shortened(cell) for cell in [words.question] * ("question" in header) + options]
        return [table.question_ids[row], "", *cells, _key(table, row), chosen_by]

    write_csv(
        path, BLANK_SHEET, [["question_id", "answer", *header, KEY, ROUND], *map(line, rows, wordings, strict=True)]
    )


def _shortened(text: str) -> str:
    half = LONGEST_CELL // 2
    return text if len(text) <= LONGEST_CELL else f"{text[:half]} […] {text[-half:]}"


def _is_header(names: Collection[str]) -> bool:
    return "question_id" in names and "answer" in names


def read_sheet(path: Path, table: ScoreTable) -> list[Filled]:
    """Any file with `question_id` and `answer` will do. An answer is a letter, an option's text, or written out."""
    lines = list(_lines(path, table))
    if table.is_written:
        return [Filled(place, row, _written(text, table, row), chosen_by) for place, row, text, chosen_by in lines]
    readings = [_readings(text, table, row) for _, row, text, _ in lines]
    # Where an option's text is another's letter, the rest of the sheet shows which of the two its writer used.
    habits = {next(iter(found)) for found in readings if len(found) == 1} - {"no option"}
    filled = []
    for (place, row, text, chosen_by), found in zip(lines, readings, strict=True):
        if len(set(found.values())) > 1 and len(habits) != 1:
            raise InputError(f"{place}: {text!r} is one option's letter and another's text; write it as ({text})")
        if not found:
            last, known = LETTERS[table.counts[row] - 1], table.question_ids[row] in table.wording
            wanted = f"a letter from A to {last}" + (", or an option's text" if known else "")
            raise InputError(f"{place}: the answer {text[:60]!r} should be {wanted}")
        filled.append(Filled(place, row, found[min(found, key=lambda way: way not in habits)], chosen_by))
    return filled


def _lines(path: Path, table: ScoreTable) -> Iterator[tuple[str, int, str, str]]:
    by_id = {name: row for row, name in enumerate(table.question_ids)}
    by_key = {_key(table, row): row for row in range(len(table))}
    for line, cells in read_rows(path, _is_header, "the columns question_id and answer"):
        place, name = f"{path}, line {line}", cell_text(cells.get("question_id")).strip()
        key, text = cell_text(cells.get(KEY)).strip().lower(), cell_words(cells.get("answer"))
        if (row := by_key.get(key, by_id.get(name))) is not None:
            yield place, row, text, cell_text(cells.get(ROUND)).strip()
        elif text or key:
            raise InputError(f"{place}: the scores have no question {name[:60]!r}; give those that it was chosen from")


def _written(text: str, table: ScoreTable, row: int) -> int:
    key, (_, *given, _) = matcher(table.same_answer).key, table.wording[table.question_ids[row]].options
    if (answer := as_proposal(text).answer) is None:
        return NO_ANSWER
    unseen = NO_ANSWER if answer == "?" else len(given) + 1
    return next((place for place, one in enumerate(given, 1) if key(one) == key(answer)), unseen)


def _readings(text: str, table: ScoreTable, row: int) -> dict[str, int]:
    """The answer that each way of reading gives, where it gives one."""
    words, found = table.wording.get(table.question_ids[row]), {}
    if (letter := text.upper().removeprefix("OPTION ").strip("(). ")) in LETTERS[: table.counts[row]]:
        found["letter"] = LETTERS.index(letter)
    if text and words and not (found and text.startswith("(")):
        # A cell that is copied from the sheet may have the apostrophe that kept it from being a formula.
        rows = [Labelled("", one, words.options) for one in (text, text.removeprefix("'"))]
        if matches := [answer for answer in read_as("text", rows) if answer is not None]:
            found["text"] = matches[0]
    if found:
        return found
    if loosely(text) in (*SURELY_NO_OPTION, *MAYBE_NO_OPTION):
        return {"no option": NONE_APPLIES}
    return {"no option": NO_ANSWER} if text.casefold() in PASSED_OVER else {}
