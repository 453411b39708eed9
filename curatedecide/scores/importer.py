"""What an importer is. Each is a file in `importers/`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from curatedecide.scores.run_folder import Run
from curatedecide.scores.table import Wording


@dataclass
class Imported:
    """Each of the `parts` is a source's name, and its rows with a score table's columns."""

    parts: list[tuple[str, pa.Table]]
    wording: dict[str, Wording] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    runs: Sequence[Run] = ()


@dataclass(frozen=True)
class Importer:
    """`find(path)` gives the files or folders there that it can read, if any. `read(paths, known)` reads them.

    Importers take their turns by `order`, and `known` has the questions that earlier ones have read, by id.
    """

    find: Callable[[Path], Sequence[Path]]
    read: Callable[[Sequence[Path], Mapping[str, Wording]], Imported]
    order: int = 0
