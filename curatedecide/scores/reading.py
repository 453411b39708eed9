"""Reading SCORES: each path goes to its importer, and what they read becomes one table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from curatedecide.discovery import discover
from curatedecide.errors import InputError
from curatedecide.files import as_paths
from curatedecide.members.written import SameAnswer
from curatedecide.scores.assembly import assemble
from curatedecide.scores.importer import Imported, Importer
from curatedecide.scores.option_order import in_known_order
from curatedecide.scores.responses import assemble_responses, has_responses
from curatedecide.scores.shortlists import assemble_shortlists
from curatedecide.scores.table import ScoreTable, Wording

type ScoreSource = ScoreTable | str | Path | Iterable[str | Path]


def read_scores(sources: ScoreSource, *, same_answer: SameAnswer | None = None) -> ScoreTable:
    """One table from run folders, score or response tables, and logs. Shards, and runs of different models, merge.

    `same_answer` says which written answers are one, as for a `Team`.
    """
    if isinstance(sources, ScoreTable):
        return sources
    if not (paths := as_paths(sources)):
        raise InputError("give at least one run folder, score table or lm-evaluation-harness log")
    importers: list[Importer] = list(discover("curatedecide.scores.importers", "IMPORTER").values())
    found: dict[Importer, list[Path]] = {one: [] for one in sorted(importers, key=lambda one: one.order)}
    for path in paths:
        importer, files = _importer_for(path, found)
        found[importer] += files
    imports: list[Imported] = []
    for importer, files in found.items():
        if files:
            imports.append(importer.read(files, _wording(imports)))
    return merge(imports, same_answer)


def _importer_for(path: Path, importers: Iterable[Importer]) -> tuple[Importer, Sequence[Path]]:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    for importer in importers:
        if files := importer.find(path):
            return importer, files
    raise InputError(f"{path} is neither a run's folder nor a folder of lm-evaluation-harness or inspect_ai logs")


def _wording(imports: Sequence[Imported]) -> dict[str, Wording]:
    return {key: words for imported in reversed(imports) for key, words in imported.wording.items()}


def _assembled(imports: Sequence[Imported], same_answer: SameAnswer | None) -> ScoreTable:
    parts, wording = [part for one in imports for part in one.parts], _wording(imports)
    if not (written := [source for source, part in parts if has_responses(part.column_names)]):
        return ScoreTable(
            **assemble([(source, in_known_order(source, part, wording)) for source, part in parts]), wording=wording
        )
    if len(written) < len(parts):
        raise InputError(f"{written[0]} has written answers, and cannot be read together with scores for options")
    recorded = {run.settings.get("same_answer") for one in imports for run in one.runs}
    if len(recorded) > 1 and not same_answer:
        raise InputError("these runs compared answers in different ways; pass read_scores one as same_answer=")
    return ScoreTable(**assemble_responses(parts, same_answer or next(iter(recorded), None)))


def merge(imports: Sequence[Imported], same_answer: SameAnswer | None = None) -> ScoreTable:
    table, runs = _assembled(imports, same_answer), [run for imported in imports for run in imported.runs]
    table = replace(table, notes=(*table.notes, *(note for imported in imports for note in imported.notes)))
    if not runs:
        return table
    referring = {
        key
        for run in runs
        for key in run.questions["question_id"].filter(run.questions["refers_to_others"]).to_pylist()
    }
    return replace(
        table,
        cross_referring=np.array([key in referring for key in table.question_ids]),
        shortlists=assemble_shortlists(pa.concat_tables([run.shortlists for run in runs])),
        prompt=runs[0].prompt,
        calibrated=frozenset().union(*(run.calibrated for run in runs)),
        taught=next((run.taught for run in runs if run.calibrated), runs[0].taught),
        run_settings=runs[0].settings,
        backends={name: one for run in runs[::-1] for name, one in run.backends.items()},
    )
