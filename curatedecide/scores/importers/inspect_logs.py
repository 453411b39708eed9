"""Importing inspect_ai's logs, in its .eval and .json formats, as a response table."""

import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from curatedecide.data.rows import MAX_FILE_BYTES, check_size
from curatedecide.errors import InputError, LimitError
from curatedecide.files import read_text, reading
from curatedecide.members.samples import sample_name
from curatedecide.scores.importer import Imported, Importer
from curatedecide.scores.table import Wording

type Json = Mapping[str, Any]

_VERDICTS = {
    "C": True,
    "I": False,
    "N": False,
    "1": True,
    "1.0": True,
    "True": True,
    "0": False,
    "0.0": False,
    "False": False,
}


def find_logs(path: Path) -> list[Path]:
    return [file for file in (sorted(path.rglob("*.*")) if path.is_dir() else [path]) if _is_log(file)]


def _is_log(path: Path) -> bool:
    if path.suffix.lower() != ".json" or not path.is_file():
        return path.suffix.lower() == ".eval"
    with reading(path), path.open("rb") as file:
        start = file.read(4_096)
    return all(field in start for field in (b'"version"', b'"eval"', b'"run_id"'))


def _contents(path: Path) -> Iterator[Json]:
    """The header, and then each sample. An archive's summaries will not do, as their texts are cut short."""
    check_size(path)
    if path.suffix.lower() == ".json":
        yield (log := json.loads(read_text(path)))
        yield from log.get("samples") or ()
        return
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            # A sample that was retried is there twice, and the later one counts.
            entries = {entry.filename: entry for entry in archive.infolist()}
            if max((entry.file_size for entry in entries.values()), default=0) > MAX_FILE_BYTES:
                raise LimitError(f"{path} holds a sample that is larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
            first = "header.json" if "header.json" in entries else "_journal/start.json"
            for name in (first, *(name for name in entries if name.startswith("samples/") and name.endswith(".json"))):
                yield json.loads(archive.read(entries[name]))
    except zipfile.BadZipFile as error:
        raise ValueError(error) from None


def _text(content: Any) -> str:
    """Of an input, which may be a list of messages, each with a list of parts."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    return _text(content.get("content", content.get("text", ""))) if isinstance(content, dict) else str(content)


def _row(task: str, model: str, sample: Json) -> dict[str, Any]:
    score: Json = next(iter((sample.get("scores") or {}).values()), {})
    target = sample.get("target")
    usage = (sample.get("model_usage") or {}).get(model, {})
    listed = [f"{chr(ord('A') + place)}. {text}" for place, text in enumerate(sample.get("choices") or ())]
    response = score.get("answer")
    return {
        "question_id": f"{task}/{sample['id']}",
        "model": sample_name(model, int(sample.get("epoch", 1))),
        "response": (sample.get("output") or {}).get("completion") if response is None else response,
        "answer": next(iter(target), None) if isinstance(target, list) else target,
        "question": "\n".join([_text(sample["input"]), *listed]),
        "subject": task,
        "logged_right": _VERDICTS.get(str(score.get("value"))),
        **{name: usage.get(name) for name in ("input_tokens", "output_tokens")},
        "cost": usage.get("total_cost"),
    }


def import_logs(paths: Sequence[Path], known: Mapping[str, Wording]) -> Imported:
    """Each further epoch is another sample of the model. Of several logs of one task and model, the latest counts."""
    logs: dict[tuple[str, str], list[tuple[str, Path, list[dict[str, Any]]]]] = {}
    for path in dict.fromkeys(paths):
        try:
            about = next(contents := _contents(path))["eval"]
            rows = [_row(about["task"], about["model"], one) for one in contents if not one.get("error")]
            logs.setdefault((about["task"], about["model"]), []).append((about["created"], path, rows))
        except InputError:
            raise
        except AttributeError, KeyError, TypeError, ValueError, RecursionError:
            raise InputError(f"{path} is damaged, or is not a log of inspect_ai") from None
    imported = Imported([])
    for (task, model), own in logs.items():
        met: set[tuple[str, str]] = set()
        for _, path, rows in sorted(own, key=lambda log: log[:2], reverse=True):
            if new := [row for row in rows if (row["question_id"], row["model"]) not in met]:
                imported.parts.append((str(path), pa.Table.from_pylist(new)))
            if len(new) < len(rows):
                imported.notes.append(f"{path.name} has answers of {model} to {task} that a later log replaces.")
            met.update((row["question_id"], row["model"]) for row in new)
    if not imported.parts:
        raise InputError(f"{paths[0]} has no samples; run its task with samples logged")
    return imported


# Before the harness's, which would read a whole .json file to find that it is not one of its own.
IMPORTER = Importer(find_logs, import_logs, order=-10)
