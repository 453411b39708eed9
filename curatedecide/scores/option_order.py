"""Rows that name their options may list them in any order. Each question keeps the order in which it was first met."""

from typing import Any

import pyarrow as pa

from curatedecide.data.answers import folded
from curatedecide.errors import InputError
from curatedecide.scores.table import Wording


def in_known_order(source: str, part: pa.Table, wording: dict[str, Wording]) -> pa.Table:
    """The rows with their scores and answers moved to match. New questions' options are added to `wording`."""
    if not {"question_id", "logprobs", "options"} <= set(part.column_names) or part["options"].null_count == len(part):
        return part
    rows = part.to_pylist()
    if not any(row["options"] for row in rows):
        return part
    moved = [_reorder(f"{source}, line {row.get('line', number)}", row, wording) for number, row in enumerate(rows, 1)]
    return pa.Table.from_pylist(rows, part.schema) if any(moved) else part


def _reorder(place: str, row: dict[str, Any], wording: dict[str, Wording]) -> bool:
    names, scores = row["options"], row["logprobs"] or ()
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        return False
    if len(names) != len(scores):
        problem = (
            f"has {len(names)} options and {len(scores)} logprobs"
            if names
            else 'needs its options as a list, such as ["yes", "no"]'
        )
        raise InputError(f"{place}: it {problem}")
    known = wording.setdefault(str(row["question_id"]), Wording("", names)).options
    if known == names or (own := list(map(folded, names))) == (usual := list(map(folded, known))):
        return False
    if sorted(own) != sorted(usual):
        raise InputError(f"{place}: question {row['question_id']!r} has other options elsewhere, such as {known[0]!r}")
    # Options that share a name keep their order.
    by_name = [sorted(range(len(own)), key=listed.__getitem__) for listed in (usual, own)]
    order = [old for _, old in sorted(zip(*by_name, strict=True))]
    row["logprobs"] = [scores[old] for old in order]
    if row.get("answer") in order:
        row["answer"] = order.index(row["answer"])
    return True
