"""Keep the k options that rank highest."""

from curatedecide.policy.cuts import Cut, top
from curatedecide.policy.rule_kinds import Cutter
from curatedecide.stats.arrays import Flags, Floats, Integers


def cut(k: float, belief: Floats, ranking: Floats, alive: Flags) -> Cut:
    return top(ranking, alive, int(k))


def settings_to_try(belief: Floats, answers: Integers) -> list[float]:
    return [k for k in (3, 5) if k < belief.shape[1]]


RULE = Cutter(cut, settings_to_try, lambda k: f"keeps its top {k}", is_size=True)
