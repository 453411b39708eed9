"""A run's folder: its three tables and `run.json`."""

import json
from collections.abc import Collection, Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from curatedecide.data.questions import NONE_APPLIES, LabelledQuestion, Taught
from curatedecide.data.rows import read_parquet
from curatedecide.errors import InputError, RunError, reported_as
from curatedecide.files import read_text, replacing
from curatedecide.members.request import PromptSettings, refers_to_others
from curatedecide.members.scorer import Scores
from curatedecide.members.settings import BackendSettings
from curatedecide.members.written import Proposal
from curatedecide.policy.plan import as_in_format_1

FORMAT_VERSION = 2
READABLE_VERSIONS = (1, 2)
SCORES, SHORTLISTS, QUESTIONS, RECORD = (
    "scores.parquet",
    "shortlists.parquet",
    "questions.parquet",
    "run.json",
)

_REPLY = [
    ("logprobs", pa.list_(pa.float64())),
    ("bounds", pa.list_(pa.bool_())),
    ("picks_only", pa.bool_()),
    ("input_tokens", pa.int64()),
    ("output_tokens", pa.int64()),
    ("cost", pa.float64()),
]
_NAMES = [("question_id", pa.string()), ("model", pa.string())]
SCORES_SCHEMA = pa.schema(
    [
        *_NAMES,
        ("subject", pa.string()),
        ("answer", pa.int64()),
        *_REPLY,
        ("in_scope", pa.float64()),
        ("out_of_scope", pa.bool_()),
    ]
)
RESPONSES_SCHEMA = pa.schema(
    [
        *_NAMES,
        *((name, pa.string()) for name in ("subject", "question", "answer", "response", "reasoning", "problem")),
        *_REPLY[3:],
    ]
)
SHORTLISTS_SCHEMA = pa.schema([*_NAMES, ("shown", pa.list_(pa.int64())), *_REPLY])


class Run(NamedTuple):
    source: str
    scores: pa.Table
    shortlists: pa.Table
    questions: pa.Table
    prompt: PromptSettings
    settings: Mapping[str, Any]
    backends: Mapping[str, BackendSettings]
    calibrated: frozenset[str] = frozenset()
    taught: Taught = Taught()
    notes: Sequence[str] = ()


def reply_row(
    model: str, question: LabelledQuestion, shown: Sequence[int], scores: Scores, logprobs: list[float]
) -> dict[str, Any]:
    """A row for either table of scores; each schema takes the columns that it has."""
    return {
        "question_id": question.id,
        "model": model,
        "subject": question.subject,
        "answer": None if question.answer < 0 else question.answer,
        "out_of_scope": question.answer == NONE_APPLIES,
        "in_scope": scores.in_scope,
        "shown": shown,
        "logprobs": logprobs,
        "bounds": scores.bounds,
        "picks_only": scores.logprobs is None,
        "input_tokens": scores.usage.input_tokens,
        "output_tokens": scores.usage.output_tokens,
        "cost": scores.usage.cost,
    }


def response_row(model: str, question: LabelledQuestion, answer: str | None, scores: Scores) -> dict[str, Any]:
    response, reasoning, problem, _ = scores.proposal or Proposal(None)
    said = {"response": response, "reasoning": reasoning, "problem": problem}
    return reply_row(model, question, (), scores, []) | said | {"question": question.question, "answer": answer}


def questions_table(questions: Sequence[LabelledQuestion]) -> pa.Table:
    return pa.table(
        {
            "question_id": [one.id for one in questions],
            "subject": [one.subject for one in questions],
            "question": [one.question for one in questions],
            "options": [[option.text for option in one.options] for one in questions],
            "answer": [None if one.answer < 0 else one.answer for one in questions],
            "refers_to_others": [refers_to_others(one.options) for one in questions],
        }
    )


def is_run(folder: Path) -> bool:
    return (folder / RECORD).is_file()


def _record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads(read_text(folder / RECORD))
        found = record["format_version"]
    except KeyError, TypeError, json.JSONDecodeError:
        raise InputError(f"{folder / RECORD} is damaged, or is not a run's record") from None
    if found not in READABLE_VERSIONS:
        raise InputError(
            f"{folder} has format {found!r}, and this release reads up to {FORMAT_VERSION}; upgrade curatedecide"
        )
    return dict(record)


def read_run(folder: Path) -> Run:
    record = _record(folder)
    if not (folder / SCORES).exists():
        raise InputError(f"the run in {folder} has not finished; run the same eval command again to resume it")
    with reported_as(InputError, str(folder / RECORD)):
        prompt = PromptSettings.model_validate(record.get("prompt", {}))
        backends = {name: BackendSettings.model_validate(one) for name, one in record.get("backends", {}).items()}
        taught = TypeAdapter(Taught).validate_python(record.get("taught", ()))
    if record["format_version"] == 1:
        embedders = [name for name in record.get("models", ()) if name.startswith("embed:")]
        backends |= {name: as_in_format_1(name, backends.get(name, BackendSettings())) for name in embedders}
    notes = []
    if failures := record.get("failures"):
        notes.append(f"{len(failures):,} calls failed in {folder}; running its eval again retries them.")
    if not record.get("finished"):
        notes.append(f"The last eval into {folder} did not finish, so these are its earlier scores.")
    scores, shortlists, questions = (read_parquet(folder / name) for name in (SCORES, SHORTLISTS, QUESTIONS))
    return Run(
        str(folder / SCORES),
        scores,
        shortlists,
        questions,
        prompt,
        record.get("settings", {}) | {"seed": record.get("seed", 0)},
        backends,
        frozenset(record.get("calibrated", ())),
        taught,
        notes,
    )


def conflict(folder: Path, record: Mapping[str, Any], stale: Mapping[str, Collection[str]]) -> str | None:
    """Why this run would lose scores that the folder holds. `stale` has the batches that each model disagrees with."""
    if not is_run(folder):
        taken = any((folder / name).exists() for name in (SCORES, SHORTLISTS, QUESTIONS))
        return "already holds tables that are not this run's" if taken else None
    old = _record(folder)
    if not (folder / SCORES).exists():
        return None
    before, after = (_comparable(one["settings"]) for one in (old, record))
    changed = [name for name, value in after.items() if before.get(name) != value]
    # A later release may have added a prompt setting.
    old["prompt"] = PromptSettings.model_validate(old["prompt"]).model_dump(mode="json")
    changed += [name for name in ("prompt", "seed") if old[name] != record[name]]
    for name in read_parquet(folder / SCORES)["model"].unique().to_pylist():
        if name not in record["models"] or record["models"][name] != old["models"].get(name, record["models"][name]):
            changed.append(f"model {name}")
        elif set(old.get("batches", {}).get(name, [""])) & set(stale.get(name, ())):
            changed.append(f"the weights behind {name}")
    return f"holds a different run (it differs in {', '.join(changed)})" if changed else None


def _comparable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The data's path does not matter, and what matters of a member's backend is in its fingerprint."""
    team = settings.get("team")
    team = team and team | {"stages": [stage | {"backend": None} for stage in team["stages"]]}
    return {**settings, "data": None, "team": team}


def claim(folder: Path, record: Mapping[str, Any], stale: Mapping[str, Collection[str]]) -> None:
    """Take the folder for this run. Finished scores, and their record, stay as they are until there are new ones."""
    if problem := conflict(folder, record, stale):
        raise RunError(f"{folder} {problem}; choose another --out")
    if not (folder / SCORES).exists():
        _write_record(folder, {**record, "finished": False, "failures": []})


def write_run(folder: Path, run: Run, record: Mapping[str, Any]) -> None:
    """The scores go last of the tables, since a folder without them is taken to be unfinished."""
    for name, table in ((QUESTIONS, run.questions), (SHORTLISTS, run.shortlists), (SCORES, run.scores)):
        with replacing(folder / name, None) as draft:
            pq.write_table(table, draft)
    _write_record(folder, {**record, "finished": True})


def _write_record(folder: Path, record: Mapping[str, Any]) -> None:
    versions = {}
    for package in ("curatedecide", "numpy", "torch", "transformers", "vllm", "litellm"):
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            continue
    with replacing(folder / RECORD, None) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, "versions": versions, **record}, indent=1))
