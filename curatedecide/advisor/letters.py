"""A model's liking for some letters, kept apart from where the answers happen to sit."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from curatedecide.data.options import is_one_label_set
from curatedecide.members.request import GROUP_SIZE
from curatedecide.policy.program import clipped_scores
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Floats
from curatedecide.stats.pooling import fit_pool
from curatedecide.stats.positions import Favoured, favoured_place
from curatedecide.stats.sample import Sample, effective_size

# A liking is told from skill only by the answers that are not in the usual place.
FEWEST_ELSEWHERE = 25
# How far one place's share must be above an even one before a liking could pass for skill.
LOPSIDED = 0.12
LEAST_MEASURED_SHARE = 0.9
# The risks of seeing a bias where there is none: in any model of a table, and in one model once another has shown one.
TABLE_RISK, MODEL_RISK = 0.01, 0.2
MAX_LAG = 30.0
# The spread of the prior on a refinement, as a share of the spread of the model's scores.
MOST_REFINEMENT = 0.2


class Letters(NamedTuple):
    """`sizes` are the lengths of list on which to measure a bias.

    Where a place is `favoured`, every bias is corrected, or a weight could exploit it. If that cannot be done,
    the table `is_confounded`.
    """

    sizes: tuple[int, ...] = ()
    favoured: Favoured | None = None
    is_confounded: bool = False


def inspect_letters(table: ScoreTable) -> Letters:
    """In one label set, a place is a label: how often it is right is a fact about the questions."""
    table = table.take(table.sample.firsts)
    lists = [words.options for words in map(table.wording.get, table.question_ids) if words]
    if table.calibrated or is_one_label_set(lists):
        return Letters()
    favoured = favoured_place(table.answers, table.counts)
    favoured = favoured if favoured and favoured.share - favoured.expected >= LOPSIDED else None
    sizes, measured = list[int](), 0
    for size, count in sorted(Counter(table.counts.tolist()).items()):
        elsewhere = count - np.bincount(table.answers[table.counts == size]).max()
        if elsewhere >= FEWEST_ELSEWHERE and (favoured or size <= GROUP_SIZE):
            sizes, measured = [*sizes, size], measured + count
    if favoured:
        return Letters(tuple(sizes), favoured, favoured.is_habit and measured < LEAST_MEASURED_SHARE * len(table))
    lags = (clipped_scores(table.scores(model), MAX_LAG) for model in table.models)
    chances = (_regress(own, table, size)[1] for own in lags for size in sizes)
    return Letters(tuple(sizes) if any(one * len(sizes) * len(table.models) < TABLE_RISK for one in chances) else ())


def letter_bias(lags: Floats, table: ScoreTable, letters: Letters) -> tuple[tuple[float, ...], ...]:
    """For each length of list on which the model clearly has one. `lags` is (questions, options)."""
    found = []
    for size in letters.sizes:
        bias, chance = _regress(lags, table, size)
        if letters.favoured or chance < MODEL_RISK:
            found.append(tuple(bias.round(4).tolist()))
    return tuple(found)


def refined(bias: tuple[float, ...], lags: Floats, table: ScoreTable, scale: float) -> tuple[float, ...]:
    """The bias moved to where it serves the model's picks best. `scale` calibrates its scores.

    How often each place is right goes into the fit as a known term, so none of that goes into the bias.
    """
    rows, size = np.flatnonzero(table.counts == len(bias)), len(bias)
    scores, answers = (lags[rows, :size] - bias).T, table.answers[rows]
    usual = np.log(np.bincount(answers, table.weights[rows], size) + table.weights[rows].mean())[:, None]
    step = MOST_REFINEMENT * float((scores - scores.mean(0)).std())
    places = np.broadcast_to(np.eye(size)[..., None] * step * scale, (size, *scores.shape))
    shifts = fit_pool(np.ascontiguousarray(places), scale * scores + usual, answers).weights
    return tuple((bias - step * (shifts - shifts.mean())).round(4).tolist())


def _regress(lags: Floats, table: ScoreTable, size: int) -> tuple[Floats, float]:
    """Centred scores on an option's place and on whether it is right: the places' terms, and their p-value."""
    rows = np.flatnonzero(table.counts == size)
    lags, answers, weights = lags[rows, :size], table.answers[rows], table.weights[rows]
    shares = weights / weights.sum()
    scores, is_right = lags - lags.mean(1, keepdims=True), np.eye(size)[answers] - 1 / size
    mean_scores, mean_right = shares @ scores, shares @ is_right
    square, product = shares @ (scores**2).sum(1), shares @ (scores * is_right).sum(1)
    skill = (product - mean_scores @ mean_right) / max(1 - 1 / size - mean_right @ mean_right, 1e-9)
    left = square - mean_scores @ mean_scores - skill * (product - mean_scores @ mean_right)
    explained = max(square - product**2 / (1 - 1 / size) - left, 0.0)
    statistic = effective_size(weights) * (size - 1) * explained / max(left, 1e-12)
    return mean_scores - skill * mean_right, float(chdtrc(size - 1, statistic))


def as_if_shuffled(table: ScoreTable) -> Sample:
    """The questions, weighted so that in lists of each length, every place that holds answers holds as many."""
    cells, cell = np.unique(np.column_stack([table.counts, table.answers]), axis=0, return_inverse=True)
    even_share = np.bincount(table.counts, table.weights)[table.counts] / np.bincount(cells[:, 0])[table.counts]
    return Sample(table.weights * even_share / np.bincount(cell, table.weights)[cell], table.sample.groups)
