"""Whether answers favour one place in their lists."""

from typing import NamedTuple

import numpy as np

from curatedecide.stats.arrays import Integers

RISK = 0.01
# Of the way from an even share of the answers to all of them. Published sets stay under it.
HABIT = 0.35


class Favoured(NamedTuple):
    """The place that holds the most answers, its share of them, and the share that chance would give it."""

    place: int
    share: float
    expected: float

    @property
    def is_habit(self) -> bool:
        return self.share - self.expected >= HABIT * (1 - self.expected)


def favoured_place(answers: Integers, counts: Integers) -> Favoured | None:
    """None unless chance can hardly explain it. `counts` has each question's number of options."""
    from scipy.special import bdtrc

    if not len(answers):
        return None
    held = np.bincount(answers, minlength=counts.max())
    expected = (np.bincount(counts, 1 / counts)[::-1].cumsum()[::-1][1:] / len(answers)).clip(max=1)
    place = int((held / len(answers) - expected).argmax())
    if bdtrc(held[place] - 1, len(answers), expected[place]) * len(held) > RISK:
        return None
    return Favoured(place, float(held[place] / len(answers)), float(expected[place]))
