"""The decision log: JSON Lines that `fit` and `eval` read, once they have answers."""

import errno
import logging
import os
import time
from pathlib import Path

import orjson

from curatedecide.errors import ConfigError, InputError, RunError
from curatedecide.files import PRIVATE_MODE, OutputKind
from curatedecide.members.request import Request, check_texts
from curatedecide.team.decision import Decision

logger = logging.getLogger("curatedecide")


FEEDBACK = "feedback_for"
NO_OPTION = "out_of_scope"
MAX_ID_LENGTH, MAX_ANSWER_CHARACTERS = 128, 200_000
LINE_START = '{"answer":'
_LINE_STARTS = (f"{LINE_START}null", f'{LINE_START}"')


def starts_like_log_line(line: str) -> bool:
    """Whether it starts as a decision or its feedback is written, however early a failed write cut it."""
    return any(start.startswith(line[: len(start)]) for start in _LINE_STARTS)


def _is_log(text: str) -> bool:
    """It may have been labelled and saved again, or hold only the start of a line."""
    first = text.lstrip().partition("\n")[0]
    is_truncated = starts_like_log_line(first) and not first.rstrip().endswith("}")
    return '"decided"' in first or FEEDBACK in first or is_truncated


DECISION_LOG = OutputKind("a decision log", _is_log)


def check_feedback(decision_id: str, answer: str | None) -> None:
    """Raise `InputError` unless both values can be written to the log."""
    if not (isinstance(decision_id, str) and decision_id.isprintable() and 0 < len(decision_id) <= MAX_ID_LENGTH):
        raise InputError(f"decision_id must be a decision's id, of 1 to {MAX_ID_LENGTH} printable characters")
    if answer is not None and not (isinstance(answer, str) and answer.strip()):
        raise InputError("answer must be the right option's name, or None if no option was right")
    check_texts([answer or ""], "the feedback's answer", MAX_ANSWER_CHARACTERS)


class DecisionLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        # A pipe or a terminal, such as /dev/stdout, holds nothing to damage.
        self._is_stream = path.exists() and not path.is_file()
        if not self._is_stream:
            DECISION_LOG.check(path)
        try:
            self._append(b"")
        except OSError as error:
            raise ConfigError(f"cannot write the decision log {path}: {error.strerror}") from None

    def add(self, request: Request, decision: Decision, *, are_own: bool = False) -> None:
        """Options' examples are left out, and so are the descriptions of a team's own, which its file has."""
        self._write(
            {
                "answer": None,
                "id": decision.id,
                "question": request.question,
                "options": [
                    {"name": name, "description": description} if description and not are_own else name
                    for name, description, _ in request.options
                ]
                or None,
                "history": [turn._asdict() for turn in request.history],
                "decided": decision.choice,
                "confidence": decision.confidence,
                "in_scope": decision.in_scope,
                "abstained": decision.abstained,
                "degraded": decision.degraded,
                "time": time.time(),
            }
        )

    def add_feedback(self, identifier: str, answer: str) -> None:
        """A failure is raised, since the caller holds the only copy."""
        try:
            self._append(orjson.dumps({"answer": answer, FEEDBACK: identifier, "time": time.time()}) + b"\n")
        except OSError as error:
            raise RunError(f"cannot write the decision log {self.path}: {error.strerror}") from None

    def _write(self, line: dict[str, object]) -> None:
        try:
            self._append(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
        except OSError as error:
            # The decision is made and paid for, so a full disk must not lose it.
            logger.error("cannot write the decision log %s: %s", self.path, error.strerror)

    def _append(self, line: bytes) -> None:
        # One write in append mode, so that threads and processes can share the file. It holds users' text.
        mode = "ab" if self._is_stream else "a+b"
        with open(self.path, mode, buffering=0, opener=lambda name, flags: os.open(name, flags, PRIVATE_MODE)) as file:
            if line and not self._is_stream and file.seek(0, os.SEEK_END):
                # A failed write, or an editor, may have left the last line unended.
                file.seek(-1, os.SEEK_END)
                line = line if file.read(1) == b"\n" else b"\n" + line
            if file.write(line) < len(line):
                raise OSError(errno.ENOSPC, "only part of a line was written")
