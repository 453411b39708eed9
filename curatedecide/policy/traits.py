"""What a policy needs to know about its members and options before it runs."""

from typing import NamedTuple


class Traits(NamedTuple):
    """`pickers` only name a pick. The `calibrated` give honest probabilities, and learn from any examples."""

    pickers: frozenset[str] = frozenset()
    calibrated: frozenset[str] = frozenset()
    has_examples: bool = False
