"""Questions that have no options, and whose answers are written out."""

import json
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from curatedecide.data.answers import loosely
from curatedecide.data.cells import LONGEST_LABEL, Cells, cell_text, column_name
from curatedecide.data.columns import Columns, answer_cell
from curatedecide.data.layout import ANSWER, CLASS, LIST, RARER_ANSWER, RIGHT_ANSWER
from curatedecide.members.written import as_proposal

# In order of preference: a set may give both its final answer and a worked solution.
WRITTEN = (
    "final_answer",
    *RIGHT_ANSWER,
    "ground_truth",
    "output",
    "expected",
    "solution",
    "targets",
    "correct_answers",
)
# So many different numbers are results, and not the indices of a label set.
FEWEST_RESULTS = 12


def look_written(column: str, answers: Sequence[str]) -> bool:
    """Whether other rows' answers would make no sense as options: most are met only once."""
    counts = Counter(map(loosely, answers))
    is_answer = column in WRITTEN or statistics.fmean(map(len, counts or [""])) > LONGEST_LABEL
    return is_answer and len(counts) > 2 and 2 * list(counts.values()).count(1) > len(answers)


def written_answers(columns: Columns, rows: Sequence[Cells]) -> list[str | None] | None:
    """Each row's final answer, where it has one. None if the rows share a label set, or may."""
    layout = columns.layout
    is_said = layout.is_written
    if not layout.may_be_written or (not is_said and (layout.answer_format or layout.labels or layout.options)):
        return None
    named = [] if layout.says_unlabelled else [column_name(layout.answer_column)] if layout.answer_column else None
    usual = (*WRITTEN, *ANSWER, *CLASS) if is_said else WRITTEN
    if not (names := columns.free(usual)[:1] if named is None else named):
        is_asked = columns.used["question"][0] in ("question", "problem") and not columns.free(
            (*ANSWER, *CLASS, *RARER_ANSWER, *LIST)
        )
        return [None] * len(rows) if is_said or is_asked else None
    answers = [_final(row.get(names[0])) for row in rows]
    known = [answer for answer in answers if answer]
    are_results = len(set(known)) >= FEWEST_RESULTS and all(re.fullmatch(r"[-+\d.,/]+", one) for one in known)
    are_letters = all(len(one) == 1 and one.isalpha() for one in known)
    if not (is_said or (are_results and names[0] in WRITTEN) or (look_written(names[0], known) and not are_letters)):
        return None
    columns.take("answer", names)
    return answers


def _final(cell: Any) -> str | None:
    cell = answer_cell(cell)
    return as_proposal(json.dumps(cell) if isinstance(cell, dict | list) else cell_text(cell)).answer
