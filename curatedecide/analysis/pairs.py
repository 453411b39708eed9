"""What the two papers say about each model and each ordered pair, from a score table."""

from collections.abc import Callable
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
from pydantic import BaseModel

from curatedecide.errors import ConfigError
from curatedecide.scores.columns import COST
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Floats, Integers, chunks
from curatedecide.stats.intervals import Estimate, Undefined, proportion
from curatedecide.stats.parallel import map_over
from curatedecide.theory import published
from curatedecide.theory.composition import expected_utility, pair_accuracies, pair_work
from curatedecide.theory.estimates import Record, both_wrong, error_correlation, fit_scale
from curatedecide.theory.plackett_luce import PlackettLuce
from curatedecide.theory.threshold import fit_selection

type Interval = tuple[float, float]
_NO_SCORES = Undefined("a member only picks, so it has no scores to predict from")
# About ten seconds. With hundreds of options, predictions are made on a sample of the questions.
MAX_PREDICTION_WORK = 2_000_000_000
FEWEST_PREDICTED = 50


class ModelResult(BaseModel):
    """`accuracy` is greedy. `sensitivity` is paper 2's d and `calibration` its β, after temperature scaling."""

    model: str
    accuracy: float
    accuracy_interval: Interval
    sampled_accuracy: float | None
    sampled_accuracy_interval: Interval | None
    sensitivity: float | None
    sensitivity_interval: Interval | None
    calibration: float | None
    calibration_interval: Interval | None
    cost: float | None
    undefined: dict[str, str]


class PairResult(BaseModel):
    """The first four figures are about paper 1's team, and the thresholds about paper 2's choice by confidence.

    For written answers they are upper limits: what a decider that is never wrong would get from the pair's two answers.
    They are over the table's first `predicted_questions`, a random sample where all would take too long.
    A figure that is None has its reason in `undefined`.
    """

    curator: str
    decider: str
    accuracy: float | None
    accuracy_interval: Interval | None
    complementarity: float | None
    diversity_gain: float | None
    both_wrong: float
    error_correlation: float | None
    error_correlation_interval: Interval | None
    rho_star: float | None
    rho_star_published: float | None
    rho_star_published_multiclass: float | None
    predicted_questions: int
    undefined: dict[str, str]


def figures(**values: Estimate | Undefined | float) -> dict[str, Any]:
    """Fields for a result: each value, its interval, and the reasons for those that are undefined."""
    fields: dict[str, Any] = {"undefined": {}}
    for name, value in values.items():
        if isinstance(value, Undefined):
            fields[name], fields[f"{name}_interval"], fields["undefined"][name] = None, None, value.reason
        elif isinstance(value, Estimate):
            fields[name], fields[f"{name}_interval"] = value.value, value.interval
        else:
            fields[name] = value
    return fields


def check_paper_team(k: int, temperature: float) -> None:
    if k < 1 or not 0 <= temperature < np.inf:
        raise ConfigError(f"k must be 1 or more and the temperature 0 or more; got {k} and {temperature}")


class Theory:
    """The papers' figures for a table in which every model has every question.

    Where its labels were chosen, they come from the part that was evenly drawn.
    """

    def __init__(
        self, table: ScoreTable, k: int, temperature: float, *, most_work: float = MAX_PREDICTION_WORK
    ) -> None:
        check_paper_team(k, temperature)
        self.labelled, self.k, self.temperature = table, k, temperature
        self.table = table = table if table.stands_for is None else table.take(table.evenly_drawn)
        self.records = [
            Record(correct, np.ones(len(table)))
            if model in table.pickers
            else Record.from_scores(scores, table.answers, fit_scale(scores, table.answers))
            for model, scores, correct in zip(table.models, table.logprobs, table.correct, strict=True)
        ]
        work = {size: pair_work(len(table.models), size, min(k, size)) for size in np.unique(table.counts).tolist()}
        affordable = int((np.cumsum([work[size] for size in table.counts.tolist()], dtype=float) <= most_work).sum())
        self.predicted_questions = min(max(affordable, FEWEST_PREDICTED), len(table))
        if table.is_written:
            self.predicted_questions = len(table)

    def _mean(self, count: int, chances: Callable[[Floats, Integers], Floats]) -> Floats:
        """Over the first questions. `chances` takes logits and answers, and has the questions on its last axis."""
        table, models, counts = self.table, len(self.table.models), self.table.counts[:count]

        def add_up(rows: Integers) -> Floats:
            sums: Floats = chances(table.logprobs[:, rows, : counts[rows[0]]], table.answers[rows]).sum(-1)
            return sums

        parts = []
        for size in np.unique(counts).tolist():
            group = np.flatnonzero(counts == size)
            # Long lists go in smaller parts, so that there are several to share among threads.
            parts += [group[part] for part in chunks(len(group), models * max(models, size, size * size // 16))]
        return sum(map_over(table.logprobs, add_up, parts), np.zeros(1)) / count

    def _alone(self, count: int) -> Floats:
        def chances(logits: Floats, answers: Integers) -> Floats:
            agent = PlackettLuce(logits, self.temperature)
            return expected_utility(agent, agent, 1, answers)

        return self.table.correct.mean(1) if self.table.is_written else self._mean(count, chances)

    def _teams(self) -> Floats:
        if self.table.is_written:
            # A pair's two answers are the shortlist, and the decider is taken to be never wrong.
            wrong = 1 - self.table.correct
            both_wrong: Floats = wrong @ wrong.T
            return 1 - both_wrong / len(self.table)
        return self._mean(
            self.predicted_questions,
            lambda logits, answers: pair_accuracies(logits, answers, min(self.k, logits.shape[-1]), self.temperature),
        )

    @property
    def notes(self) -> list[str]:
        """About the `pairs`."""
        sample = f"a random sample of {self.predicted_questions:,} of the {len(self.table):,} questions"
        is_sampled = self.predicted_questions < len(self.table)
        return [f"With so many options, paper 1's predictions use {sample}."] if is_sampled else []

    def models(self) -> list[ModelResult]:
        results, alone = [], self._alone(len(self.table))
        for index, (model, record) in enumerate(zip(self.table.models, self.records, strict=True)):
            scored: dict[str, Estimate | Undefined] = {
                "sampled_accuracy": proportion(alone[index], self.table.sample.size),
                "sensitivity": record.sensitivity,
                "calibration": record.calibration,
            }
            fields = figures(
                accuracy=self.labelled.sample.accuracy(self.labelled.correct[index]),
                **(dict.fromkeys(scored, _NO_SCORES) if model in self.table.pickers else scored),
            )
            cost = self.labelled.sample.known_mean(self.labelled.usage[index, :, COST])
            results.append(ModelResult(model=model, cost=cost, **fields))
        return results

    def pairs(self) -> list[PairResult]:
        """Every ordered pair, self-pairs included. This is where the time goes."""
        alone, teams = self._alone(self.predicted_questions), self._teams()
        evidence = self.table.sample.take(np.arange(self.predicted_questions)).size
        names, places = self.table.models, range(len(self.table.models))
        thresholds = {pair: self._thresholds(*pair) for pair in combinations_with_replacement(places, 2)}
        results = []
        for a, b in product(places, places):
            team = teams[a, b]
            paper_one: dict[str, Estimate | Undefined | float] = {
                "accuracy": proportion(team, evidence),
                "complementarity": team - max(alone[a], alone[b]),
                "diversity_gain": team - max(teams[a, a], teams[b, b]),
            }
            if {names[a], names[b]} & self.table.pickers and not self.table.is_written:
                paper_one = dict.fromkeys(paper_one, _NO_SCORES)
            results.append(
                PairResult(
                    curator=names[a],
                    decider=names[b],
                    predicted_questions=self.predicted_questions,
                    **figures(**paper_one, **thresholds[min(a, b), max(a, b)]),
                )
            )
        return results

    def _thresholds(self, a: int, b: int) -> dict[str, Estimate | Undefined | float]:
        first, second = self.records[a], self.records[b]
        binary = published.rho_star(first.accuracy.value, second.accuracy.value)
        classes = float(self.table.counts.mean())
        only_picks = bool({self.table.models[a], self.table.models[b]} & self.table.pickers)
        rho, exact = (
            error_correlation(first, second),
            _NO_SCORES if only_picks else fit_selection(first, second).rho_star,
        )
        if a == b:
            # A model breaks its own ties the same way in both seats.
            rho, exact = (
                rho if isinstance(rho, Undefined) else Estimate(1.0, 1.0, 1.0),
                Undefined("the agents are identical"),
            )
        return {
            "both_wrong": 1 - first.accuracy.value if a == b else both_wrong(first, second),
            "error_correlation": rho,
            "rho_star": _NO_SCORES if only_picks else exact,
            "rho_star_published": binary,
            "rho_star_published_multiclass": binary
            if isinstance(binary, Undefined)
            else published.rho_star_multiclass(binary, classes),
        }
