"""How each round of questions to label was chosen, and so how many of the whole set each label stands for."""

import base64
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from curatedecide.analysis.agreement import likely_order
from curatedecide.analysis.simulation import simulate
from curatedecide.data.questions import NO_ANSWER
from curatedecide.errors import InputError
from curatedecide.files import as_paths
from curatedecide.policy.policy import Policy
from curatedecide.policy.stage import Stage
from curatedecide.scores.sheets import ROUND, Filled, read_sheet
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import TIE, Flags, Floats, Integers, highest

type AnswerFiles = str | Path | Iterable[str | Path]

FORMAT = "v1-"
LONGEST_ROUND = 1 << 20
STRONG_MODELS = 3
# In standard errors: how far a random sample's share of disputed questions can be from the others'.
MOST_CHANCE_GAP = 4.0
# The share of the set that may have had no chance of a label.
MOST_UNSAMPLED = 0.02


def disputed(policies: Sequence[Policy], table: ScoreTable) -> Flags:
    """The questions on which they do not all pick alike."""
    first, *others = (simulate(policy, table).picks for policy in policies)
    return _any([highest(abs(other - first))[:, 0] > TIE for other in others], table)


def _any(flags: Iterable[Flags], table: ScoreTable) -> Flags:
    return reduce(np.logical_or, flags, np.zeros(len(table), bool))


def alone(model: str) -> Policy:
    return Policy(stages=(Stage(member=model),))


class Round(BaseModel):
    """Questions were drawn at random, at one rate where the policies `compared` pick differently and another elsewhere.

    A trial compares one model with a team, and both were fixed before any of its questions was labelled.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    number: int
    compared: tuple[Policy, ...] = Field(min_length=1)
    is_trial: bool = False

    @property
    def members(self) -> list[str]:
        return list(dict.fromkeys(member for policy in self.compared for member in policy.members))

    def as_cell(self) -> str:
        """One word, which no spreadsheet changes and whose letter case does not matter."""
        packed = zlib.compress(self.model_dump_json(exclude_defaults=True).encode(), 9)
        return FORMAT + base64.b32encode(packed).decode().rstrip("=").lower()

    @classmethod
    def from_cell(cls, place: str, cell: str) -> Self:
        try:
            packed = base64.b32decode((text := cell.upper().removeprefix(FORMAT.upper())) + "=" * (-len(text) % 8))
            return cls.model_validate_json(zlib.decompressobj().decompress(packed, LONGEST_ROUND))
        except ValueError, zlib.error:
            raise InputError(f"{place}: its {ROUND} was changed, or is from a later release; copy it again") from None


def among_the_strong(table: ScoreTable, order: Sequence[int], number: int) -> Round:
    """`order` has the models' numbers, best first."""
    return Round(number=number, compared=tuple(alone(table.models[one]) for one in order[:STRONG_MODELS]))


class Labels(NamedTuple):
    """The `table` has the answers and their weights. Each of the `rounds`, in order, flags the questions it listed.

    `look_chosen` says that the table's own answers are no random sample of its questions.
    """

    table: ScoreTable
    rounds: dict[Round, Flags]
    look_chosen: bool = False

    def listed_in(self, rounds: Iterable[Round]) -> Flags:
        return _any(map(self.rounds.__getitem__, rounds), self.table)


def with_answers(table: ScoreTable, files: AnswerFiles) -> Labels:
    lines = [line for path in as_paths(files) for line in read_sheet(path, table)]
    answered = replace(table, answers=_merged_answers(table, lines)) if lines else table
    rounds: dict[Round, Flags] = {}
    for cell, place in {line.chosen_by: line.place for line in reversed(lines) if line.chosen_by}.items():
        flags = rounds.setdefault(found := Round.from_cell(place, cell), np.zeros(len(table), bool))
        flags[[line.row for line in lines if line.chosen_by == cell]] = True
        if lacking := [member for member in found.members if member not in table.models]:
            raise InputError(f"{place}: it was chosen by the scores of {lacking[0]}; give those too")
    rounds = dict(sorted(rounds.items(), key=lambda entry: (entry[0].number, entry[0].as_cell())))
    is_listed = _any(rounds.values(), table)
    is_plain = (table.answers != NO_ANSWER) | ((answered.answers != NO_ANSWER) & ~is_listed)
    if look_chosen := _look_chosen(table, is_plain):
        if loose := [line for line in lines if is_plain[line.row] and table.answers[line.row] == NO_ANSWER]:
            raise InputError(
                f"{loose[0].place}: these questions are no random sample, and no {ROUND} says how they were chosen; "
                "give the sheet with all the columns that label wrote"
            )
        answered = answered.noting(
            "The questions that have answers are no random sample: models disagree on another share of the rest. "
            "Figures hold only for those questions, so no team is called proven."
        )
    if (is_listed & (answered.answers != NO_ANSWER)).any():
        answered = replace(answered, stands_for=_stands_for(answered, is_plain, rounds))
    if blank := int((is_listed & (answered.answers == NO_ANSWER)).sum()):
        answered = answered.noting(f"{blank:,} of the sheets' {is_listed.sum():,} rows have no answer yet.")
    return Labels(answered, rounds, look_chosen)


def _merged_answers(table: ScoreTable, lines: Sequence[Filled]) -> Integers:
    answers, places = table.answers.copy(), dict[int, str]()
    for place, row, answer, _ in lines:
        if answer == NO_ANSWER:
            continue
        if answers[row] not in (NO_ANSWER, answer):
            other = places.get(row, "the scores")
            raise InputError(f"{place}: question {table.question_ids[row]!r} has another answer in {other}")
        answers[row], places[row] = answer, place
    return answers


def _look_chosen(table: ScoreTable, is_labelled: Flags) -> bool:
    if is_labelled.all() or not is_labelled.any():
        return False
    everywhere = table.covered.all(0)
    table, is_labelled = table.take(everywhere), is_labelled[everywhere]
    if is_labelled.all() or not is_labelled.any():
        return False
    differ = disputed(among_the_strong(table, likely_order(table), 0).compared, table)
    sizes = [table.sample.take(part).size for part in (is_labelled, ~is_labelled)]
    error = differ.std() * np.sqrt(1 / sizes[0] + 1 / sizes[1])
    return bool(abs(differ[is_labelled].mean() - differ[~is_labelled].mean()) > MOST_CHANCE_GAP * error)


def _stands_for(table: ScoreTable, is_plain: Flags, rounds: dict[Round, Flags]) -> Floats:
    """One over each question's chance of having a label by now. Rates count answers, so blank rows do no harm."""
    groups, has_answer = table.sample.groups, table.answers != NO_ANSWER
    members = [table.models.index(member) for one in rounds for member in one.members]
    is_scored = table.covered[members].all(0)
    is_open, missed = table.sample.firsts & is_scored, np.ones(len(table))
    draws = [(np.zeros(len(table), np.int64), is_plain)]
    for one, listed in rounds.items():
        draws.append((strata := np.zeros(len(table), np.int64), listed & has_answer))
        strata[is_scored] = disputed(one.compared, table.take(is_scored))
    for strata, drawn in draws:
        is_drawn = is_open & np.isin(groups, groups[drawn])
        rates = np.bincount(strata, is_drawn, 2) / np.bincount(strata, is_open, 2).clip(1)
        missed, is_open = missed * (1 - rates[strata]), is_open & ~is_drawn
    if (unsampled := (missed[is_scored] == 1).mean()) > MOST_UNSAMPLED:
        raise InputError(
            f"no answer speaks for {unsampled:.0%} of the questions; give every round's sheet with --answers, and "
            "fill in more of the first"
        )
    copies = np.bincount(groups)[groups] / np.bincount(groups, has_answer).clip(1)[groups]
    weights: Floats = copies / np.where(missed < 1, 1 - missed, 1.0)
    return weights / float(weights[has_answer].max())
