"""The three kinds of rule. Arrays are (questions, options), and a belief is the team's log-probabilities.

A rule is a file in `rules/`. Live teams, `replay` and the advisor's search all find it there.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from curatedecide.discovery import discover
from curatedecide.policy.cuts import Cut
from curatedecide.stats.arrays import Flags, Floats, Integers


@dataclass(frozen=True)
class Combiner:
    """A value of `combine`.

    `combine(scores, alive, trust)` gets each member's weighted log-scores and trust, and gives the team's log-scores.
    The search fits a pool's weights together, and otherwise calibrates each member alone. It tries each of
    `trusts_to_try` for the last member.
    """

    combine: Callable[[Sequence[Floats], Flags, Sequence[float]], Floats]
    explanation: str
    uses_earlier_members: bool = True
    trusts_to_try: Sequence[float] = (1.0,)


@dataclass(frozen=True)
class Cutter:
    """A stage field that shortens the list. `cut(setting, belief, ranking, alive)` applies it.

    The search tries `settings_to_try(belief, answers)`, from a curator's beliefs on questions it was not fitted to.
    `is_size` says that the setting is a number of options, so a list that is no longer needs no cut.
    """

    cut: Callable[[float, Floats, Floats, Flags], Cut]
    settings_to_try: Callable[[Floats, Integers], Iterable[float]]
    explain: Callable[[float], str]
    is_size: bool = False


@dataclass(frozen=True, eq=False)
class Stopper:
    """A stage field that ends a decision early, once `signal(belief)` reaches it. `settings_to_try` rise."""

    signal: Callable[[Floats], Floats]
    settings_to_try: Floats
    explain: Callable[[float], str]


@cache
def _all_rules() -> dict[str, object]:
    return discover("curatedecide.policy.rules", "RULE")


def rules[Rule: (Combiner, Cutter, Stopper)](kind: type[Rule]) -> dict[str, Rule]:
    """By the name of its file, which is its name in a team file."""
    return {name: rule for name, rule in _all_rules().items() if isinstance(rule, kind)}
