"""A folder that `eval` wrote."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from curatedecide.errors import InputError
from curatedecide.scores.importer import Imported, Importer
from curatedecide.scores.run_folder import SCORES, Run, is_run, read_run
from curatedecide.scores.table import Wording


def find(path: Path) -> list[Path]:
    folder = path.parent if path.name == SCORES else path
    return [folder] if is_run(folder) else []


def _lists(column: pa.ChunkedArray) -> Iterator[list[str]]:
    """A row that repeats the one before is the same list, so a label set is in memory once."""
    before, converted = None, []
    for row in column:
        if before is None or not row.equals(before):
            before, converted = row, row.as_py()
        yield converted


def from_runs(runs: Sequence[Run]) -> Imported:
    imported = Imported([(run.source, run.scores) for run in runs], runs=runs)
    for run in runs:
        imported.notes += run.notes
        ids, texts = (run.questions[name].to_pylist() for name in ("question_id", "question"))
        for key, words in zip(ids, map(Wording, texts, _lists(run.questions["options"]), strict=True), strict=True):
            if imported.wording.setdefault(key, words) != words:
                raise InputError(
                    f"{run.source} has another question under the id {key!r}; these runs are on different data"
                )
    if len({run.taught for run in runs if run.calibrated}) > 1:
        raise InputError("these runs gave their options different examples, so no one team could repeat their scores")
    if len({run.prompt for run in runs}) > 1:
        imported.notes.append("The runs used different prompt settings; a team file records those of the first.")
    return imported


# First, since the others match their questions to these.
IMPORTER = Importer(find, lambda folders, _: from_runs([read_run(folder) for folder in folders]), order=-100)
