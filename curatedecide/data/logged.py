"""The rows of a decision log that have answers, and whether those are a fair sample of its decisions."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from curatedecide.data.answers import loosely
from curatedecide.data.cells import Cells, cell_text, cell_words
from curatedecide.data.options import parsed, row_options
from curatedecide.members.request import Option
from curatedecide.team.decision_log import FEEDBACK, NO_OPTION

FEWEST_JUDGED = 5
# In standard errors: how much less sure the labelled decisions may be than the others, by chance.
MOST_CONFIDENCE_GAP = 3.0


class Logged(NamedTuple):
    """`kept` are the indices of the rows that have an answer. The log `is_partial` if some decision has none."""

    kept: list[int]
    is_fair: bool
    is_partial: bool


def is_logged(cells: Cells) -> bool:
    return "decided" in cells or FEEDBACK in cells


def read_log(rows: Sequence[Cells], answer: str, notes: list[str], *, needs_answers: bool) -> Logged:
    """Move feedback onto its decision's row, with its time, and return the rows that have an answer.

    The latest feedback counts, and a decision that is logged twice counts once. Unless the caller `needs_answers`, a
    log with none is kept whole.
    """
    indices = _find_distinct_decisions(rows, answer)
    decisions = {cell_text(rows[index].get("id")): rows[index] for index in indices}
    feedback, stray_count = [row for row in rows if cell_text(row.get(FEEDBACK))], 0
    for row in sorted(feedback, key=get_time):
        if decision := decisions.get(cell_text(row[FEEDBACK])):
            decision |= {answer: row.get("answer"), "time": row.get("time")}
        else:
            stray_count += 1
    if stray_count:
        notes.append(f"{stray_count:,} lines of feedback are about decisions that no log given has, and were left out.")
    if any(decisions):
        # A log may go back to a release that wrote no ids.
        for number, row in enumerate(rows):
            row["id"] = row.get("id") or str(number)
    blank = {index for index in indices if "decided" in rows[index] and not _has_both(rows[index], answer)}
    if not needs_answers and len(blank) == len(indices):
        return Logged([index for index in indices if cell_text(rows[index].get("question")).strip()], True, True)
    if blank:
        notes.append(f"{len(blank):,} logged decisions have no answer yet and were left out.")
    kept = [index for index in indices if index not in blank]
    labelled = [rows[index] for index in kept if "decided" in rows[index]]
    return Logged(kept, not _look_chosen(labelled, [rows[index] for index in blank], answer), bool(blank))


def parse_offered_options(row: Cells) -> tuple[Option, ...]:
    """Return the options of a logged call as they were offered, with any letters in their names."""
    options = parsed(row.get("options")) or []
    if not isinstance(options, list):
        return row_options(options, may_mark=False).options
    return tuple(
        Option(cell_words(option.get("name")), cell_text(option.get("description")))
        if isinstance(option, dict)
        else Option(cell_words(option))
        for option in options
    )


def mark_unoffered_answers(rows: Sequence[Cells], answer: str, team_options: Sequence[Option]) -> None:
    """For evaluation: an answer that is an option of the team or of another call says that none offered was right."""
    offers = [{loosely(option.name) for option in parse_offered_options(row)} for row in rows]
    known_names = {loosely(option.name) for option in team_options}.union(*offers)
    for row, offered in zip(rows, offers, strict=True):
        label = loosely(cell_text(row.get(answer)))
        if offered and label in known_names and label not in offered:
            row[answer] = NO_OPTION


def _find_distinct_decisions(rows: Sequence[Cells], answer: str) -> list[int]:
    """Return the indices of the rows that are not feedback. Of copies of a decision, the last with an answer counts."""
    indices: dict[str | int, int] = {}
    for index, row in enumerate(rows):
        if not cell_text(row.get(FEEDBACK)):
            key = (cell_text(row.get("id")) if "decided" in row else "") or index
            if key not in indices or cell_text(row.get(answer)).strip():
                indices[key] = index
    return sorted(indices.values())


def get_time(row: Cells) -> float:
    """Return when a line was written, or 0 if it does not say."""
    try:
        return float(row.get("time") or 0)
    except TypeError, ValueError:
        return 0.0


def _has_both(row: Cells, answer: str) -> bool:
    """A turn with no text is logged too, and no answer makes it a question."""
    return bool(cell_text(row.get(answer)).strip() and cell_text(row.get("question", "?")).strip())


def _look_chosen(labelled: Sequence[Cells], others: Sequence[Cells], answer: str) -> bool:
    """Staff tend to label the mistakes, or what the team was unsure of."""
    if len(labelled) < FEWEST_JUDGED:
        return False
    agreeing = statistics.fmean(
        loosely(cell_text(row[answer])) == loosely(cell_text(row["decided"])) for row in labelled
    )
    if agreeing < (0.5 if others else 0.1):
        return True
    chosen, rest = (
        [row["confidence"] for row in part if isinstance(row.get("confidence"), float)] for part in (labelled, others)
    )
    if min(len(chosen), len(rest)) < FEWEST_JUDGED:
        return False
    error = statistics.pstdev([*chosen, *rest]) * (1 / len(chosen) + 1 / len(rest)) ** 0.5
    return bool(statistics.fmean(rest) - statistics.fmean(chosen) > MOST_CONFIDENCE_GAP * error)
