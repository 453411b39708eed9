"""The score store: every finished call, in SQLite, so that no model is asked the same thing twice."""

import asyncio
import hashlib
import math
import sqlite3
import struct
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson
from platformdirs import user_cache_path

from curatedecide.errors import RunError
from curatedecide.files import PRIVATE_MODE
from curatedecide.members.request import Option, Request
from curatedecide.members.scorer import Scores
from curatedecide.members.usage import Usage
from curatedecide.members.written import Proposal

FORMAT_VERSION = 2
LOCK_WAIT_SECONDS = 60
# Keys are random, so each row is written with a page of its own. A new store has small pages, and keeps many at hand.
PAGE_BYTES, BYTES_AT_HAND = 1 << 10, 1 << 26
# Each is two variables of a statement, of which old versions of SQLite allow 999.
KEYS_A_QUERY = 400
# A member that blocks the event loop makes one turn long, so only calls that end this soon after a commit wait.
SHARED_COMMIT_SECONDS = 0.02
_LAST_BATCH = b"\xff" * 8

_SCHEMA = """
CREATE TABLE IF NOT EXISTS scores (
    key BLOB PRIMARY KEY, logprobs BLOB, bounds BLOB, pick INTEGER,
    calls INTEGER, input_tokens INTEGER, output_tokens INTEGER, cost REAL
) WITHOUT ROWID
"""
_PROPOSALS = "CREATE TABLE IF NOT EXISTS proposals (key BLOB PRIMARY KEY, reply BLOB)"
_MIGRATIONS = (_SCHEMA, "ALTER TABLE scores ADD COLUMN in_scope REAL")


def store_folder(setting: str | Path | bool | None) -> Path | None:
    """True stands for the user's cache folder, and False for none."""
    return user_cache_path("curatedecide") if setting is True else Path(setting) if setting else None


@lru_cache(maxsize=64)
def _digest(fingerprint: str) -> bytes:
    return hashlib.sha256(fingerprint.encode()).digest()


@lru_cache(maxsize=64)
def _as_json(options: tuple[Option, ...], with_utterances: bool) -> orjson.Fragment:
    rows = [(name, description, examples if with_utterances else ()) for name, description, examples in options]
    return orjson.Fragment(orjson.dumps(rows))


def call_key(fingerprint: str, request: Request, *, reads_utterances: bool) -> bytes:
    """Covers all that can change a score. The chat prompt does not show the subject, so there it is left out."""
    subject = request.subject if request.style == "plain" else ""
    # Further parts join the key only where they are used, so that older keys stay as they were.
    further: list[object] = [request.nearest] if request.nearest else []
    further += [request.out_of_scope] if request.out_of_scope and reads_utterances else []
    further += ["proposes"] if request.proposes else []
    options = _as_json(request.options, bool(reads_utterances or request.nearest))
    fields = (request.question, options, request.history, request.examples, subject)
    manner = (request.instruction, request.style, request.rotations, *(["own labels"] if request.own_labels else []))
    content = orjson.dumps([*fields, *manner, *further], default=list)
    return hashlib.sha256(_digest(fingerprint) + content).digest()


def _read_proposal(reply: bytes) -> Scores:
    said, used = orjson.loads(reply)
    return Scores(usage=Usage(*used), proposal=Proposal(*said))


def _read_scores(packed: bytes | None, bounds: bytes | None, pick: int | None, *rest: Any) -> Scores:
    *usage, in_scope = rest
    logprobs = struct.unpack(f"<{len(packed) // 8}d", packed) if packed else None
    return Scores(logprobs, tuple(map(bool, bounds)) if bounds else None, pick, Usage(*usage), in_scope=in_scope)


class Store:
    """Several processes may share one. With no folder it lives in memory, for one run."""

    def __init__(self, folder: Path | None) -> None:
        self._place = folder / "scores.sqlite" if folder else ":memory:"
        self._new_scores: list[tuple[object, ...]] = []
        self._new_proposals: list[tuple[bytes, bytes]] = []
        self._last_commit = -math.inf
        with self._reporting():
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
                # It holds models' written answers. Closing an existing file would drop this process's SQLite locks.
                with suppress(FileExistsError):
                    Path(self._place).touch(PRIVATE_MODE, exist_ok=False)
            self._db = sqlite3.connect(
                self._place, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                self._db.close()
                raise RunError(f"{self._place} has format {version}, from a later release; upgrade curatedecide")
            if self._db.execute("SELECT 1 FROM sqlite_master, pragma_user_version WHERE user_version = 0").fetchone():
                self._db.close()
                raise RunError(f"{self._place} is some other program's database; choose another --store")
            self._db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
            self._use_write_ahead_log()
            self._db.execute("PRAGMA synchronous = NORMAL")
            pages = BYTES_AT_HAND // self._db.execute("PRAGMA page_size").fetchone()[0]
            self._db.execute(f"PRAGMA cache_size = {pages}")
            self._db.execute(f"PRAGMA wal_autocheckpoint = {pages}")
            if version < FORMAT_VERSION:
                self._upgrade()
            self._db.execute(_PROPOSALS)

    def _upgrade(self) -> None:
        self._db.execute("BEGIN IMMEDIATE")
        # Another process may have done it while this one waited for the lock.
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        for statement in _MIGRATIONS[version:]:
            self._db.execute(statement)
        self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self._db.execute("COMMIT")

    def _use_write_ahead_log(self) -> None:
        """With one, a commit survives `kill -9` without waiting for the disk."""
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                # When two processes make a store at once, SQLite refuses one of them without waiting.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def get(self, keys: Iterable[bytes], *, proposes: bool = False) -> dict[bytes, dict[bytes, Scores]]:
        """For each call, its scores in each batch that has it. A row's key is the call's, followed by its batch."""
        table, read = ("proposals", _read_proposal) if proposes else ("scores", _read_scores)
        found: dict[bytes, dict[bytes, Scores]] = {key: {} for key in keys}
        ordered = sorted(found)
        for start in range(0, len(ordered), KEYS_A_QUERY):
            some = ordered[start : start + KEYS_A_QUERY]
            with self._reporting():
                rows = self._db.execute(
                    f"SELECT column1, {table}.* FROM (VALUES {', '.join(['(?, ?)'] * len(some))}) "
                    f"CROSS JOIN {table} ON key BETWEEN column1 AND column2",
                    [end for key in some for end in (key, key + _LAST_BATCH)],
                ).fetchall()
            for key, whole_key, *columns in rows:
                found[key][whole_key[len(key) :]] = read(*columns)
        return found

    async def put(self, key: bytes, scores: Scores, batch: bytes = b"") -> None:
        """The row is committed when this returns. Calls that end in one turn of the event loop share a commit."""
        usage = scores.usage.calls, scores.usage.input_tokens, scores.usage.output_tokens, scores.usage.cost
        if scores.proposal:
            self._new_proposals.append((key + batch, orjson.dumps([list(scores.proposal), usage])))
        else:
            packed = scores.logprobs and struct.pack(f"<{len(scores.logprobs)}d", *scores.logprobs)
            bounds = bytes(scores.bounds) if scores.bounds else None
            self._new_scores.append((key + batch, packed, bounds, scores.pick, *usage, scores.in_scope))
        try:
            if time.monotonic() - self._last_commit < SHARED_COMMIT_SECONDS:
                await asyncio.sleep(0)
        finally:
            if self._new_scores or self._new_proposals:
                self._commit()

    def _commit(self) -> None:
        with self._reporting(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.executemany("INSERT OR IGNORE INTO scores VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", self._new_scores)
            self._db.executemany("INSERT OR IGNORE INTO proposals VALUES (?, ?)", self._new_proposals)
        self._new_scores, self._new_proposals, self._last_commit = [], [], time.monotonic()

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            cure = "free some space or choose another --store, then run the same command to resume"
            raise RunError(f"the store {self._place} failed ({error}); {cure}") from error
