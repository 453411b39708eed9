"""The vectors of a team's examples, kept beside its file so that loading it embeds nothing again."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from curatedecide.errors import ConfigError, LimitError
from curatedecide.files import OutputKind, reading, replacing
from curatedecide.members.text_vectors import StoredVectors

FORMAT_VERSION = 1
MAX_BYTES = 1 << 31
_MARK = "curatedecide_format"

# An archive starts with the name of its first entry.
VECTOR_FILE = OutputKind("a team's vectors", lambda start: _MARK in start[:100])


def vector_path(team_file: Path) -> Path:
    return team_file.with_name(f"{team_file.name}.npz")


def write_vectors(path: Path, vectors: Mapping[str, StoredVectors]) -> None:
    arrays = {_MARK: np.array(FORMAT_VERSION), "members": np.array(list(vectors), str)}
    for number, stored in enumerate(vectors.values()):
        arrays |= {f"keys_{number}": stored.keys, f"vectors_{number}": stored.vectors}
    with replacing(path, VECTOR_FILE) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_vectors(path: Path) -> dict[str, StoredVectors]:
    """Nothing if there is no such file: the examples are in the team file, and can be embedded again."""
    if not path.is_file():
        return {}
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size <= MAX_BYTES:
            return _read(path)
    except KeyError, TypeError, ValueError, EOFError, MemoryError, zipfile.BadZipFile:
        raise ConfigError(
            f"{path} is damaged or from a later release; delete it, and the team will do without"
        ) from None
    raise LimitError(f"{path} holds more than the limit of {MAX_BYTES >> 30} GiB")


def _read(path: Path) -> dict[str, StoredVectors]:
    with np.load(path, allow_pickle=False) as arrays:
        if int(arrays[_MARK]) != FORMAT_VERSION:
            raise ValueError
        members = enumerate(arrays["members"].tolist())
        return {name: StoredVectors(arrays[f"keys_{number}"], arrays[f"vectors_{number}"]) for number, name in members}
