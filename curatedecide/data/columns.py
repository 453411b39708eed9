"""Which column of a question file holds what: by its name, and where names do not tell, by its content."""

import random
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from curatedecide.data.answers import Labelled, loosely, read_as, readings
from curatedecide.data.cells import Cells, cell_text, column_name
from curatedecide.data.layout import (
    ANSWER,
    CLASS,
    DISTRACTOR,
    EXPLANATION,
    FIRST_OF_A_PAIR,
    HEADING,
    ID,
    LIST,
    PASSAGE,
    QUESTION,
    RARER_ANSWER,
    RARER_QUESTION,
    RIGHT_ANSWER,
    SUBJECT,
    Layout,
)
from curatedecide.data.options import Listed, numbered_groups, option_groups, parsed, row_options
from curatedecide.errors import InputError

SAMPLE_ROWS = 1_000
LONG_TEXT = 150


class Columns:
    """A file's columns, each taken for one role at most. `used` has those taken so far, by role."""

    def __init__(self, source: str, rows: Sequence[Cells], layout: Layout) -> None:
        self.source, self.layout, self._rows = source, layout, rows
        self.names = list(dict.fromkeys(name for row in rows for name in row if name))
        self.used: dict[str, list[str]] = {}
        self._values: dict[str, list[str]] = {}
        # At random, since every nth row of a file that takes its labels in turn has the same one.
        self._sample = sorted(random.Random(0).sample(range(len(rows)), min(len(rows), SAMPLE_ROWS)))

    @property
    def unused(self) -> list[str]:
        taken = {name for names in self.used.values() for name in names}
        return [name for name in self.names if name not in taken]

    @property
    def could_hold_answers(self) -> bool:
        usual = (name for name in (*ANSWER, "correct_answers") if name != "target")
        return bool(self.layout.answer_column or self.free(usual))

    @property
    def has_label_set(self) -> bool:
        return not self.used.keys() & {"options", "wrong answers"}

    def values(self, name: str) -> list[str]:
        """The column's cells in rows spread over the file."""
        if name not in self._values:
            self._values[name] = [cell_text(answer_cell(self._rows[row].get(name))).strip() for row in self._sample]
        return self._values[name]

    def take(self, role: str, names: Iterable[str]) -> list[str]:
        if taken := list(names):
            self.used[role] = taken
        return taken

    def free(self, candidates: Iterable[str]) -> list[str]:
        """Those that the file has, with something in them, and that no other role has or was promised."""
        layout = self.layout
        promised = map(column_name, (layout.question_column, layout.answer_column, *(layout.context_columns or ())))
        available = set(self.unused) - set(promised)
        return [name for name in dict.fromkeys(candidates) if name in available and self._has_content(name)]

    def _has_content(self, name: str) -> bool:
        return any(row.get(name) not in (None, [], {}) and cell_text(row[name]).strip() for row in self._rows)

    def _varying(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if len(self._rows) == 1 or len(set(self.values(name)) - {""}) > 1]

    def _ask(self, role: str, names: Sequence[str], more: str = "") -> InputError:
        shown = [f"{name!r} (such as {next(filter(None, self.values(name)), '')[:30]!r})" for name in names]
        return InputError(
            f"{self.source}: the {role} could be in {' or '.join(shown)}; say which with --{role}-column{more}"
        )

    def find_options(self) -> None:
        """Takes "options" (one list, or a column for each), or else "wrong answers" with their "answer"."""
        lists = [name for name in self.free(LIST) if self._lists_options(name)]
        numbered = numbered_groups(self.unused)
        groups = [group for group in option_groups(numbered) if self.free(group)]
        if len(groups) > 1 and not lists:
            sets = " and ".join(", ".join(group) for group in groups)
            raise InputError(f"{self.source} has two sets of columns that could be the options ({sets}); remove one")
        if self.take("options", lists[:1] or (groups[0] if groups else ())):
            return
        if self.take("wrong answers", self.free(filter(DISTRACTOR.fullmatch, self.names))):
            given = self.layout.answer_column
            named = self.free(name for name in RIGHT_ANSWER if name.endswith("_answer")) or self.free(RIGHT_ANSWER)
            rights = [column_name(given)] if given else self._distinct(self._varying(named) or named)
            if len(rights) != 1:
                raise self._ask("answer", rights or self.unused)
            self.take("answer", rights)
            return
        # Columns under any other stem are the options if the answers are found among them.
        for group in numbered.values():
            rows = list(zip(*map(self.values, group), strict=True))
            for name in self.free(ANSWER):
                if all(
                    answer in row for answer, row in zip(self.values(name), rows, strict=True)
                ) and not self._is_tokens(name):
                    self.take("options", group)
                    return

    def _lists_options(self, name: str) -> bool:
        if name in ("options", "choices"):
            return True
        if name == "answers" and not self.could_hold_answers:
            # With no answer beside them, these are the right answers, unless they say which is.
            with suppress(InputError):
                return row_options(self._first(name)).right is not None
            return False
        return not isinstance(self._first(name), str | int | float)

    def _first(self, name: str) -> Any:
        return parsed(next(row[name] for row in self._rows if row.get(name) not in (None, "")))

    def _distinct(self, names: Sequence[str]) -> list[str]:
        """One of each set of columns that say the same."""
        return list({tuple(self.values(name)): name for name in reversed(names)}.values())[::-1]

    def _is_tokens(self, name: str) -> bool:
        return all(re.fullmatch(r"[\d.-]*|[A-Za-z]{1,2}[\d_-]*", value) for value in self.values(name))

    def _is_prose(self, name: str) -> bool:
        return statistics.fmean(map(_has_words, self.values(name))) > 0.5

    def find_question(self) -> None:
        """Takes "question", and "context" for what is shown before it."""
        if self.layout.question_column:
            self.take("question", [column_name(self.layout.question_column)])
        else:
            self.take("question", [self._likeliest_question()])
        if (given := self.layout.context_columns) is not None:
            named = [name for name in map(column_name, given) if name != "none" or name in self.names]
            if unknown := [name for name in named if name not in self.names]:
                raise InputError(f"{self.source} has no column {unknown[0]!r}; it has {', '.join(self.names[:30])}")
            self.take("context", named)
            return
        passages = self.free(name for name in self.names if PASSAGE.fullmatch(name) or name in FIRST_OF_A_PAIR)
        context = [name for name in passages if name in FIRST_OF_A_PAIR or any(map(_has_words, self.values(name)))]
        if self.has_label_set and not context:
            # A ticket's subject line is part of it, unlike the few subjects that a set is divided into.
            headings = self.free(filter(HEADING.fullmatch, self.names))
            context = [
                name for name in headings if self._is_prose(name) and (name != "subject" or not self._repeats(name))
            ]
        self.take("context", self._distinct([*self.used["question"], *context])[1:])

    def _repeats(self, name: str) -> bool:
        return 2 * len(set(values := self.values(name))) <= len(values)

    def _likeliest_question(self) -> str:
        usual, passages = self.free(QUESTION), self.free(filter(PASSAGE.fullmatch, self.names))
        rarer = self.free(
            name for name in self.names if RARER_QUESTION.fullmatch(name) and name not in (*ANSWER, *passages)
        )
        # "What happens next?" can be every row's question, if its passage differs.
        tiers = (
            self._varying(usual),
            usual if passages else [],
            self._varying(rarer),
            passages,
            usual,
            self.free(["title"]),
        )
        wordy = ([name for name in tier if not self._is_tokens(name)] for tier in tiers)
        found = self._distinct(next(filter(None, (*wordy, *tiers)), []))
        found = [name for name in found if self._is_prose(name)] or found
        if len(found) > 1:
            raise self._ask(
                "question", found, ", and if the model needs the other too, name that with --context-column"
            )
        if not (found := found or [name for name in QUESTION if name in self.names]):
            raise InputError(f"{self.source} has no questions in any of its columns ({', '.join(self.names[:30])})")
        return found[0]

    def find_answer(self, listed: Sequence[Listed] | None) -> None:
        """Takes "answer", unless the file is unlabelled. `listed` has each row's options, if they are known."""
        may_be_unlabelled = bool(listed) and not self.layout.is_for_learning
        if may_be_unlabelled and self.layout.says_unlabelled and "none" not in self.names:
            return
        if self.layout.answer_column and (not self.layout.says_unlabelled or "none" in self.names):
            self.take("answer", [column_name(self.layout.answer_column)])
            return
        usual = self.free((*ANSWER, *CLASS))
        rarer = [name for name in self.free(RARER_ANSWER) if not isinstance(answer_cell(self._first(name)), list)]
        if listed:
            found = self._fitting([*usual, *rarer], [listed[row] for row in self._sample]) or (usual or rarer)[:1]
        else:
            varying = self._varying(usual)
            # "category" is as often a subject, so it outranks nothing.
            found = self._naming((varying if set(varying) - {"category"} else varying + self._varying(rarer)) or usual)
        if len(found) > 1:
            raise self._ask("answer", found)
        if not found and listed and may_be_unlabelled:
            others = self._varying(self.free(name for name in self.names if name not in (*ID, "decided")))
            if likely := self._fitting(others, [listed[row] for row in self._sample]):
                raise self._ask("answer", likely, ", or if it has no answers, with --answer-column none")
            return
        # For `fit`, an answer column that is empty is reported with its first line.
        found = found or [name for name in ANSWER if name in self.unused and self.layout.is_for_learning][:1]
        if not found:
            raise InputError(
                f"{self.source} has no answers; add an 'answer' column, or name one with --answer-column (it has "
                f"{', '.join(self.names[:30])})"
                + (
                    ""
                    if self.layout.is_for_learning
                    else ". To score it unlabelled, list the options in --labels FILE, or add --answer-format written"
                )
            )
        self.take("answer", found)

    def _fitting(self, names: Sequence[str], listed: Sequence[Listed]) -> list[str]:
        """The columns whose cells mostly name an option, and one only of those that always agree."""
        fits: dict[str, list[list[int | None]]] = {}
        for name in names:
            rows = [
                Labelled("", value, own.names, own.keys) for value, own in zip(self.values(name), listed, strict=True)
            ]
            ways = ["text"] if name in CLASS and "options" in self.used else readings(rows, self.layout.answer_format)
            filled = sum(bool(row.answer) for row in rows)
            if own := [
                answers for way in ways if 2 * (len(rows) - (answers := read_as(way, rows)).count(None)) > filled
            ]:
                fits[name] = own
        # A column that can be read in only one way goes first, since it leaves nothing to ask.
        found = sorted(self._varying(fits) or fits, key=lambda name: len(fits[name]))
        return found[:1] + [name for name in found[1:] if not any(one in fits[found[0]] for one in fits[name])]

    def _naming(self, names: list[str]) -> list[str]:
        """Of columns that sort the rows alike, the one with names. "correct" with yes or no marks a prediction."""
        verdicts = {"yes", "no", "true", "false", "y", "n", "1", "0", ""}
        if "correct" in names and set(map(loosely, self.values("correct"))) <= verdicts:
            if len(names) == 1 and any(name.startswith(("pred", "model")) for name in self.names):
                raise self._ask("answer", [name for name in self.unused if name != "correct"] or names)
            names = [name for name in names if name != "correct"] or names
        found: list[str] = []
        for name in sorted(names, key=self._is_tokens):
            if not any(self._says_the_same(name, other) for other in found):
                found.append(name)
        return found

    def _says_the_same(self, name: str, other: str) -> bool:
        numbers_it = self._is_tokens(name) and self._determines(name, other) and self._determines(other, name)
        return numbers_it or self._loosely(name) == self._loosely(other)

    def _loosely(self, name: str) -> list[str]:
        return list(map(loosely, self.values(name)))

    def _determines(self, name: str, other: str) -> bool:
        values = self._loosely(name)
        return len(set(zip(values, self._loosely(other), strict=True))) == len(set(values))

    def find_the_rest(self) -> None:
        """Takes "id", "subject" and "history". A long text that is left over may be a passage, so it asks."""
        self.take("id", self.free(ID)[:1])
        self.take("history", self.free(["history"]))
        subjects = [name for name in self.free(SUBJECT) if not isinstance(self._first(name), list | Mapping)]
        if self.has_label_set and "answer" in self.used:
            # A coarser label would give the answer away.
            subjects = [
                name for name in subjects if name not in CLASS or not self._determines(self.used["answer"][0], name)
            ]
        self.take("subject", subjects[:1])
        if self.layout.context_columns is None and "context" not in self.used:
            self._ask_about_long_text()

    def _ask_about_long_text(self) -> None:
        asked = statistics.median(map(len, self.values(self.used["question"][0])))
        for name in self._varying(self.free(name for name in self.names if not EXPLANATION.search(name))):
            values = self.values(name)
            long = asked if name in QUESTION and not self.has_label_set else max(LONG_TEXT, 2 * asked)
            is_long = statistics.median(map(len, values)) > long and self._is_prose(name)
            if is_long and isinstance(self._first(name), str) and not self._repeats_question(values):
                raise InputError(
                    f"{self.source}: {name!r} may be a passage ({values[0][:40]!r}); if the model needs it to answer, "
                    f"add --context-column {name}, and if not, --context-column none"
                )

    def _repeats_question(self, values: Sequence[str]) -> bool:
        return all(
            question in value for question, value in zip(self.values(self.used["question"][0]), values, strict=True)
        )


def _has_words(value: str) -> bool:
    """Some scripts put no spaces between words."""
    return " " in value or not value.isascii()


def answer_cell(cell: Any) -> Any:
    """Some sets keep each answer in a list of one."""
    return cell[0] if isinstance(cell, list) and len(cell) == 1 else cell
