"""The score table, as arrays: every model's scores for every question, and what was asked again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from curatedecide.data.answers import folded
from curatedecide.data.questions import NO_ANSWER, NONE_APPLIES, Taught
from curatedecide.errors import InputError
from curatedecide.members.request import PromptSettings
from curatedecide.members.settings import BackendSettings
from curatedecide.members.written import SameAnswer
from curatedecide.policy.traits import Traits
from curatedecide.scores.assembly import assemble
from curatedecide.scores.columns import COST
from curatedecide.scores.copies import copy_groups
from curatedecide.scores.shortlists import Shortlists
from curatedecide.stats.arrays import Flags, Floats, Integers, at, count_true, greedy_shares, highest
from curatedecide.stats.hashing import Keys, uniform
from curatedecide.stats.sample import Sample


class Wording(NamedTuple):
    """An option is known by its text, in whichever order a source lists it. `question` may be empty."""

    question: str
    options: Sequence[str]


class Answered(NamedTuple):
    """Scores, -inf for options not shown. Where they are not `measured`, the full list's scores stand in."""

    logprobs: Floats
    cost: Floats
    measured: Flags
    in_scope: Floats | None = None


@dataclass(frozen=True)
class ScoreTable:
    """`logprobs` is (models, questions, options): normalised, and NaN past a question's options or where not scored.

    `answers` is -1 where unknown, and -2 where no option is right. `usage` is (models, questions, 3): input tokens,
    output tokens and cost, NaN where unknown. `pickers` only name a pick, and the `calibrated` have learnt from what
    was `taught`. A model that is in `shortlists` and not in `models` has scored only shortlists. Questions stand in
    the order of a hash of their ids, so any stretch of them is a random sample. `notes` says what was left out.
    Where the questions to label were chosen, `stands_for` says how much of the set each stands for, up to 1.
    A table of written answers has the `same_answer` that merged them into options; see `scores/responses.py`.
    """

    models: list[str]
    question_ids: list[str]
    keys: Keys
    answers: Integers
    counts: Integers
    subjects: list[str]
    cross_referring: Flags
    logprobs: Floats
    usage: Floats
    pickers: frozenset[str] = frozenset()
    calibrated: frozenset[str] = frozenset()
    taught: Taught = field(default_factory=Taught)
    in_scope: Mapping[str, Floats] = field(default_factory=dict)
    shortlists: Mapping[str, Shortlists] = field(default_factory=dict)
    wording: Mapping[str, Wording] = field(default_factory=dict)
    prompt: PromptSettings | None = None
    run_settings: Mapping[str, Any] = field(default_factory=dict)
    backends: Mapping[str, BackendSettings] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    stands_for: Floats | None = None
    same_answer: SameAnswer | None = None

    @classmethod
    def from_arrays(cls, logprobs: Mapping[str, ArrayLike], answers: ArrayLike | None = None) -> ScoreTable:
        """From each model's (questions, options) scores and the 0-based answers, of which any may be None."""
        parts = []
        for model, scores in logprobs.items():
            rows = np.asarray(scores, np.float64)
            if rows.ndim != 2 or (answers is not None and np.shape(answers) != rows.shape[:1]):
                raise InputError(f"{model} needs a row of scores for each answer; got shape {rows.shape}")
            columns = {
                "question_id": np.arange(len(rows)).astype(str),
                "model": [model] * len(rows),
                "answer": pa.nulls(len(rows)) if answers is None else np.asarray(answers),
                "logprobs": pa.LargeListArray.from_arrays(np.arange(len(rows) + 1) * rows.shape[1], rows.ravel()),
            }
            parts.append(("the arrays", pa.table(columns)))
        return cls(**assemble(parts))

    def __len__(self) -> int:
        return len(self.question_ids)

    @cached_property
    def options(self) -> Flags:
        """(questions, options): False for padding."""
        real: Flags = np.arange(self.logprobs.shape[2]) < self.counts[:, None]
        return real

    @cached_property
    def covered(self) -> Flags:
        covered: Flags = ~np.isnan(self.logprobs[..., 0])
        return covered

    @cached_property
    def correct(self) -> Floats:
        """(models, questions): how right each model is when decoded greedily, with ties shared. NaN with no answer."""
        right = [at(greedy_shares(self.scores(model)), self.answers.clip(0)) for model in self.models]
        return np.where(self.answers == NO_ANSWER, np.nan, np.array(right) * (self.answers >= 0))

    @property
    def is_written(self) -> bool:
        return self.same_answer is not None

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.stands_for is None else self.stands_for

    @cached_property
    def accuracies(self) -> Floats:
        """Each model's, for the whole set."""
        means: Floats = self.correct @ self.weights / self.weights.sum()
        return means

    @cached_property
    def sample(self) -> Sample:
        """For means and intervals that allow for the weights, and for copies."""
        words = list(map(self.wording.get, self.question_ids)) if self.wording else [None] * len(self)
        # The questions of a label set share one list.
        lists = {id(one.options): one.options for one in words if one and one.question}
        sets = {key: self.is_written or frozenset(options) for key, options in lists.items()}
        texts = [(folded(one.question), sets[id(one.options)]) if one and one.question else None for one in words]
        answers = [
            one.options[answer] if one and answer >= 0 else None
            for one, answer in zip(words, self.answers.tolist(), strict=True)
        ]
        return Sample(self.weights, copy_groups(texts, answers, self.logprobs))

    @property
    def evenly_drawn(self) -> Flags:
        """Questions that together are a plain random sample of the set, for what cannot take weights."""
        return uniform(self.keys, 1, "evenly")[:, 0] <= self.weights

    @property
    def has_costs(self) -> bool:
        costs = [
            self.usage[..., COST][self.covered],
            *(self.shortlists[one].usage[:, COST] for one in self.deciders_only),
        ]
        return not any(np.isnan(own).any() for own in costs)

    @property
    def deciders_only(self) -> list[str]:
        return [model for model in self.shortlists if model not in self.models]

    @property
    def traits(self) -> Traits:
        return Traits(self.pickers, self.calibrated, bool(self.taught.options))

    def backend(self, model: str) -> BackendSettings:
        """How the model was run, as far as is known. A team that is fitted here must run it in the same way."""
        picking = (
            BackendSettings(logprobs=False) if model in self.pickers and not self.is_written else BackendSettings()
        )
        return picking.overlaid(self.backends.get(model, picking))

    def scores(self, model: str, rows: Integers | slice = slice(None)) -> Floats:
        """(questions, options), with -inf for padding. A model that never saw the full list has no preference."""
        if model not in self.models:
            return np.where(self.options[rows], 0.0, -np.inf)
        scores = self.logprobs[self.models.index(model)]
        chosen: Floats = scores[rows] if isinstance(rows, slice) else scores.take(rows, 0)
        return np.fmax(chosen, -np.inf)

    def ask(self, model: str, rows: Integers, shown: Flags) -> Answered:
        """What the model said when shown these options of these questions."""
        logprobs, cost, measured = self.scores(model, rows), np.zeros(len(rows)), np.zeros(len(rows), bool)
        if model in self.models:
            cost = self.usage[self.models.index(model), :, COST].take(rows)
            measured = count_true(shown) == self.counts.take(rows)
        in_scope = np.where(measured, self.in_scope[model].take(rows), np.nan) if model in self.in_scope else None
        if measured.all():
            return Answered(logprobs, cost, measured, in_scope)
        logprobs = np.where(shown, logprobs, -np.inf)
        if again := self.shortlists.get(model):
            found = again.find(self.keys[rows], shown)
            hit = np.flatnonzero((found >= 0) & ~measured)
            lists, columns = np.divmod(np.flatnonzero(shown[hit]), shown.shape[1])
            places = np.arange(len(lists)) - np.searchsorted(lists, lists)
            logprobs[hit[lists], columns] = again.logprobs[found[hit[lists]], places]
            cost[hit], measured[hit] = again.usage[found[hit], COST], True
        # A model that ruled out everything it is now shown has no preference among those options.
        if (rules_out_all := np.isneginf(highest(logprobs))).any():
            logprobs = np.where(shown & rules_out_all, 0.0, logprobs)
        return Answered(logprobs, cost, measured, in_scope)

    def take(self, which: ArrayLike) -> ScoreTable:
        """Only these questions, given by number or as flags."""
        rows = np.sort(np.arange(len(self))[np.asarray(which)])
        parts: dict[str, Any] = {
            name: getattr(self, name)[rows] for name in ("keys", "answers", "counts", "cross_referring")
        }
        for name in ("question_ids", "subjects"):
            parts[name] = list(map(getattr(self, name).__getitem__, rows.tolist()))
        parts["in_scope"] = {model: values[rows] for model, values in self.in_scope.items()}
        parts["stands_for"] = None if self.stands_for is None else self.stands_for[rows]
        # Indexing would leave each model's scores strided, and every later `take` from those copies them all.
        return replace(self, **parts, logprobs=self.logprobs.take(rows, 1), usage=self.usage[:, rows])

    def only(self, models: Sequence[str]) -> ScoreTable:
        """Only these models."""
        if unknown := [model for model in models if model not in self.models]:
            raise InputError(f"the scores have no model {unknown[0]!r}; they have: {', '.join(self.models[:30])}")
        places = [self.models.index(model) for model in models]
        shortlists = {model: own for model, own in self.shortlists.items() if model in (*models, *self.deciders_only)}
        return replace(
            self, models=list(models), logprobs=self.logprobs[places], usage=self.usage[places], shortlists=shortlists
        )

    def noting(self, note: str) -> ScoreTable:
        return replace(self, notes=(*self.notes, note))

    def labelled(self) -> ScoreTable:
        """Only the questions that have a right option."""
        known = self.answers >= 0
        if known.all():
            return self
        if not known.any():
            raise InputError(
                "the scores have no answers; choose some to label with `curatedecide label`, and give the sheet with "
                "--answers, or fill in the table's column named answer, counting from 0"
            )
        table, blank = self.take(known), (self.answers == NO_ANSWER).sum() if self.stands_for is None else 0
        return (
            table.noting(f"{blank:,} of {len(self):,} questions have no answer, and were left out.") if blank else table
        )

    def uncovered(self, models: Sequence[str]) -> ScoreTable:
        """Only the questions that no option covers, and that these models have."""
        places = [self.models.index(model) for model in models if model in self.models]
        return self.take((self.answers == NONE_APPLIES) & self.covered[places].all(0))

    def shared(self) -> ScoreTable:
        """Only the questions that every model has."""
        everywhere = self.covered.all(0)
        if everywhere.all():
            return self
        coverage = ", ".join(
            f"{model} has {count:,}"
            for model, count in zip(self.models[:30], self.covered.sum(1), strict=False)
            if count < len(self)
        )
        if not everywhere.any():
            raise InputError(f"no question was scored by every model; of {len(self):,} questions, {coverage}")
        left_out = f"{(~everywhere).sum():,} of {len(self):,} questions were left out because not every model has them"
        return self.take(everywhere).noting(f"{left_out} ({coverage}).")
