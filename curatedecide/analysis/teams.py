"""Each team's prediction beside what it did, and why the two differ."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from math import comb
from typing import Literal

import numpy as np
from pydantic import BaseModel
from scipy.special import bdtr, bdtrc

from curatedecide.analysis.pairs import Interval, PairResult, figures
from curatedecide.analysis.simulation import Simulation, simulate
from curatedecide.policy.policy import Policy, pair_policy
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Flags, Floats, known_mean
from curatedecide.stats.intervals import Estimate, Undefined, around
from curatedecide.stats.parallel import map_over
from curatedecide.theory.plackett_luce import PlackettLuce
from curatedecide.theory.subsets import subsets

# With no more possible shortlists than this, the decider can be asked about every one.
FEW_SHORTLISTS = 10

type Kind = Literal["paper", "default", "file"]


class TeamResult(BaseModel):
    """`predicted` assumes that a member's scores do not change when options are removed; `observed` asks again.

    observed − predicted = `reasking_effect` + `sampling_noise`. `expected` is the live team's accuracy without
    that noise, and `picks_changed` the share of its picks that asking again moves to another option. `gain` is
    observed less the best single model's greedy accuracy. `agreement_p` is the two-sided p-value of the observed
    count under the prediction; divide the level by the number of pairs.

    Where the prediction is on a sample, of `predicted_questions`, so is all that is compared with it, and
    `observed_in_sample` takes the place of `observed` in that sum. `observed` and `gain` stay over all `questions`.
    """

    kind: Kind
    members: list[str]
    curator: str
    decider: str
    k: int | None
    temperature: float
    combine: str
    decider_sees: str
    questions: int
    predicted: float | None
    predicted_interval: Interval | None
    observed: float | None
    observed_interval: Interval | None
    gain: float | None
    gain_interval: Interval | None
    predicted_questions: int
    observed_in_sample: float | None = None
    observed_in_sample_interval: Interval | None = None
    expected: float | None = None
    expected_interval: Interval | None = None
    reasking_effect: float | None = None
    reasking_effect_interval: Interval | None = None
    picks_changed: float | None = None
    sampling_noise: float | None = None
    agreement_p: float | None = None
    complementarity: float | None = None
    diversity_gain: float | None = None
    error_correlation: float | None = None
    rho_star: float | None = None
    rho_star_published: float | None = None
    calls: float
    cost: float | None
    undefined: dict[str, str]


def pair_policies(table: ScoreTable, k: int, temperature: float, decider_sees: str) -> Iterator[tuple[Kind, Policy]]:
    """Every ordered pair as the paper's team, and then as a default team."""
    pairs = [] if table.is_written else list(product(table.models, repeat=2))
    for pair in (pair for pair in pairs if pair[0] not in table.pickers):
        fields = pair_policy(*pair, k=k, combine="decider", decider_sees=decider_sees)
        yield "paper", Policy(**fields, temperature=temperature)
    for pair in pairs:
        yield "default", Policy(**pair_policy(*pair))


def team_results(
    table: ScoreTable, pairs: Iterable[PairResult], policies: Iterable[tuple[Kind, Policy]], seed: int
) -> list[TeamResult]:
    predictions = {(pair.curator, pair.decider): pair for pair in pairs}

    def result(team: tuple[Kind, Policy]) -> TeamResult:
        kind, policy = team
        return _result(table, kind, policy, seed, predictions.get((policy.members[0], policy.members[-1])))

    return list(map_over(table.logprobs, result, policies))


def _result(table: ScoreTable, kind: Kind, policy: Policy, seed: int, pair: PairResult | None) -> TeamResult:
    live, best = simulate(policy, table, seed=seed), table.correct[table.accuracies.argmax()]
    seen = ~live.assumed
    values: dict[str, Estimate | Undefined | float] = dict.fromkeys(
        ("observed", "gain"), Undefined("the decider was not asked again")
    )
    if seen.any():
        sample = table.sample if seen.all() else table.sample.take(seen)
        values = {
            "observed": sample.accuracy(live.correct[seen]),
            "gain": sample.difference((live.correct - best)[seen]),
        }

    count = len(table)
    if policy.members[-1] in table.pickers:
        values["predicted"] = Undefined("the decider only picks, so it has no scores to predict from")
    else:
        unchanged = None
        if kind == "paper" and pair and pair.accuracy is not None and pair.accuracy_interval:
            predicted, count = Estimate(pair.accuracy, *pair.accuracy_interval), min(pair.predicted_questions, count)
        else:
            unchanged = simulate(policy, _not_asked_again(table)) if table.shortlists or policy.temperature else live
            predicted = table.sample.accuracy(unchanged.correct)
        values["predicted"] = predicted
        if seen[:count].all():
            compared = table if count == len(table) else table.take(np.arange(count))
            # A team that draws nothing has been simulated both ways already.
            both_ways = (live, unchanged) if unchanged and not policy.temperature else None
            effects, changed = _reasking(compared, kind, policy, seed, both_ways)
            values |= _explain_gap(compared, policy, predicted.value, live.correct[:count], effects)
            values["picks_changed"] = changed
        if count < len(table) and len(rows := np.flatnonzero(seen[:count])):
            values["observed_in_sample"] = table.sample.take(rows).accuracy(live.correct[rows])

    fields = figures(**values)
    if pair and kind != "file" and not table.is_written:
        shared = ["error_correlation", "rho_star", "rho_star_published"]
        if kind == "paper":
            shared += ["complementarity", "diversity_gain"]
        fields |= {name: getattr(pair, name) for name in shared}
        fields["undefined"] |= {name: reason for name, reason in pair.undefined.items() if name in shared}
    return TeamResult(
        kind=kind,
        members=policy.members,
        curator=policy.members[0],
        decider=policy.members[-1],
        k=policy.stages[0].k,
        temperature=policy.temperature,
        combine=policy.combine,
        decider_sees=policy.stages[-1].sees,
        questions=int(seen.sum()),
        predicted_questions=count,
        calls=float(live.calls.sum(0).mean()),
        cost=known_mean(live.cost),
        **fields,
    )


def _not_asked_again(table: ScoreTable) -> ScoreTable:
    return replace(table, shortlists={})


def _reasking(
    table: ScoreTable, kind: Kind, policy: Policy, seed: int, both_ways: tuple[Simulation, Simulation] | None
) -> tuple[Floats, float]:
    """What asking again adds to each question's chance of a right pick, and the share of picks that it moves."""
    if not (table.shortlists and any(stage.sees == "shortlist" for stage in policy.stages[1:])):
        return np.zeros(len(table)), 0.0
    # On the shortlists that were drawn, the effect is a paired difference; over all of them, it is exact.
    asked, assumed = both_ways or (
        simulate(policy, one, seed=seed, sample_pick=False) for one in (table, _not_asked_again(table))
    )
    effects, changed = asked.correct - assumed.correct, abs(asked.picks - assumed.picks).sum(1).mean() / 2
    if kind == "paper":
        exact, known = _effects_over_every_shortlist(table, policy)
        effects = np.where(known, exact, effects)
    return effects, changed


def _explain_gap(
    table: ScoreTable, policy: Policy, predicted: float, observed: Floats, effects: Floats
) -> dict[str, Estimate | Undefined | float]:
    effect = around(effects.mean(), effects.std() / np.sqrt(max(table.sample.size - 1, 1)))
    expected = table.sample.accuracy(np.full(len(table), predicted + effect.value))
    values: dict[str, Estimate | Undefined | float] = {
        "expected": expected,
        "reasking_effect": effect,
        "sampling_noise": float(observed.mean()) - expected.value,
    }
    if policy.temperature:
        # The count varies less than a binomial one of the same mean, so this test errs on the safe side.
        right = round(observed.sum())
        tails = bdtr(right, len(table), predicted), bdtrc(right - 1, len(table), predicted)
        values["agreement_p"] = min(2 * float(min(tails)), 1.0)
    return values


def _effects_over_every_shortlist(table: ScoreTable, policy: Policy) -> tuple[Floats, Flags]:
    """How much asking again changes each question's chance of a right pick, where every shortlist was scored."""
    (curator, decider), k = policy.members, policy.stages[0].k or 0
    effects, known = np.zeros(len(table)), np.zeros(len(table), bool)
    for size in np.unique(table.counts).tolist():
        if not 1 < k < size or comb(size, k) > FEW_SHORTLISTS:
            continue
        rows = np.flatnonzero((table.counts == size) & ~table.cross_referring)
        chances = PlackettLuce(table.scores(curator, rows)[:, :size], policy.temperature).shortlist_probabilities(k)
        known[rows] = True
        for members, chance in zip(subsets(size, k), chances.T, strict=True):
            shown = np.tile(np.isin(np.arange(table.options.shape[1]), members), (len(rows), 1))
            again = table.ask(decider, rows, shown)
            known[rows] &= again.measured
            is_answer = members == table.answers[rows, None]
            for sign, scores in ((1, again.logprobs), (-1, table.scores(decider, rows))):
                picks = PlackettLuce(scores[:, members], policy.temperature).pick_probabilities()
                effects[rows] += sign * chance * (picks * is_answer).sum(1)
    return effects, known
