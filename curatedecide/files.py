"""Reading and writing files so that failures are named, and nothing is lost or left half written."""

import csv
import glob
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from curatedecide.errors import InputError, RunError

if sys.platform != "win32":
    import fcntl

RECOGNISED_WITHIN_BYTES = 1 << 22
PRIVATE_MODE = 0o600


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def as_paths(given: str | Path | Iterable[str | Path]) -> list[Path]:
    return [Path(one).expanduser() for one in ([given] if isinstance(given, str | Path) else given)]


def read_text(path: Path) -> str:
    with reading(path):
        return path.read_text("utf-8-sig")


class OutputKind(NamedTuple):
    """A kind of file that we write. `recognises` is given the start of a file that is in the way."""

    name: str
    recognises: Callable[[str], bool]

    def check(self, path: Path) -> None:
        """Refuse to write over anything but an empty file, or one of this kind."""
        with reading(path):
            if not path.exists():
                return
            if path.is_file():
                with path.open(encoding="utf-8-sig", errors="replace") as file:
                    start = file.read(RECOGNISED_WITHIN_BYTES)
                if not start.strip() or self.recognises(start):
                    return
        raise InputError(f"{path} exists and is not {self.name}, so it is left as it is; choose another name")


@contextmanager
def replacing(path: Path, kind: OutputKind | None, *, is_private: bool = True) -> Iterator[Path]:
    """Yield a draft to write, which then replaces `path` atomically. No `kind` means that any file there is ours.

    A file that `is_private` holds users' text, and gets mode 0600. An existing file keeps its mode, unless the new one
    is private and that mode gives access to all users.
    """
    if kind:
        kind.check(path)
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_stale_drafts(target)
        with _create_draft(target, PRIVATE_MODE if is_private else 0o666) as draft:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file)
            if target.exists() and not (is_private and target.stat().st_mode & stat.S_IRWXO):
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def _create_draft(target: Path, mode: int) -> Iterator[Path]:
    """The draft is locked while its writer lives, which tells it from one that a killed process left."""
    while True:
        draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.draft")
        try:
            with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
                if sys.platform == "win32":
                    file.close()  # An open file cannot be renamed there.
                else:
                    with suppress(OSError):  # Some network file systems have no locks.
                        fcntl.flock(file, fcntl.LOCK_EX)
                # Another writer may have removed it as stale before it was locked.
                if draft.exists():
                    yield draft
                    return
        finally:
            draft.unlink(missing_ok=True)


def _remove_stale_drafts(target: Path) -> None:
    """Those of `target`, and of the files that are named after it, such as a team's arrays."""
    for draft in target.parent.glob(f".{glob.escape(target.name)}*.{'[0-9a-f]' * 8}.draft"):
        # The lock fails while the writer lives. On Windows, removing a file fails while it is open.
        with suppress(OSError):
            if sys.platform == "win32":
                draft.unlink()
            else:
                with draft.open("rb+") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    draft.unlink()


def write_csv(path: Path, kind: OutputKind, rows: Iterable[Iterable[object]]) -> None:
    """For a spreadsheet, which needs the byte-order mark, and would run a cell that starts like a formula."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@") else cell

    with replacing(path, kind) as draft, draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows(map(as_text, row) for row in rows)
