"""One row's options, from each shape in which question sets are published."""

import ast
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from curatedecide.data.cells import cell_text, cell_words, column_name
from curatedecide.errors import InputError
from curatedecide.members.references import names_by_label, own_label, without_own_labels
from curatedecide.members.request import Option, depends_on_order, named_options, parse_options

_TEXT_FIELDS = ("name", "text", "texts", "choices", "option", "choice", "answer", "content", "value")
_KEY_FIELDS = ("label", "labels", "key", "letter", "id")
_SCORE_FIELDS = ("correct", "is_correct", "iscorrect", "score")
OPTION_STEMS = (
    "option", "options", "choice", "choices", "answer", "ending", "opt", "op", "ans", "sol", "solution", "alternative",
    "alt", "candidate", "mc_answer", "answer_option", "answer_choice", "response", "",
)  # fmt: skip
_NUMBERED = re.compile(rf"(?:({'|'.join(OPTION_STEMS)})_?|(\w+?)(?:_|(?=\d)))([a-z]|\d{{1,4}})(?:_text)?")
_INLINE_LABEL = re.compile(r"(?:^|(?<=\s))(\(?)([A-Za-z])( ?\)|[.:](?=\s))")


@dataclass(slots=True)
class Listed:
    """`keys` are the row's own labels for its options. `right` holds those that it marks as right, if it marks any."""

    options: tuple[Option, ...]
    keys: tuple[str, ...] = ()
    right: tuple[int, ...] | None = None
    names: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.names = [option.name for option in self.options]


def numbered_groups(names: Iterable[str]) -> dict[str, list[str]]:
    """For each stem, its names in order: a, b, c or option_1, option_2. A gap among them is an error."""
    places: dict[tuple[str, bool], dict[int, str]] = {}
    for name in names:
        if found := _NUMBERED.fullmatch(name):
            is_letter = found[3].isalpha()
            place = ord(found[3]) - ord("a") if is_letter else int(found[3])
            places.setdefault((found[1] or found[2] or "", is_letter), {})[place] = name
    groups = {}
    for (stem, is_letter), own in places.items():
        place, group = 0 if is_letter or 0 in own else 1, []
        while place in own:
            group.append(own[place])
            place += 1
        if group and place + 1 in own and stem in OPTION_STEMS:
            raise InputError(f"an option's column is missing between {group[-1]!r} and {own[place + 1]!r}")
        if len(group) > 1:
            groups[stem] = group
    return groups


def option_groups(groups: Mapping[str, list[str]]) -> list[list[str]]:
    return [group for stem, group in groups.items() if stem in OPTION_STEMS]


def parsed(cell: Any) -> Any:
    """A cell's JSON, or list as Python prints it. numpy prints no commas, which Python would read as one string."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{", "(")):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell, parse_int=str, parse_float=str)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = ast.literal_eval(cell.strip())
        if isinstance(value, list | tuple | dict) and (len(value) > 1 or not re.search(r"""['"]\s+['"]""", cell)):
            return value
    return cell


def split_lettered(text: str) -> tuple[str, list[str]]:
    """What comes before "(A) x (B) y", and those options. There are none unless it has two or more in turn."""
    best: list[re.Match[str]] = []
    runs: dict[tuple[str, str, bool], list[re.Match[str]]] = {}
    for found in _INLINE_LABEL.finditer(text):
        style, place = (found[1], found[3], found[2].isupper()), ord(found[2].lower()) - ord("a")
        if place == 0:
            runs[style] = [found]
        elif place == len(runs.get(style, ())):
            runs[style].append(found)
            best = runs[style]
    ends = [found.start() for found in best[1:]] + [len(text)]
    options = [text[found.end() : end].strip().rstrip(",;").strip() for found, end in zip(best, ends, strict=False)]
    return (text[: best[0].start()] if best else text), options


def row_options(cell: Any, *, may_mark: bool = True) -> Listed:
    """From a list, a dict, or text that holds one. Unless `may_mark`, scores do not give the answer."""
    cell = parsed(cell)
    if isinstance(cell, str):
        before, lettered = split_lettered(cell)
        if lettered and not before.strip() and "|" not in cell:
            return _listed(lettered, [chr(ord("a") + place) for place in range(len(lettered))])
        cell = cell.split("|") if "|" in cell else None
    if isinstance(cell, dict):
        return _from_dict(cell, may_mark=may_mark)
    if not isinstance(cell, list | tuple):
        raise InputError('its options must be a list, such as ["yes", "no"] or yes|no')
    if not (cell and isinstance(cell[0], dict) and all(isinstance(item, dict) for item in cell)):
        return _listed(cell)
    items = [{column_name(name): value for name, value in item.items()} for item in cell]
    key, score = (_field(items[0], names) for names in (_KEY_FIELDS, _SCORE_FIELDS))
    if not _field(items[0], _TEXT_FIELDS):
        return _listed([{**item, "name": item.get("label")} for item in items])
    keys = [item.get(key) for item in items] if key else ()
    return _listed(items, keys, [item.get(score) for item in items] if score and may_mark else ())


def _field(item: Mapping[str, Any], names: Sequence[str]) -> str | None:
    return next((name for name in names if name in item), None)


def _from_dict(cell: Mapping[Any, Any], *, may_mark: bool) -> Listed:
    named = {column_name(name): value for name, value in cell.items()}
    if (texts := _field(named, _TEXT_FIELDS)) and isinstance(named[texts], list):
        labels: list[Any] = next((named[name] for name in _KEY_FIELDS if isinstance(named.get(name), list)), [])
        # Labels that repeat, or come with no answer beside them, are marks: 1 for the right option.
        is_marks = {cell_text(label) for label in labels} <= {"0", "1"} and (may_mark or len(labels) > 2)
        return _listed(named[texts], () if is_marks else labels, labels if is_marks and may_mark else ())
    is_scored = bool(cell) and all(_score(value) is not None for value in cell.values())
    group = [] if is_scored and may_mark else _labels_among(named)
    if is_scored and len(group) < len(cell):
        return _listed(list(cell), (), list(cell.values()) if may_mark else ())
    if len(group) == len(cell) and not any(isinstance(value, Mapping) for value in cell.values()):
        keys = [found[3] for found in map(_NUMBERED.fullmatch, group) if found]
        return _listed([named[name] for name in group], keys)
    described = [value if isinstance(value, Mapping) else {"description": value} for value in cell.values()]
    return _listed([{**about, "name": name} for name, about in zip(cell, described, strict=True)])


def _labels_among(names: Iterable[str]) -> list[str]:
    """The keys that only label options, as A or option_1 does, and unlike tier_1."""
    return next(iter(option_groups(numbered_groups(names))), [])


def _score(value: Any) -> float | None:
    text = cell_text(value).strip().lower()
    with suppress(ValueError):
        return float({"true": "1", "false": "0"}.get(text, text))
    return None


def _option(item: Any) -> Option:
    if isinstance(item, str):
        return Option(cell_words(item))
    fields = item if isinstance(item, Mapping) else {"name": item}
    if isinstance(name := fields.get(_field(fields, _TEXT_FIELDS) or ""), list | tuple | Mapping | bytes):
        raise InputError("an option is not text; give one list of texts")
    return Option(cell_words(name), cell_text(fields.get("description")), fields.get("examples") or ())


def _listed(items: Sequence[Any], keys: Sequence[Any] = (), scores: Sequence[Any] = ()) -> Listed:
    if not (keys or scores) and set(map(type, items)) == {str}:
        # The usual row, of which a file may have millions.
        names = list(map(cell_words, items))
        if names[-1] and without_own_labels(names) is names:
            return Listed(named_options(names))
    options = list(map(_option, items))
    while options and not options[-1].name:
        options.pop()
    names = [option.name for option in options]
    if (bare := without_own_labels(names)) is not names:
        keys = keys or [own_label(name)[0] for name in names]
        options = [option._replace(name=name) for option, name in zip(options, bare, strict=True)]
    marks = [_score(score) or 0.0 for score in scores[: len(options)]]
    right = tuple(place for place, mark in enumerate(marks) if mark == max(marks) != min(marks)) if marks else None
    return Listed(parse_options(options), tuple(cell_text(key).strip("(). ").lower() for key in keys), right)


def with_distractors(question: str, answer: Any, cells: Iterable[Any]) -> Listed:
    """A right answer among wrong ones, each cell of which may be a list."""
    texts = [cell_words(answer)]
    if not texts[0]:
        raise InputError("its right answer is empty")
    for cell in cells:
        texts += [cell_words(one) for one in (cell if isinstance(cell, list | tuple) else [cell])]
    options = parse_options(list(dict.fromkeys(filter(None, texts))))
    if len(options) < 2:
        raise InputError("it has no wrong answers")
    return shuffled(question, Listed(options, (), (0,)))


def shuffled(question: str, listed: Listed) -> Listed:
    """In an order that only the texts decide. "All of the above" stays last, and "Both A and B" keeps all in place."""
    if names_by_label(tuple(listed.names)):
        return listed

    def rank(place: int) -> tuple[bool, bytes]:
        option = listed.options[place]
        return depends_on_order([option]), hashlib.sha256(repr((question, option.name)).encode()).digest()

    order = sorted(range(len(listed.options)), key=rank)
    right = tuple(order.index(place) for place in listed.right or ())
    return Listed(parse_options([listed.options[place] for place in order]), (), right)


def is_one_label_set(lists: Sequence[Sequence[str]]) -> bool:
    """Whether most questions have the same options, in the same order."""
    return len(lists) > 1 and 2 * max(Counter(map(tuple, lists)).values()) > len(lists)
