"""Paper 2's rule: take the scores of the member that is surest."""

from collections.abc import Sequence

import numpy as np

from curatedecide.policy.rule_kinds import Combiner
from curatedecide.stats.arrays import TIE, Flags, Floats, highest, softmax


def combine(scores: Sequence[Floats], alive: Flags, trust: Sequence[float]) -> Floats:
    chosen, best = scores[0], np.zeros((len(alive), 1))
    for own, factor in zip(scores, trust, strict=True):
        sureness = factor * highest(softmax(np.where(alive, own, -np.inf)))
        # Of members that are equally sure, the last has the word.
        chosen, best = np.where(sureness >= best - TIE, own, chosen), np.maximum(best, sureness)
    return chosen


RULE = Combiner(combine, "The more confident member's answer is taken.", trusts_to_try=(1.0, 0.8, 1.25))
