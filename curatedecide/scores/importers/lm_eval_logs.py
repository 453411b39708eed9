"""Importing lm-evaluation-harness sample logs, from 2023's on."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import pyarrow as pa

from curatedecide.data.categories import CATEGORIES
from curatedecide.data.cells import Row, cell_text, cell_words
from curatedecide.data.columns import Columns
from curatedecide.data.json_files import json_rows, unnested
from curatedecide.data.layout import Layout
from curatedecide.data.own_data import Asked, Placed, read_asked
from curatedecide.data.rows import JSON_FILES, check_size
from curatedecide.errors import InputError
from curatedecide.files import read_text
from curatedecide.members.references import without_own_labels
from curatedecide.scores.importer import Imported, Importer
from curatedecide.scores.lm_eval_samples import (
    UnusableTaskError,
    continuations,
    is_generative,
    response_rows,
    score_rows,
)
from curatedecide.scores.run_folder import SCORES
from curatedecide.scores.table import Wording

_DATED_NAME = re.compile(r"samples_(?P<task>.+)_(?P<date>\d{4}-\d\d-\d\dT[\d.-]+)")
_OLD_NAME = re.compile(r"pretrained(?:=|__)(?P<model>[^,]+?)(?:,.*?)?(?<!_)_(?P<task>mmlu_.+|[a-z]+(?:_[a-z]+)*)")


def find_logs(path: Path) -> list[Path]:
    if (path / SCORES).is_file():
        return []
    candidates = sorted(path.rglob("*.jsonl")) if path.is_dir() else [path]
    return [file for file in candidates if file.suffix.lower() in JSON_FILES and _is_log(file)]


def _is_sample(names: Collection[str]) -> bool:
    return "doc_id" in names and "filtered_resps" in names


def _is_log(path: Path) -> bool:
    check_size(path)
    first: Row = next(json_rows(path, _is_sample, []), (0, {}))
    return _is_sample(first[1])


class _QuestionIds:
    """One id for each question, whichever log or run it is met in. A question that is repeated has one each time."""

    def __init__(self, known: Mapping[str, Wording]) -> None:
        self._by_content: dict[str, list[tuple[str, str | None]]] = {}
        for key in sorted(known, key=lambda key: (len(key), key)):
            # Only MMLU's ids name a subject, and it has some questions under two.
            subject = key.rpartition("/")[0]
            self._by_content.setdefault(_content(known[key]), []).append(
                (key, subject if subject in CATEGORIES else None)
            )
        self._taken = set(known)

    def find(self, content: str, subject: str, number: str, met: set[str]) -> str:
        """`met` holds the ids that this log has already used."""
        entries = self._by_content.setdefault(content, [])
        key = next((key for key, own in entries if key not in met and own in (subject, None)), None)
        if key is None:
            key = f"{subject}/{number}"
            if key in self._taken:
                key += f"#{hashlib.sha256(repr((content, len(entries))).encode()).hexdigest()[:8]}"
            entries.append((key, subject))
            self._taken.add(key)
        met.add(key)
        return key


def import_logs(paths: Sequence[Path], known: Mapping[str, Wording]) -> Imported:
    """Questions are matched by their content, with each other's and with those already `known` by id."""
    imported, refusals, ids = Imported([]), [], _QuestionIds(known)
    runs: dict[tuple[str, Path, str], list[tuple[Path, list[dict[str, Any]]]]] = {}
    are_written = all(is_generative(list(islice(json_rows(path, _is_sample, []), 1))) for path in paths)
    for path in dict.fromkeys(paths):
        model, task, date = _names(path)
        samples, met = list(json_rows(path, _is_sample, [])), set[str]()
        try:
            if are_written:
                metric, (samples, rows) = "acc", response_rows(path, samples)
            else:
                metric, rows = score_rows(path, samples)
        except UnusableTaskError as error:
            refusals.append(error)
            continue
        if metric != "acc" and (note := f"The scores of {task} are those behind its {metric}.") not in imported.notes:
            imported.notes.append(note)
        for (_, sample), row, asked in zip(samples, rows, _wordings(samples), strict=True):
            words = None if are_written else _aligned(asked, continuations(sample), row)
            if are_written:
                row["question"] = "\n".join([asked.question, *(asked.listed.names if asked.listed else ())])
            subject = str(sample["doc"].get("subject") or task.removeprefix("mmlu_"))
            content = _content(words) if words else json.dumps(sample["doc"], sort_keys=True)
            row.update(question_id=ids.find(content, subject, cell_text(sample["doc_id"]), met), subject=subject)
            if words:
                imported.wording[row["question_id"]] = words
        runs.setdefault((model, path.parent.resolve(), date), []).append((path, rows))
    if refusals and not runs:
        raise refusals[0]
    imported.notes.extend(f"Left out: {error}." for error in refusals)

    # One model run twice on the same questions, say with 0 and 5 shots, is two members.
    covered = {run: {row["question_id"] for _, rows in files for row in rows} for run, files in runs.items()}
    for run, files in runs.items():
        name, folder, date = run
        rivals = [other for other in runs if other != run and other[0] == name and covered[other] & covered[run]]
        if rivals:
            name += f" ({date if any(other[1].name == folder.name for other in rivals) else folder.name})"
        for path, rows in files:
            imported.parts.append(
                (str(path), pa.Table.from_pylist(rows).append_column("model", pa.repeat(name, len(rows))))
            )
    return imported


def _content(words: Wording) -> str:
    options = without_own_labels([option.strip() for option in words.options])
    return cell_words("\n".join([" ".join(text.split()) for text in (words.question, *options)]))


def _wordings(samples: Sequence[Row]) -> list[Asked]:
    """Each question as `eval` would read it from the same data, if it could."""
    docs = [unnested(sample["doc"])[0] for _, sample in samples]
    layout = Layout(question_column="question" if docs and isinstance(docs[0].get("question"), str) else None)
    try:
        return read_asked(Columns("", docs, layout), [Placed(0, "", doc) for doc in docs])
    except InputError:
        return [Asked("", None)] * len(docs)


def _aligned(asked: Asked, scored: Sequence[str], row: dict[str, Any]) -> Wording | None:
    """Put the row's scores in the order of the question's options. None if they cannot be matched."""
    if not asked.listed or len(names := asked.listed.names) != len(row["logprobs"]):
        return None
    scored = list(without_own_labels([text.strip() for text in scored[: len(names)]]))
    if sorted(scored) == sorted(set(names)) and not _are_letters(scored):
        order = [scored.index(name) for name in names]
        row.update(logprobs=[row["logprobs"][place] for place in order], answer=order.index(row["answer"]))
    elif asked.listed.right is not None:
        return None  # The reader may have shuffled these.
    return Wording(asked.question, [option.text for option in asked.listed.options])


def _are_letters(texts: Sequence[str]) -> bool:
    return [text.strip("(). ").upper() for text in texts] == list(ascii_uppercase[: len(texts)])


def _names(path: Path) -> tuple[str, str, str]:
    """The model, the task and the run's date."""
    if old := _OLD_NAME.fullmatch(path.stem):
        return old["model"].replace("__", "/"), old["task"], ""
    dated, model = _DATED_NAME.fullmatch(path.stem), path.resolve().parent.name
    if not dated:
        return model, path.stem.removeprefix("samples_"), ""
    with suppress(InputError, KeyError, TypeError, ValueError):
        model = json.loads(read_text(path.with_name(f"results_{dated['date']}.json")))["model_name"] or model
    cached = re.search(r"models--([^/]+)", model)
    return cached[1].replace("--", "/") if cached else model, dated["task"], dated["date"]


IMPORTER = Importer(find_logs, import_logs)
