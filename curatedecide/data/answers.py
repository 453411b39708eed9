"""Working out whether a file's answers are its own labels, letters, indices or the options' text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, cast

from curatedecide.errors import InputError
from curatedecide.members.references import own_label

type AnswerFormat = Literal["letter", "index0", "index1", "text", "written"]


OWN_LABELS = "the options' own labels"


class Labelled(NamedTuple):
    """`keys` are the labels that the file itself gives these options, in lower case."""

    place: str
    answer: str
    options: Sequence[str]
    keys: Sequence[str] = ()


def folded(label: str) -> str:
    """The same for labels that differ only in letter case, outer spaces or how an accent is encoded."""
    return unicodedata.normalize("NFC", label.strip().casefold())


def loosely(label: str) -> str:
    """The same for words that differ also in closing punctuation, quotes, or what stands between them."""
    label = unicodedata.normalize("NFKC", folded(label))
    if not re.search(r"[^\W\d]{2}", label):
        return label
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", label.rstrip(".,;:!?。").strip("\"'“”‘’ \u200b"))


def usual_spellings(labels: Iterable[str]) -> dict[str, str]:
    """For each label, the commonest of those that are `loosely` the same."""
    counts, usual = Counter(labels), dict[str, str]()
    ordered = sorted(counts, key=lambda label: (counts[label], label.isascii(), label), reverse=True)
    return {label: usual.setdefault(loosely(label), label) for label in ordered}


@lru_cache(maxsize=4_096)
def _bare(answer: str) -> str:
    """ "(B)", "Option B" and "b." are all b, and 2.0 is 2."""
    found = re.fullmatch(
        r"(?:(?:option|choice|answer)[ _]?)?\(?([a-z]|\d{1,4})(?:\.0+|[.)])?",
        unicodedata.normalize("NFKC", answer).lower(),
    )
    return found[1] if found else ""


def _key(row: Labelled) -> int:
    key = _bare(row.answer) or folded(row.answer)
    return row.keys.index(key) if key in row.keys else -1


def _letter(row: Labelled) -> int:
    return ord(bare) - ord("a") if (bare := _bare(row.answer)).isalpha() else -1


def _index(row: Labelled) -> int:
    return int(bare) if (bare := _bare(row.answer)).isdecimal() else -1


def _text(row: Labelled) -> int:
    if row.answer in row.options:
        return row.options.index(row.answer)
    for plain in (folded, loosely):
        options = list(map(plain, row.options))
        for answer in map(plain, (row.answer, own_label(row.answer)[1])):
            if options.count(answer) == 1:
                return options.index(answer)
    return -1


READINGS: dict[str, Callable[[Labelled], int]] = {
    "text": _text,
    "letter": _letter,
    "index0": _index,
    "index1": lambda row: _index(row) - 1,
}


def read_as(name: str, rows: Sequence[Labelled]) -> list[int | None]:
    """Each row's answer under one reading, or None where that does not fit."""
    read = _key if name == OWN_LABELS else READINGS[name]
    return [answer if 0 <= (answer := read(row)) < len(row.options) else None for row in rows]


def readings(rows: Sequence[Labelled], answer_format: str | None) -> list[str]:
    """The ways to try, the most trusted first."""
    if answer_format and answer_format not in READINGS:
        raise InputError(f"--answer-format must be one of {', '.join(READINGS)}")
    if answer_format:
        return [answer_format]
    return [OWN_LABELS, *READINGS] if all(row.keys for row in rows) else list(READINGS)


def resolve_answers(rows: Sequence[Labelled], answer_format: str | None) -> list[int]:
    """The 0-based answers. If two readings fit every row and differ, nothing is guessed."""
    names, fitting = readings(rows, answer_format), {}
    for name in names:
        # Most readings fail at once, and reading text is slow.
        if None not in read_as(name, rows[:20]) and None not in (answers := read_as(name, rows)):
            fitting[name] = cast("list[int]", answers)
            if name not in READINGS:
                break
    if not fitting:
        closest = min(names, key=lambda name: read_as(name, rows[:1_000]).count(None))
        row = rows[read_as(closest, rows).index(None)]
        raise InputError(
            f"{row.place}: the answer {row.answer[:60]!r} is not one of its {len(row.options)} options "
            f"(answers were read as {closest})"
        )
    first, *others = fitting.values()
    if any(other != first for other in others):
        flags = " or ".join(f"--answer-format {name}" for name in fitting)
        raise InputError(
            f"{rows[0].place}: answers such as {rows[0].answer!r} can be read in more than one way; say which "
            f"with {flags}"
        )
    return first
