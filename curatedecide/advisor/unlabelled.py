"""What can be said with no labels. Weak models share mistakes, so agreement cannot weigh a team."""

from itertools import combinations
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from curatedecide.advisor.candidates import plan_for
from curatedecide.advisor.limits import Limits, comparable
from curatedecide.advisor.next_steps import FIRST_ROUND, Commands
from curatedecide.advisor.search import ROUNDING
from curatedecide.analysis.agreement import agreement, likely_order, sampled_picks
from curatedecide.analysis.rounds import Labels
from curatedecide.errors import InputError
from curatedecide.policy.plan import Plan
from curatedecide.policy.policy import Policy
from curatedecide.policy.stage import Stage
from curatedecide.scores.columns import COST


class UnlabelledModel(BaseModel):
    """`agreement` is the mean share of questions on which another model picks as it does."""

    model: str
    agreement: float | None
    cost: float | None


class PairAgreement(BaseModel):
    members: list[str]
    agreement: float


class LikelyBest(BaseModel):
    members: list[str]
    cost: float | None
    plan: Plan


class UnlabelledAdvice(BaseModel):
    """`models` has the likeliest to be best first. One model is `recommended`: the first that is within the budget."""

    verdict: Literal["unlabelled"] = "unlabelled"
    questions: int
    best_single: UnlabelledModel
    recommended: LikelyBest
    models: list[UnlabelledModel]
    agreement: list[PairAgreement]
    reasons: list[str]
    next_step: str
    notes: list[str]

    def save(self, path: str | Path) -> None:
        """Write that one model as a team file."""
        self.recommended.plan.save(path)


def advise_unlabelled(labels: Labels, limits: Limits, commands: Commands) -> UnlabelledAdvice:
    if limits.max_error or limits.coverage:
        raise InputError(
            f"no error rate or coverage can be promised with no answers; run {commands.label(FIRST_ROUND)}"
        )
    table = limits.priced(comparable(labels.table))
    order, shares, others = likely_order(table), agreement(sampled_picks(table)), len(table.models) - 1
    models = [
        UnlabelledModel(
            model=table.models[one],
            agreement=float(shares[one].sum() - shares[one, one]) / others if others else None,
            cost=table.sample.known_mean(table.usage[one, :, COST]),
        )
        for one in order
    ]
    if not (within := [one for one in models if (one.cost or 0) <= limits.most_cost * ROUNDING]):
        raise InputError(f"no model fits the budget of {limits.most_cost:g}")
    alone = Policy(stages=(Stage(member=within[0].model, proposes=table.is_written),))
    plan = plan_for(alone, table).model_copy(update=table.taught._asdict())
    pairs = [
        PairAgreement(members=[table.models[one], table.models[other]], agreement=shares[one, other])
        for one, other in combinations(order, 2)
    ]
    return UnlabelledAdvice(
        questions=len(table),
        best_single=models[0],
        recommended=LikelyBest(members=plan.members, cost=within[0].cost, plan=plan),
        models=models,
        agreement=pairs,
        reasons=_reasons(models, pairs, within[0]),
        next_step=commands.label(min(FIRST_ROUND, len(table))),
        notes=list(table.notes),
    )


def _reasons(models: list[UnlabelledModel], pairs: list[PairAgreement], chosen: UnlabelledModel) -> list[str]:
    best = models[0].model
    if not pairs:
        return [f"With no answers, nothing can be said of {best}. Score another model to look for a team."]
    basis = (
        "comes first, but with two models that is only a guess"
        if len(pairs) == 1
        else "is likely the best model, as it most often picks what all their scores together do"
    )
    reasons = [
        f"With no answers, nobody can tell whether a team helps. {best} {basis}.",
        f"{' and '.join(pairs[0].members)} disagree on {1 - pairs[0].agreement:.1%} of questions. Only on those could "
        "either help the other, so most labels should go to such questions.",
        "Models that share mistakes agree too, so this can be wrong.",
    ]
    return reasons + [f"It is over the budget, and {chosen.model} is the next within it."] * (chosen.model != best)
