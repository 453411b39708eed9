"""What the report shows of pairs. Predictions come from the advice, and each team is simulated once."""

from itertools import takewhile
from typing import NamedTuple

import numpy as np

from curatedecide.advisor.results import Advice
from curatedecide.analysis.pairs import PairResult
from curatedecide.analysis.simulation import simulate
from curatedecide.analysis.teams import TeamResult, pair_policies, team_results
from curatedecide.policy.policy import Policy
from curatedecide.report.text import MOST_PAIRS
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.intervals import Estimate
from curatedecide.stats.parallel import map_over

MOST_MODELS = 16
MOST_QUESTIONS = 20_000


class Observed(NamedTuple):
    """`accuracy` and `gain` are None if the team's shortlists were never scored. `scored` is the share that were.

    The accuracy is on the questions that were `predicted`.
    """

    curator: str
    decider: str
    predicted: float | None
    accuracy: Estimate | None
    gain: float | None
    scored: float


class PairFigures(NamedTuple):
    """`best` has the paper's teams with the highest predictions, in full."""

    paper: list[Observed]
    default: list[Observed]
    best: list[TeamResult]
    notes: list[str]


def pair_figures(advice: Advice) -> PairFigures:
    """For the most accurate models."""
    table, notes = advice.evidence.table.only([model.model for model in advice.models[:MOST_MODELS]]), []
    table = table.take(table.evenly_drawn)
    if len(advice.models) > MOST_MODELS:
        notes.append(f"The plots of pairs show the {MOST_MODELS} most accurate of {len(advice.models)} models.")
    if len(table) > MOST_QUESTIONS:
        notes.append(f"The plots of teams use a random {MOST_QUESTIONS:,} of the questions.")
        table = table.take(np.arange(MOST_QUESTIONS))
    seed, pairs = table.run_settings.get("seed", 0), advice.evidence.pairs
    predictions = {(pair.curator, pair.decider): pair for pair in pairs}

    def policies(kind: str, sees: str) -> list[Policy]:
        return [policy for own, policy in pair_policies(table, advice.k, advice.temperature, sees) if own == kind]

    def observed(policy: Policy) -> Observed:
        return _observed(policy, table, seed, predictions[policy.members[0], policy.members[1]])

    def all_observed(teams: list[Policy]) -> list[Observed]:
        return list(map_over(table.logprobs, observed, teams))

    teams = policies("paper", "shortlist")
    paper = list(takewhile(lambda team: team.scored > 0.5, map(observed, teams)))
    if len(paper) < len(teams):
        notes.append(
            "No decider was asked again about these shortlists, so the observed teams sample from full-list scores."
        )
        paper = all_observed(teams := policies("paper", "all"))
    strongest = np.argsort([-(team.predicted or 0) for team in paper], kind="stable")[:MOST_PAIRS]
    best = team_results(table, pairs, [("paper", teams[place]) for place in strongest], seed)
    return PairFigures(paper, all_observed(policies("default", "shortlist")), best, notes)


def _observed(policy: Policy, table: ScoreTable, seed: int, pair: PairResult) -> Observed:
    simulated, best = simulate(policy, table, seed=seed), table.correct[table.correct.mean(1).argmax()]
    if not (scored := ~simulated.assumed).any():
        return Observed(pair.curator, pair.decider, pair.accuracy, None, None, 0.0)
    gain, rows = float((simulated.correct - best)[scored].mean()), np.flatnonzero(scored[: pair.predicted_questions])
    accuracy = table.sample.take(rows).accuracy(simulated.correct[rows]) if len(rows) else None
    return Observed(pair.curator, pair.decider, pair.accuracy, accuracy, gain, float(scored.mean()))
