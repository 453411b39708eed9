"""From a question's vector to its options' scores: by their text alone, or learnt from their examples."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from curatedecide.members.request import Option
from curatedecide.members.text_vectors import Embedded, Text, Vectors, unit
from curatedecide.stats.arrays import Floats, Integers, count_true, log_softmax, row_products
from curatedecide.stats.kernel_ridge import KernelRidge
from curatedecide.stats.pooling import fit_pool, pooled

# Closeness is a cosine, rescaled so that unrelated texts are at 0. On that scale, one factor and one dividing line
# suit models whose own cosines differ widely. These were set on the validation files of docs/benchmarks.md.
SHARPNESS = 18.0
USUAL_LINE, LINE_WIDTH = 0.22, 0.06
# With examples, the line is put where this share of them, each left out, would fall outside it.
OUTSIDE_SHARE, FEWEST_FOR_LINE, NEIGHBOURS = 0.02, 10, 3
# The factors on the regression and on closeness to a mean are fitted on this many left-out examples, from a prior.
CALIBRATION_ROWS, USUAL_FACTORS, FACTOR_RIDGE = 3_000, np.array([6.0, 8.0]), 0.2


class Reading(NamedTuple):
    """For each question: its options' log-probabilities, its closeness to the nearest known text, and `in_scope`."""

    logprobs: Floats
    closeness: Floats
    in_scope: Floats


def texts_of(option: Option) -> list[Text]:
    spoken = Option(option.name.replace("_", " "), option.description)
    return [("document", spoken.text), *[("query", example) for example in option.examples if example.strip()]]


def all_texts(options: Sequence[Option], out_of_scope: Sequence[str]) -> list[Text]:
    texts = [text for option in options for text in texts_of(option)]
    return list(dict.fromkeys([*texts, *[("query", text) for text in out_of_scope]]))


def _in_scope(closeness: Floats, line: float) -> Floats:
    side: Floats = np.tanh((closeness - line) / (2 * LINE_WIDTH))
    return 0.5 + 0.5 * side


class OptionModel(ABC):
    """`floor` is the model's cosine between unrelated texts."""

    has_examples = False

    def __init__(self, options: Sequence[Option], found: Mapping[Text, Embedded], floor: float) -> None:
        self.floor = floor
        self.unreadable = [not any(found[text].is_readable for text in texts_of(option)) for option in options]

    def closeness(self, cosines: Vectors) -> Floats:
        return (cosines.astype(np.float64) - self.floor) / (1 - self.floor)

    @abstractmethod
    def read(self, questions: Vectors) -> Reading: ...


class CosineModel(OptionModel):
    """An option's vector is the mean of those of its texts that can be read. `scale` replaces the calibrated factor."""

    def __init__(
        self, options: Sequence[Option], found: Mapping[Text, Embedded], floor: float, scale: float | None
    ) -> None:
        super().__init__(options, found, floor)
        groups = [[found[text] for text in texts_of(option)] for option in options]
        readable = [[one.vector for one in group if one.is_readable] or [group[0].vector] for group in groups]
        self._vectors = unit(np.array([np.sum(group, 0) for group in readable]))
        self._factor = SHARPNESS if scale is None else scale * (1 - floor)

    def read(self, questions: Vectors) -> Reading:
        closeness = self.closeness(row_products(questions, self._vectors))
        nearest = closeness.max(1)
        return Reading(log_softmax(self._factor * closeness), nearest, _in_scope(nearest, USUAL_LINE))


class LearntModel(OptionModel):
    """A regression on the options' texts and examples, with one more class for what is out of scope.

    It tells close options apart. Where examples are few and varied, closeness to their mean does better, so both count.
    A text that several options have is one row, so that leaving it out leaves no copy behind.
    """

    has_examples = True

    def __init__(
        self, options: Sequence[Option], out_of_scope: Sequence[str], found: Mapping[Text, Embedded], floor: float
    ) -> None:
        super().__init__(options, found, floor)
        groups = [texts_of(option) for option in options]
        if out_of_scope:
            groups.append([("query", text) for text in out_of_scope])
        names = dict.fromkeys(group[0] for group in groups[: len(options)])
        examples = dict.fromkeys(
            text for group in groups for text in group if text[0] == "query" and found[text].is_readable
        )
        self._count, self.rows = len(options), {text: row for row, text in enumerate([*names, *examples])}
        self._vectors = np.array([found[text].vector for text in self.rows])
        targets = np.zeros((len(self.rows), len(groups)), bool)
        for number, group in enumerate(groups):
            targets[[self.rows[text] for text in group if text in self.rows], number] = True
        self._is_inside = count_true(targets[:, : self._count]) > 0
        self._regression = KernelRidge(self._vectors, targets, kept=len(names))
        self._targets, self._sums = targets, np.array([self._vectors[column].sum(0) for column in targets.T])
        self._means = unit(self._sums)

        plain = len(names) + np.flatnonzero(targets[len(names) :].sum(1) == 1)
        sample = np.random.default_rng(0).permutation(plain)[:CALIBRATION_ROWS]
        self._factors = _fitted_factors(self._left_out_features(sample), targets[sample].argmax(1))
        inside = sample[self._is_inside[sample]]
        near = self._left_out_nearness(inside)[1] if len(inside) >= FEWEST_FOR_LINE else None
        self._line = USUAL_LINE if near is None else float(np.quantile(near, OUTSIDE_SHARE, method="lower"))

    def read(self, questions: Vectors) -> Reading:
        cosines = row_products(questions, self._vectors)
        features = np.array([self._regression.predict(cosines), self.closeness(row_products(questions, self._means))])
        return self._reading(features, *self._nearness(cosines))

    def left_out(self, rows: Integers) -> Reading:
        return self._reading(self._left_out_features(rows), *self._left_out_nearness(rows))

    def _left_out_features(self, rows: Integers) -> Floats:
        vectors, (places, own) = self._vectors[rows], self._targets[rows].nonzero()
        cosines = vectors @ self._means.T
        cosines[places, own] = (vectors[places] * unit(self._sums[own] - vectors[places])).sum(1)
        return np.array([self._regression.left_out(rows), self.closeness(cosines)])

    def _left_out_nearness(self, rows: Integers) -> tuple[Floats, Floats]:
        cosines = self._vectors[rows] @ self._vectors.T
        cosines[np.arange(len(rows)), rows] = self.floor
        return self._nearness(cosines)

    def _nearness(self, cosines: Vectors) -> tuple[Floats, Floats]:
        """Closeness to the nearest text that is in scope, and the mean over the nearest few."""
        cosines = np.where(self._is_inside, cosines, np.float32(self.floor))
        count = min(NEIGHBOURS, cosines.shape[1])
        cosines.partition(-count)
        nearest = self.closeness(cosines[:, -count:])
        return nearest.max(1), nearest.sum(1) / count

    def _reading(self, features: Floats, closeness: Floats, near: Floats) -> Reading:
        logprobs, in_scope = log_softmax(pooled(self._factors, features)), _in_scope(near, self._line)
        if logprobs.shape[1] == self._count:
            return Reading(logprobs, closeness, in_scope)
        return Reading(log_softmax(logprobs[:, :-1]), closeness, in_scope * -np.expm1(logprobs[:, -1].clip(max=0)))


def _fitted_factors(features: Floats, answers: Integers) -> Floats:
    if not len(answers):
        return USUAL_FACTORS
    features = np.ascontiguousarray(features.transpose(0, 2, 1))
    change = fit_pool(features, pooled(USUAL_FACTORS, features), answers, ridge=FACTOR_RIDGE).weights
    # Neither may count against an option, and the scores must never be flat.
    factors: Floats = np.maximum(USUAL_FACTORS + change, 0.1)
    return factors
