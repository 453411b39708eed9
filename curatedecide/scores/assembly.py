"""From rows of scores, out of any number of files, to one checked score table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from curatedecide.data.answers import loosely
from curatedecide.data.questions import NO_ANSWER, NONE_APPLIES
from curatedecide.errors import InputError, LimitError
from curatedecide.members.request import MAX_OPTIONS
from curatedecide.scores.columns import USAGE_COLUMNS, numbered, padded, usage_of
from curatedecide.secrets import without_credentials
from curatedecide.stats.arrays import Flags, Integers, log_softmax
from curatedecide.stats.hashing import text_keys

MAX_MODELS = 500
MAX_SCORES = 250_000_000
# Two runs of one model differ by about this much from batching alone.
SAME_SCORES = 1e-3

_TYPES = {
    "question_id": pa.string(),
    "model": pa.string(),
    "logprobs": pa.large_list(pa.float64()),
    "answer": pa.int64(),
    "subject": pa.string(),
    "picks_only": pa.bool_(),
    "in_scope": pa.float64(),
    "out_of_scope": pa.bool_(),
    "line": pa.int64(),
    **dict.fromkeys(USAGE_COLUMNS, pa.float64()),
}
REQUIRED = tuple(_TYPES)[:3]


def assemble(parts: Sequence[tuple[str, pa.Table]]) -> dict[str, Any]:
    """A score table's fields. Each part is a source's name and its rows. Rows may repeat, but not disagree."""
    rows = pa.concat_tables([typed(source, part, _TYPES, REQUIRED) for source, part in parts])
    if not len(rows):
        raise InputError(f"{parts[0][0]} has no scores")
    ends = np.cumsum([len(part) for _, part in parts])

    def place(row: int) -> str:
        return f"{parts[int(np.searchsorted(ends, row, 'right'))][0]}, line {rows['line'][row]}"

    def refuse(bad: Flags | np.bool, problem: str | Callable[[int], str]) -> None:
        if bad.any():
            _fail(place(row := int(bad.argmax())), problem if isinstance(problem, str) else problem(row))

    for name in REQUIRED:
        refuse(rows[name].is_null().to_numpy(), f"its {name} is empty")
    (ids, question), (models, model) = numbered(rows["question_id"]), numbered(rows["model"])
    names, notes = _usual_names(models, model, question)
    models, renumbered = numbered(pa.chunked_array([names]))
    model = renumbered[model]
    has_answer = rows["answer"].is_valid().to_numpy()
    answer, count = rows["answer"].fill_null(NO_ANSWER).to_numpy(), pc.list_value_length(rows["logprobs"]).to_numpy()
    if len(models) > MAX_MODELS or count.max() > MAX_OPTIONS or len(models) * len(ids) * int(count.max()) > MAX_SCORES:
        size = f"{len(models):,} models × {len(ids):,} questions × {count.max():,} options"
        raise LimitError(
            f"the table has {size}; the limits are {MAX_MODELS} models, {MAX_OPTIONS:,} options and "
            f"{MAX_SCORES:,} in all"
        )
    refuse(
        has_answer & ((answer < 0) | (answer >= count)),
        lambda row: f"the answer {answer[row]} is not among its {count[row]} options; answers count from 0",
    )
    if (is_uncovered := rows["out_of_scope"].fill_null(False).to_numpy()).any():
        refuse(is_uncovered & has_answer, "it is marked out_of_scope, and has an answer too")
        has_answer, answer = has_answer | is_uncovered, np.where(is_uncovered, NONE_APPLIES, answer)
    scores = padded(rows["logprobs"], -np.inf)
    refuse(
        ~(scores < np.inf).all(1),
        "a logprob is NaN, null or +inf; write -inf (-Infinity in JSON) for probability 0",
    )
    refuse(np.isneginf(scores).all(1), "every logprob is -inf")
    real = np.arange(scores.shape[1]) < count[:, None]
    like_chances = (abs(scores.sum(1, where=real) - 1) < 0.02) & (scores.min(1, where=real, initial=0) >= 0)
    refuse(
        (np.bincount(model, ~like_chances) == 0)[model],
        "its model's logprobs are probabilities; take their logarithm",
    )
    scores = log_softmax(scores)

    # A question's answer may be on only some of its rows, and the first of those stands for the question.
    first = np.unique(question, return_index=True)[1]
    answered, places = np.unique(question[has_answer], return_index=True)
    first[answered] = np.flatnonzero(has_answer)[places]
    answer = np.where(has_answer, answer, answer[first][question])

    def refuse_differing(values: Integers, what: str) -> None:
        def problem(row: int) -> str:
            other = first[question[row]]
            if "response" in parts[0][1].column_names:
                return f"question {ids[question[row]]!r} has another answer at {place(other)}"
            return f"question {ids[question[row]]!r} has {what} {values[row]}, but {values[other]} at {place(other)}"

        refuse(values != values[first][question], problem)

    refuse_differing(answer, "the answer")
    refuse_differing(count, "an option count of")
    _, kept, twin = np.unique(model * len(ids) + question, return_index=True, return_inverse=True)
    if len(kept) < len(rows):
        refuse(
            abs(np.exp(scores) - np.exp(scores[kept[twin]])).max(1) > SAME_SCORES,
            lambda row: (
                f"{models[model[row]]} has other scores for question {ids[question[row]]!r} at "
                f"{place(kept[twin[row]])}; give the two runs different model names, as NAME and 'NAME (sample 2)'"
            ),
        )
        notes.append(f"{len(rows) - len(kept):,} duplicate rows with the same scores were counted once.")

    keys = text_keys(ids)
    order = np.argsort(keys)
    cell = model[kept], np.argsort(order)[question[kept]]
    logprobs = np.full((len(models), len(ids), scores.shape[1]), np.nan)
    logprobs[cell] = np.where(real[kept], scores[kept], np.nan)
    usage = np.full((len(models), len(ids), len(USAGE_COLUMNS)), np.nan)
    usage[cell] = usage_of(rows)[kept]
    in_scope = {}
    if rows["in_scope"].null_count < len(rows):
        given, scopes = rows["in_scope"].to_numpy(), np.full((len(models), len(ids)), np.nan)
        refuse((given < 0) | (given > 1), "its in_scope is not from 0 to 1")
        scopes[cell] = given[kept]
        in_scope = {name: own for name, own in zip(models, scopes, strict=True) if not np.isnan(own).all()}
    topics, topic = numbered(rows["subject"].fill_null(""))
    subject = np.zeros(len(ids), np.int64)
    named = (np.array(topics, object) != "")[topic]
    subject[question[named]] = topic[named] + 1
    return dict(  # noqa: C408
        models=models,
        question_ids=[ids[index] for index in order],
        keys=keys[order],
        answers=answer[first][order],
        counts=count[first][order],
        subjects=np.array(["", *topics], object)[subject[order]].tolist(),
        cross_referring=np.zeros(len(ids), bool),
        logprobs=logprobs,
        usage=usage,
        in_scope=in_scope,
        pickers=frozenset(models[index] for index in np.unique(model[rows["picks_only"].fill_null(False).to_numpy()])),
        notes=tuple(notes),
    )


def _usual_names(models: list[str], model: Integers, question: Integers) -> tuple[list[str], list[str]]:
    """Each model's name with no password, and notes. One that only fills the gaps of a name like it is that model."""
    names, notes, usual = list(map(without_credentials, models)), [], dict[str, int]()
    for number in np.argsort(-np.bincount(model), kind="stable").tolist():
        first = usual.setdefault(loosely(names[number]), number)
        if names[first] != names[number] and not np.isin(question[model == number], question[model == first]).any():
            notes.append(f"The model {names[number]!r} was read as {names[first]!r}.")
            names[number] = names[first]
    return names, notes


def _fail(place: str, problem: str) -> NoReturn:
    raise InputError(f"{place}: {problem}")


def typed(source: str, part: pa.Table, types: Mapping[str, pa.DataType], required: Sequence[str]) -> pa.Table:
    columns: dict[str, Any] = {}
    for name, kind in types.items():
        if name in part.column_names:
            try:
                columns[name] = part[name].cast(kind)
            except pa.ArrowException:
                _fail(source, f"the column {name} holds {part[name].type}, which cannot be read as {kind}")
        elif name in required:
            _fail(source, f"the table needs the columns {', '.join(required)}, and {name} is missing")
        else:
            columns[name] = np.arange(1, len(part) + 1) if name == "line" else pa.nulls(len(part), kind)
    return pa.table(columns)
