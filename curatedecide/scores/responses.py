"""A response table as a score table, in which each model picks among the distinct answers to a question.

Option 0 stands for no answer, and the last for one that nobody gave.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from curatedecide.errors import InputError, LimitError
from curatedecide.members.written import SameAnswer, as_proposal, matcher
from curatedecide.scores.assembly import MAX_SCORES, assemble, typed
from curatedecide.scores.columns import USAGE_COLUMNS, numbered
from curatedecide.scores.table import Wording
from curatedecide.stats.arrays import Floats, Integers

REQUIRED = ("question_id", "model", "response")
NO_RESPONSE, NOBODYS = "(no answer)", "(an answer that no model gave)"
# The share of a log's verdicts that our way of comparing answers may fail to repeat.
MOST_REGRADED = 0.05
_TYPES = {
    **dict.fromkeys((*REQUIRED, "answer", "question", "subject"), pa.string()),
    **dict.fromkeys(USAGE_COLUMNS, pa.float64()),
    "logged_right": pa.bool_(),
    "line": pa.int64(),
}


def has_responses(names: Sequence[str]) -> bool:
    return "response" in names and "logprobs" not in names


def assemble_responses(parts: Sequence[tuple[str, pa.Table]], same_answer: SameAnswer | None) -> dict[str, Any]:
    """A score table's fields. With no way of comparing given, the table's own answers choose it."""
    rows = pa.concat_tables([typed(source, part, _TYPES, REQUIRED) for source, part in parts])
    if not len(rows):
        raise InputError(f"{parts[0][0]} has no responses")
    texts, text = numbered(
        pa.chunked_array([*rows["response"].chunks, *rows["answer"].chunks], pa.string()).fill_null("")
    )
    finals = [as_proposal(one).answer for one in texts]
    logged = rows["logged_right"].cast(pa.float64()).to_numpy()
    found = []
    for way in [same_answer] if same_answer else _likely_ways(finals, text.reshape(2, -1), logged):
        kinds = _kinds(finals, matcher(way).key)[text].reshape(2, -1)
        found.append((int((logged == ((kinds[0] != kinds[1]) | (kinds[0] == 0))).sum()), way, kinds))
    regraded, way, kinds = min(found, key=lambda one: one[0])
    if regraded > MOST_REGRADED * len(rows) and not same_answer:
        raise InputError(
            f"{parts[0][0]}: comparing the answers' text gives another verdict than the log's on {regraded:,} of "
            f"{len(rows):,} rows, so votes cannot be counted; pass read_scores a function as same_answer="
        )

    ids, question = numbered(rows["question_id"].fill_null(""))
    distinct, firsts, which = np.unique(
        question * (width := len(texts) + 1) + kinds, return_index=True, return_inverse=True
    )
    owner, is_answer = distinct // width, distinct % width > 0
    counts = np.bincount(owner, is_answer, len(ids)).astype(np.int64) + 2
    place = (is_answer.cumsum() - np.concatenate([[0], (counts - 2).cumsum()])[owner]) * is_answer
    picks, answers = place[which].reshape(2, -1)
    fields = assemble(_as_scores(parts, rows, counts[question], picks, answers))

    options: list[list[str]] = [[NO_RESPONSE] for _ in ids]
    for row, number in zip(owner[is_answer].tolist(), text[firsts[is_answer]].tolist(), strict=True):
        options[row].append(finals[number] or "")
    has_text = rows["question"].is_valid()
    asked = dict(zip(*(rows[name].filter(has_text).to_pylist() for name in ("question_id", "question")), strict=True))
    wording = {key: Wording(asked.get(key, ""), [*own, NOBODYS]) for key, own in zip(ids, options, strict=True)}
    notes = [f"On {regraded:,} rows, comparing the answers' text gives another verdict than the log's."] * bool(
        regraded
    )
    return fields | {"wording": wording, "same_answer": way, "notes": (*fields["notes"], *notes)}


def _likely_ways(answers: Sequence[str | None], numbers: Integers, logged: Floats) -> list[SameAnswer]:
    """Outer spaces count if a right answer has some that a model wrote too. A log's verdicts may call for more."""
    matched = np.unique(numbers[0][numbers[0] == numbers[1]]).tolist()
    spaces_count = any(one and one.strip("\r\n") != one.strip() for one in map(answers.__getitem__, matched))
    return ["verbatim" if spaces_count else "exact", *([] if np.isnan(logged).all() else ["loose"])]


def _kinds(answers: Sequence[str | None], key: Callable[[str], Hashable]) -> Integers:
    """A number for each answer, shared by those that are the same. No answer is 0."""
    numbers: dict[Hashable, int] = {}
    kinds = [0 if one is None else numbers.setdefault(key(one), len(numbers) + 1) for one in answers]
    return np.array(kinds, np.int64)


def _as_scores(
    parts: Sequence[tuple[str, pa.Table]], rows: pa.Table, counts: Integers, picks: Integers, answers: Integers
) -> list[tuple[str, pa.Table]]:
    if (ends := np.concatenate([[0], counts.cumsum()]))[-1] > MAX_SCORES:
        raise LimitError(f"the table's rows × distinct answers come to {ends[-1]:,}; the limit is {MAX_SCORES:,}")
    scores = np.full(ends[-1], -np.inf)
    scores[ends[:-1] + picks] = 0.0
    rows = rows.drop_columns(["answer"]).append_column("answer", pa.array(answers, mask=answers == 0))
    rows = rows.append_column("logprobs", pa.LargeListArray.from_arrays(ends, scores))
    rows = rows.append_column("picks_only", pa.repeat(True, len(rows)))
    starts = np.cumsum([0, *(len(part) for _, part in parts)]).tolist()
    return [(source, rows.slice(start, len(part))) for (source, part), start in zip(parts, starts, strict=False)]
