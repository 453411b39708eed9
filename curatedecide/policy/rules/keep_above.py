"""Keep the options that have at least some probability, and always the likeliest."""

import numpy as np

from curatedecide.policy.cuts import Cut
from curatedecide.policy.rule_kinds import Cutter
from curatedecide.stats.arrays import TIE, Flags, Floats, Integers, at, highest
from curatedecide.stats.guarantees import most_misses

USUAL_COVERAGE = 0.95


def cut(least: float, belief: Floats, ranking: Floats, alive: Flags) -> Cut:
    return Cut.keeping(alive & ((np.exp(belief) >= least) | (belief >= highest(belief) - TIE)))


def threshold(belief: Floats, answers: Integers, coverage: float) -> float:
    """The highest setting whose shortlists hold the answer that often on new questions. 0 if labels are too few."""
    chances = np.where(at(belief, answers) >= highest(belief)[:, 0] - TIE, 1.0, np.exp(at(belief, answers)))
    misses = most_misses(len(chances), 1 - coverage)
    # Rounded down, since the weights in a team file are rounded too.
    return float(f"{np.sort(chances)[misses] * 0.999:.4g}") if misses >= 0 else 0.0


RULE = Cutter(
    cut,
    lambda belief, answers: [threshold(belief, answers, USUAL_COVERAGE)],
    lambda least: f"keeps the options that it gives {least:.2%} or more" if least else "keeps every option",
)
