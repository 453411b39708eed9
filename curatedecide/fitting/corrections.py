"""Labelled decisions from any number of decision logs, matched to a router's routes."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from curatedecide.data.answers import loosely
from curatedecide.data.cells import Cells, cell_words, column_name
from curatedecide.data.layout import MAYBE_NO_OPTION, SURELY_NO_OPTION, Layout
from curatedecide.data.logged import get_time, parse_offered_options, read_log
from curatedecide.data.options import parsed
from curatedecide.data.own_data import parse_history
from curatedecide.data.rows import NoHeaderError, is_empty_log, read_rows
from curatedecide.errors import InputError
from curatedecide.members.request import Message, Option
from curatedecide.team.decision_log import FEEDBACK

MAX_NAMED_LABELS = 5


class LabelledDecision(NamedTuple):
    """`options` are those that the call offered. `answers` has one label, or several if the log lists them."""

    question: str
    history: tuple[Message, ...]
    options: tuple[Option, ...]
    answers: tuple[str, ...]


class DecisionLogs:
    """Feedback is joined to its decision across all files, as rotated logs and replicas' logs need."""

    def __init__(self, notes: list[str]) -> None:
        self._notes = notes
        self._rows: list[Cells] = []
        self._locations: list[str] = []

    def try_add(self, path: Path) -> bool:
        """Read `path` and return True if it is a decision log."""
        if not path.is_file():
            return False
        if is_empty_log(path):
            self._notes.append(f"{path} is empty.")
            return True
        notes: list[str] = []
        read = partial(read_rows, path, _is_log_header, "a decision log's columns")
        try:
            rows = list(read(notes, skip_invalid=True))
        except NoHeaderError:
            return False
        if not rows:
            # With no valid line, it is a log only if it has a truncated record. A strict read raises on other damage.
            notes.clear()
            rows = list(read(notes))
            if not notes:
                return False
        self._rows += [row for _, row in rows]
        self._locations += [f"{path}, line {line}" for line, _ in rows]
        self._notes += notes
        return True

    def read_labelled(self, layout: Layout) -> tuple[list[LabelledDecision], bool]:
        """Return the decisions that have an answer, oldest first, and whether they are corrections."""
        column = column_name(layout.answer_column)
        # --answer-column may be meant for the other files alone.
        column = column if any(column in row for row in self._rows) else "answer"
        log = read_log(self._rows, column, self._notes, needs_answers=True)
        decisions = [
            self._parse_row(index, column) for index in sorted(log.kept, key=lambda index: get_time(self._rows[index]))
        ]
        # Labels on part of a log may have been chosen. Treating them so costs only a little evidence.
        return decisions, log.is_partial or not log.is_fair

    def _parse_row(self, index: int, answer_column: str) -> LabelledDecision:
        row, location = self._rows[index], self._locations[index]
        try:
            options = parse_offered_options(row)
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
        answer = row.get(answer_column)
        answer = parsed(answer) if isinstance(answer, str) and answer.lstrip().startswith('["') else answer
        answers = tuple(map(cell_words, answer if isinstance(answer, list) else [answer]))
        history = parse_history(location, row.get("history"))
        return LabelledDecision(cell_words(row.get("question")), history, options, answers)


def _is_log_header(names: Collection[str]) -> bool:
    return FEEDBACK in names or ("decided" in names and "question" in names)


def infer_routes(decisions: Sequence[LabelledDecision]) -> list[Option]:
    """Return the routes of a fit on logs alone: the options that every call offered, if all offered the same.

    A description is kept only if every call gave it, since any other is one caller's own.
    """
    offers = [{loosely(option.name): option for option in options} for options in {one.options for one in decisions}]
    if any(offer.keys() != offers[0].keys() for offer in offers):
        raise InputError(
            "the logged calls offered different options, so the logs do not say which are the routes; give the files "
            "that the team was first fitted on too, or list the routes in --labels FILE"
        )
    return [
        option if all(offer[loosely(option.name)] == option for offer in offers) else Option(option.name)
        for option in (decisions[0].options if decisions else ())
    ]


def match_routes(
    decisions: Sequence[LabelledDecision], routes: Collection[str], notes: list[str]
) -> Iterator[tuple[LabelledDecision, frozenset[str]]]:
    """Yield each decision that says something about `routes`, with its routes, or none if it is out of scope.

    `routes` and the results are names as `loosely` gives them.
    """
    unknown, subset_count = Counter[str](), 0
    for decision in decisions:
        labels = frozenset(map(loosely, decision.answers))
        if labels.issubset(routes):
            yield decision, labels
        elif not labels.issubset((*SURELY_NO_OPTION, *MAYBE_NO_OPTION)):
            unknown[", ".join(decision.answers)[:60]] += 1
        elif {loosely(option.name) for option in decision.options}.issuperset(routes):
            yield decision, frozenset()
        else:
            subset_count += 1
    if subset_count:
        notes.append(
            f"{subset_count:,} logged answers say that no option was right in a call that offered only some of the "
            "routes, and were left out; give the right route's name instead."
        )
    if unknown:
        names = ", ".join(repr(name) for name, _ in unknown.most_common(MAX_NAMED_LABELS))
        notes.append(
            f"{unknown.total():,} logged answers are not routes of this router ({names}), and were left out; to add "
            "a route, list it in --labels FILE."
        )
