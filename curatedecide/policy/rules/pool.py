"""Add the members' weighted log-scores."""

from collections.abc import Sequence

from curatedecide.policy.rule_kinds import Combiner
from curatedecide.stats.arrays import Flags, Floats


def combine(scores: Sequence[Floats], alive: Flags, trust: Sequence[float]) -> Floats:
    return sum(scores[1:], scores[0])


RULE = Combiner(combine, "Their log-scores are added.")
