"""What a recommendation must keep within, and the questions on which models can be compared."""

import math
from dataclasses import dataclass

import numpy as np

from curatedecide.errors import ConfigError, InputError
from curatedecide.policy.policy import MAX_STAGES
from curatedecide.scores.costs import CostSource, token_prices, with_costs
from curatedecide.scores.table import ScoreTable

FEWEST_QUESTIONS, FEW_QUESTIONS = 10, 100


@dataclass(frozen=True)
class Limits:
    """The keywords of the same names in `advise`."""

    costs: CostSource = None
    budget: float | None = None
    token_budget: float | None = None
    max_members: int | None = None
    coverage: float | None = None
    max_error: float | None = None

    def __post_init__(self) -> None:
        if not all(0 <= (limit or 0) < math.inf for limit in (self.budget, self.token_budget)):
            raise ConfigError("a budget must be 0 or more")
        if self.token_budget is not None and (self.costs is not None or self.budget is not None):
            raise ConfigError("a budget in tokens takes the place of costs and their budget; give one or the other")
        if self.max_error is not None and not 0 < self.max_error < 1:
            raise ConfigError(f"max_error is a share between 0 and 1, such as 0.05; got {self.max_error:g}")
        if (self.max_members is not None and self.max_members < 1) or not 0 < (
            0.5 if self.coverage is None else self.coverage
        ) < 1:
            raise ConfigError("max_members must be 1 or more, and coverage between 0 and 1")

    @property
    def most_cost(self) -> float:
        return next((limit for limit in (self.token_budget, self.budget) if limit is not None), math.inf)

    def most_members(self, table: ScoreTable) -> int:
        """Two votes cannot outvote each other, so models that give no scores need more."""
        return min(self.max_members or (5 if table.pickers.issuperset(table.models) else 2), MAX_STAGES)

    def priced(self, table: ScoreTable) -> ScoreTable:
        if table.is_written and self.coverage:
            raise ConfigError("coverage is about shortlists of options, and these answers are written")
        table = with_costs(table, self.costs if self.token_budget is None else token_prices(table))
        if self.most_cost < math.inf and not table.has_costs:
            raise InputError("a budget needs every model's cost; give --costs a file with the columns model and cost")
        return table


def comparable(table: ScoreTable) -> ScoreTable:
    """Models are compared on the same questions. One that shares under half of them is left out."""
    by_coverage = np.argsort(-table.covered.sum(1), kind="stable").tolist()
    kept, common = by_coverage[:1], table.covered[by_coverage[0]]
    for number in by_coverage[1:]:
        shared = common & table.covered[number]
        # The second model is kept whenever it can be, since with one there is no question to answer.
        if shared.sum() >= (FEWEST_QUESTIONS if len(kept) == 1 else max(common.sum() / 2, FEWEST_QUESTIONS)):
            kept, common = [*kept, number], shared
    if len(kept) > 1 and (aside := [model for number, model in enumerate(table.models) if number not in kept]):
        note = f"Left out for sharing too few questions with the other models: {', '.join(aside)}."
        table = table.only([table.models[number] for number in sorted(kept)]).noting(note)
    return table.shared()


def evidence(given: ScoreTable) -> ScoreTable:
    """The labelled questions that advice rests on."""
    table = comparable(given.labelled())
    if (distinct := int(table.sample.firsts.sum())) < FEWEST_QUESTIONS:
        raise InputError(
            f"advice needs at least {FEWEST_QUESTIONS} different questions that have an answer and that every model "
            f"has scored, and there are {distinct}"
        )
    if distinct < FEW_QUESTIONS:
        table = table.noting(f"With only {distinct} questions every figure is rough; a few hundred are needed.")
    if repeats := len(table) - distinct:
        table = table.noting(f"{repeats:,} rows repeat another question. Copies count once as evidence.")
    return table
