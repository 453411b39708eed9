"""What a policy would have answered, believed and spent on each question of a score table."""

from dataclasses import dataclass

import numpy as np

from curatedecide.analysis.table_walk import TableWalk, Unmeasured, add_by_question
from curatedecide.policy.paths import Paths
from curatedecide.policy.policy import Policy
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Flags, Floats, at, count_true, exp, softmax, total


@dataclass
class Simulation:
    """For each question: the chance of each pick, of a right one and of a call to each stage, and the mean cost.

    `assumed` marks the questions on which a member's full-list scores stood in for asking it again. The last five
    are NaN unless beliefs were asked for: the team's log-probability of the answer, its confidence (NaN where a pick
    had the last word), the chance that its shortlist held the answer, its `in_scope`, and whether it abstained.
    `chances`, which also needs beliefs, has its probability for each option.
    """

    picks: Floats
    chances: Floats
    correct: Floats
    calls: Floats
    cost: Floats
    assumed: Flags
    unmeasured: list[Unmeasured]
    log_likelihood: Floats
    confidence: Floats
    recall: Floats
    in_scope: Floats
    abstained: Floats


def simulate(
    policy: Policy, table: ScoreTable, *, seed: int | None = None, sample_pick: bool = True, beliefs: bool = False
) -> Simulation:
    """Ties are averaged over, and so are a sampling team's draws unless there is a seed.

    Without `sample_pick`, the seed fixes only the shortlists.
    """
    steps, picks = TableWalk(policy, table, seed), np.zeros(table.options.shape)
    measures = np.zeros((5, len(table))) if beliefs else np.full((5, len(table)), np.nan)
    chances = np.zeros(picks.shape)
    for paths in steps.ended():
        shares = _pick_shares(paths, 0.0 if sample_pick and seed is not None else policy.temperature)
        _add_by_option(picks, paths, shares)
        if beliefs:
            _add_by_option(chances, paths, paths.chances())
            answers, in_scope = table.answers[paths.rows].clip(0), paths.in_scope
            confidence = total(shares * exp(paths.belief))[:, 0] * paths.inside
            if not steps.program.gives_probabilities(paths.scores):
                confidence[:] = np.nan
            is_kept, abstained = (
                paths.alive[np.arange(len(answers)), answers],
                steps.program.abstains(confidence, in_scope),
            )
            values: tuple[Floats | Flags, ...] = paths.log_likelihood(answers), confidence, is_kept, in_scope, abstained
            for sums, own in zip(measures, values, strict=True):
                add_by_question(sums, paths, own)
    correct = at(picks, table.answers.clip(0)) * (table.answers >= 0)
    spent = steps.calls, steps.cost.sum(0)
    return Simulation(picks, chances, correct, *spent, steps.assumed, steps.unmeasured, *measures)


def _add_by_option(sums: Floats, paths: Paths, values: Floats) -> None:
    cells = paths.rows[:, None] * sums.shape[1] + np.arange(sums.shape[1])
    np.add.at(sums.ravel(), cells.ravel(), (values * paths.share[:, None]).ravel())


def _pick_shares(paths: Paths, temperature: float) -> Floats:
    finalists = paths.finalists
    shares: Floats = finalists / count_true(finalists)[:, None]
    if not temperature:
        return shares
    # Where the last draw has not been used for a cut, its outcome can be given exactly.
    undrawn = (paths.alive == np.isfinite(paths.belief)).all(1, keepdims=True)
    return np.where(undrawn, softmax(paths.belief / temperature), shares)
