"""Finding the questions that a table holds more than once, under different ids."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from curatedecide.scores.assembly import SAME_SCORES
from curatedecide.stats.arrays import Floats, Integers

LOWEST_COMPARED = -1e4
# With fewer numbers than this to a question, different questions often come close by chance.
FEWEST_NUMBERS = 6
# Scores tell questions apart only if some model gives nearly every question figures of its own. A pick does not.
DISTINCT_SHARE, FEWEST_DISTINCT, MOST_CHECKED = 0.8, 5, 2_000


def copy_groups(texts: Sequence[Hashable | None], answers: Sequence[str | None], logprobs: Floats) -> Integers:
    """A number for each question, shared by its copies: those with its text, or with no text, its scores."""
    # Where one text has several answers, something else tells its questions apart, such as an earlier turn.
    answer_counts = Counter(text for text, answer in set(zip(texts, answers, strict=True)) if answer is not None)
    keys: list[Hashable] = list(texts)
    if unknown := [row for row, text in enumerate(texts) if text is None or answer_counts[text] > 1]:
        scores = logprobs if len(unknown) == len(texts) else logprobs[:, unknown]
        for row, group in zip(unknown, _by_scores(scores).tolist(), strict=True):
            keys[row] = group
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def _by_scores(logprobs: Floats) -> Integers:
    models, count, width = logprobs.shape
    if not ((logprobs < 0) & (logprobs > -np.inf)).any():
        return np.arange(count)
    directions = np.random.default_rng(0).normal(size=(models, width))
    # Along a random direction, copies stand next to each other.
    order = np.argsort(sum(np.fmax(own, LOWEST_COMPARED) @ way for own, way in zip(logprobs, directions, strict=True)))
    tolerance, is_new = SAME_SCORES if models * width >= FEWEST_NUMBERS else 0.0, np.arange(count) == 0
    for own in logprobs:
        is_new[1:] |= (abs(np.diff(np.fmax(own[order], LOWEST_COMPARED), axis=0)) > tolerance).any(1)
    some = np.sort(np.fmax(logprobs[:, np.sort(order[is_new])[:MOST_CHECKED]], LOWEST_COMPARED).round(6))
    enough = max(DISTINCT_SHARE * some.shape[1], FEWEST_DISTINCT)
    if is_new.all() or not any(len(np.unique(own, axis=0)) >= enough for own in some):
        return np.arange(count)
    groups: Integers = is_new.cumsum()[np.argsort(order)]
    return groups
