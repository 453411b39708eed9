"""Questions from a user's own file, or from a data set in the shape in which it was published."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from curatedecide.data.answer_places import evenly_placed
from curatedecide.data.answers import Labelled, loosely, resolve_answers, usual_spellings
from curatedecide.data.cells import Cells, Row, cell_text, cell_words, column_name
from curatedecide.data.columns import Columns, answer_cell
from curatedecide.data.label_sets import class_names, labels_from_answers, read_labels
from curatedecide.data.layout import FIRST_OF_A_PAIR, MAYBE_NO_OPTION, SURELY_NO_OPTION, Layout
from curatedecide.data.logged import is_logged, mark_unoffered_answers, read_log
from curatedecide.data.options import Listed, parsed, row_options, shuffled, split_lettered, with_distractors
from curatedecide.data.questions import NO_ANSWER, NONE_APPLIES, LabelledQuestion, QuestionSet
from curatedecide.data.rows import NoHeaderError, read_rows
from curatedecide.data.written_answers import look_written, written_answers
from curatedecide.errors import InputError
from curatedecide.members.request import Message, parse_options


class Placed(NamedTuple):
    """A row, with its number among all rows and where it is in its file."""

    number: int
    place: str
    cells: Cells


class Asked(NamedTuple):
    """What a row shows a model. `listed` is None where all rows share a label set."""

    question: str
    listed: Listed | None


def read_own_data(paths: Sequence[Path], layout: Layout) -> QuestionSet:
    notes: list[str] = []
    source, (rows, are_corrections) = str(paths[0]), _usable_rows(paths, layout, notes)
    columns = Columns(source, [row.cells for row in rows], layout)
    asked = read_asked(columns, rows)
    own = [one.listed for one in asked if one.listed]
    answers: list[tuple[int, ...]]
    if (written := None if own else written_answers(columns, [row.cells for row in rows])) is not None:
        own, answers = [Listed(())] * len(rows), [(NO_ANSWER,)] * len(rows)
    elif own and all(listed.right is not None for listed in own):
        answers = [listed.right if listed.right and len(listed.right) == 1 else () for listed in own]
    else:
        own, answers = _with_answers(paths, columns, rows, own, notes)
    columns.find_the_rest()

    questions: dict[str, LabelledQuestion] = {}
    further: dict[str, tuple[int, ...]] = {}
    identifier, subject, history = (columns.used.get(role, [""])[0] for role in ("id", "subject", "history"))
    topics = usual_spellings(cell_words(row.cells.get(subject)) for row in rows if subject)
    for (number, place, cells), one, listed, answer in zip(rows, asked, own, answers, strict=True):
        key = cell_text(cells.get(identifier)).strip() if identifier else str(number)
        if not key or key in questions:
            raise InputError(f"{place}: its {identifier} {key!r} is empty or was used before")
        if answer:
            further |= {key: answer[1:]} if answer[1:] else {}
            topic = topics[cell_words(cells.get(subject))] if subject else ""
            turns = parse_history(place, cells.get(history)) if history else ()
            questions[key] = LabelledQuestion(key, one.question, listed.options, answer[0], topic, turns)
    if not questions:
        raise InputError(f"{source} has no question with exactly one right answer")
    if left_out := len(rows) - len(questions):
        notes.append(f"{left_out:,} questions do not have exactly one right answer, and were left out.")
    _refuse_contradictions(columns, [one for one in questions.values() if one.answer != NO_ANSWER])
    known = {key: text for key, text in zip(questions, written or (), strict=False) if text}
    if blank := sum(one.answer == NO_ANSWER for one in questions.values()) - len(known):
        notes.append(f"{blank:,} questions have no answer. They are scored, and `label` chooses which to label.")
    return QuestionSet(
        evenly_placed(list(questions.values()), notes),
        notes=tuple(notes),
        columns=columns.used,
        unused=columns.unused,
        further_answers=further,
        written=None if written is None else known,
        are_corrections=are_corrections,
    )


def _file_rows(path: Path, layout: Layout, notes: list[str]) -> list[Row]:
    wanted = (
        f"a {layout.question_column or 'question'!r} and an {layout.answer_column or 'answer'!r} column (name others "
        "with --question-column and --answer-column)"
    )
    *stricter, last = layout.header_tests
    for is_header in stricter:
        with suppress(NoHeaderError):
            return list(read_rows(path, is_header, wanted, notes))
    return list(read_rows(path, last, wanted, notes))


def _usable_rows(paths: Sequence[Path], layout: Layout, notes: list[str]) -> tuple[list[Placed], bool]:
    """Of a log that has answers, only the rows that do; and whether they are corrections."""
    found = ((f"{path}, line {line}", row) for path in paths for line, row in _file_rows(path, layout, notes))
    rows = [Placed(number, *row) for number, row in enumerate(found)]
    if not rows:
        raise InputError(f"{paths[0]} has no questions")
    if not any(is_logged(row.cells) for row in rows):
        return rows, False
    if layout.is_for_learning:
        raise InputError(f"{paths[0]} mixes a decision log's lines with other rows; give them as separate files")
    answer, cells = column_name(layout.answer_column or "answer"), [row.cells for row in rows]
    log = read_log(cells, answer, notes, needs_answers=False)
    if not log.kept:
        raise InputError(f"{paths[0]} has no answers yet; fill in {answer!r} with the right option's name")
    if layout.answer_format in (None, "text"):
        mark_unoffered_answers([cells[index] for index in log.kept], answer, layout.options)
    return [rows[index] for index in log.kept], not log.is_fair


def read_asked(columns: Columns, rows: Sequence[Placed]) -> list[Asked]:
    """Each row's question, after its passage if it has one, and its own options."""
    columns.find_options()
    columns.find_question()
    may_mark = not columns.could_hold_answers
    asked = []
    for row in rows:
        try:
            question = _question(columns.used, row.cells)
            asked.append(Asked(question, _own_options(columns.used, row.cells, question, may_mark=may_mark)))
        except InputError as error:
            raise type(error)(f"{row.place}: {error}") from None
    marked = {one.listed and one.listed.right for one in asked}
    if "options" in columns.used and len(marked) == 1 and marked != {None} and len(asked) > 2:
        # Such sets list the right option first, and a model's liking for a letter would pass for skill.
        return [Asked(question, listed and shuffled(question, listed)) for question, listed in asked]
    if asked[0].listed or columns.layout.labels:
        return asked
    inline = list(takewhile(lambda parts: parts[1], (split_lettered(one.question) for one in asked)))
    if len(inline) < len(asked):
        return asked
    columns.take("options", columns.used["question"])
    return [_with_inline_options(*parts) for parts in inline]


def _question(used: Mapping[str, Sequence[str]], cells: Cells) -> str:
    if "context" not in used and isinstance(cell := cells.get(used["question"][0]), str) and (text := cell_words(cell)):
        return text
    parts = {name: _text(name, cells.get(name)) for name in (*used.get("context", ()), *used["question"])}
    if not parts[used["question"][0]]:
        raise InputError(f"its {used['question'][0]} is empty")
    # The two halves of a pair mean nothing without their names.
    is_pair = any(name in FIRST_OF_A_PAIR for name in parts)
    return "\n\n".join(f"{name.capitalize()}: {text}" if is_pair else text for name, text in parts.items() if text)


def _text(name: str, cell: Any) -> str:
    if isinstance(cell, dict):
        if "role" in cell and "content" in cell:
            return f"{cell['role']}: {_text(name, cell['content'])}"
        if not (fields := [field for field in ("text", "contexts") if field in cell]):
            raise InputError(f"its {name} is not text, but has the fields {', '.join(map(str, list(cell)[:10]))}")
        return _text(name, cell[fields[0]])
    if isinstance(cell, bytes):
        raise InputError(f"its {name} is not text")
    return "\n".join(_text(name, part) for part in cell) if isinstance(cell, list) else cell_words(cell)


def _own_options(used: Mapping[str, Sequence[str]], cells: Cells, question: str, *, may_mark: bool) -> Listed | None:
    if names := used.get("wrong answers"):
        wrong = [parsed(cells.get(name)) if name.endswith("s") else cells.get(name) for name in names]
        if len(names) == 1 and names[0].endswith("s") and isinstance(wrong[0], str):
            wrong = re.split(r"\||;\s|\n", wrong[0])
        return with_distractors(question, answer_cell(cells.get(used["answer"][0])), wrong)
    if not (names := used.get("options")):
        return None
    return row_options(
        cells.get(names[0]) if len(names) == 1 else [cells.get(name) for name in names], may_mark=may_mark
    )


def _with_inline_options(before: str, options: list[str]) -> Asked:
    question = re.sub(r"(?i)\s*(?:options|choices|answer choices):$", "", before.strip())
    options[-1] = re.sub(r"(?i)\s*\n(?:answer|a):$", "", options[-1])
    return Asked(
        question or "Which is right?",
        row_options({chr(ord("a") + place): text for place, text in enumerate(options)}, may_mark=False),
    )


def _with_answers(
    paths: Sequence[Path], columns: Columns, rows: Sequence[Placed], own: list[Listed], notes: list[str]
) -> tuple[list[Listed], list[tuple[int, ...]]]:
    """Each row's options and its answers. Only rows that share a label set may have several, or none that applies."""
    layout, shares_labels = columns.layout, not own
    if shares_labels and (layout.labels or layout.options):
        own = [read_labels(layout.labels) if layout.labels else Listed(layout.options)] * len(rows)
    columns.find_answer(own)
    if "answer" not in columns.used:
        return own, [(NO_ANSWER,)] * len(rows)
    (name,), answer_format = columns.used["answer"], layout.answer_format
    answers: list[tuple[int, ...]] = [()] * len(rows)
    given: list[tuple[int, str]] = []
    for index, row in enumerate(rows):
        cell = _answer(row, name, may_be_list=shares_labels)
        if cell is None and layout.is_for_learning:
            raise InputError(f"{row.place}: its {name} is empty")
        if cell is None:
            answers[index] = (NO_ANSWER,)
        elif isinstance(cell, list):
            given += [(index, cell_words(one)) for one in cell] if shares_labels else []
        elif (shares_labels or "decided" in row.cells) and _says_none_applies(
            cell_words(cell), own[index] if own else None, layout
        ):
            answers[index] = (NONE_APPLIES,)
        else:
            given.append((index, cell_words(cell)))
    if uncovered := answers.count((NONE_APPLIES,)):
        notes.append(f"{uncovered:,} rows are labelled as none of the options.")

    texts = [text for _, text in given]
    if given and (names := class_names(paths, name)) and not layout.labels:
        own, answer_format = (
            [Listed(parse_options(names))] * len(rows) if shares_labels else own,
            answer_format or "index0",
        )
    elif not own:
        _refuse_other_than_names(columns, texts)
        shared = labels_from_answers(texts, [rows[index].place for index, _ in given], notes) if texts else Listed(())
        own, answer_format = [shared] * len(rows), "text"
    labelled = [Labelled(rows[index].place, text, own[index].names, own[index].keys) for index, text in given]
    for (index, _), answer in zip(given, resolve_answers(labelled, answer_format) if labelled else (), strict=True):
        answers[index] += () if answer in answers[index] else (answer,)
    return own, answers


def _answer(row: Placed, name: str, *, may_be_list: bool) -> Any:
    cell = row.cells.get(name)
    if may_be_list and isinstance(cell, str) and cell.lstrip().startswith(('["', "['")):
        cell = parsed(cell)
    if (cell := answer_cell(cell)) == [] or not cell_text(cell).strip():
        return None
    if isinstance(cell, dict):
        raise InputError(f"{row.place}: its {name} is not a letter, an index or an option's text")
    return cell


@lru_cache(maxsize=4_096)
def _kind_of_none(text: str) -> str:
    label = loosely(text)
    return "surely" if label in SURELY_NO_OPTION else "maybe" if label in MAYBE_NO_OPTION else ""


def _says_none_applies(text: str, listed: Listed | None, layout: Layout) -> bool:
    """ "None" can be a label like any other, so it takes a list of the labels, or `fit`, to read it in this way."""
    if not (kind := _kind_of_none(text)):
        return False
    return loosely(text) not in map(loosely, listed.names) if listed else kind == "surely" or layout.is_for_learning


def _refuse_other_than_names(columns: Columns, answers: Sequence[str]) -> None:
    """Numbers stand for names that the file lacks, and other rows' written answers are no options."""
    (name,), counts = columns.used["answer"], Counter(map(loosely, answers))
    is_said_to_be_text = columns.layout.answer_format == "text"
    is_unnamed = all(re.fullmatch(r"\(?[a-z]\)?|[+-]?\d+([.,]\d+)?", label) for label in counts)
    is_scattered = look_written(name, answers)
    # One of several files to learn from may be all of one label, or all out of scope.
    is_too_few = len(counts) < 2 and not columns.layout.is_for_learning
    if is_too_few or is_scattered or (counts and is_unnamed and not is_said_to_be_text):
        raise InputError(
            f"{columns.source} has no options, and its {name} values are not a set of label names; give each row's "
            "options in columns A, B, ... or option_1, ..., or as a list in 'options'; or if all rows have the same "
            "options, list those in --labels FILE; or to have eval's models write their answers, add "
            "--answer-format written"
        )


def _refuse_contradictions(columns: Columns, questions: Sequence[LabelledQuestion]) -> None:
    """Where most rows read like another with a different answer, what tells them apart was not read."""
    answers: dict[object, list[int]] = {}
    for one in questions:
        answers.setdefault(
            (one.question, one.history, *[option.name for option in one.options[:1] + one.options[-1:]]), []
        ).append(one.answer)
    clashing = sum(len(own) for own in answers.values() if len(set(own)) > 1)
    if columns.unused and columns.layout.context_columns is None and 2 * clashing > len(questions) > 2:
        raise InputError(
            f"{columns.source}: most rows have the same {columns.used['question'][0]} as another, with a different "
            f"answer; if one of {', '.join(columns.unused[:20])} tells them apart, name it with --context-column, and "
            "if the file has a row for each option, give it one for each question"
        )


def parse_history(place: str, cell: Any) -> tuple[Message, ...]:
    try:
        return tuple(Message(str(turn["role"]), _text("history", turn["content"])) for turn in parsed(cell) or ())
    except KeyError, TypeError, ValueError:
        raise InputError(f"{place}: its history must be a list of messages with a role and content") from None
