"""What models' agreement tells with no labels."""

import numpy as np

from curatedecide.policy.program import clipped_scores
from curatedecide.policy.votes import NONE, proposed
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Flags, Floats, greedy_shares, softmax

ROUNDS = 30
MAX_LAG = 12.0
# The table's order is random, so its start is a fair sample.
MOST_NUMBERS = 4_000_000


def sampled_picks(table: ScoreTable) -> Floats:
    """(models, questions, options): each model's greedy pick, with ties shared."""
    rows = slice(max(MOST_NUMBERS // (len(table.models) * table.options.shape[1]), 200))
    picks = np.array([greedy_shares(table.scores(model, rows)) for model in table.models])
    if table.is_written:
        picks[..., NONE] = 0.0
    return picks


def agreement(picks: Floats) -> Floats:
    """(models, models): the share of questions on which two models pick the same option."""
    flat = picks.reshape(len(picks), -1)
    shares: Floats = flat @ flat.T / picks.shape[1]
    return shares


def likely_order(table: ScoreTable) -> list[int]:
    """Models' numbers, the likeliest to be best first: by how often each picks what all their scores together do.

    Picks alone reward the model that is most like the weak ones, and cannot tell two models apart.
    """
    picks = sampled_picks(table)
    rows, together = slice(picks.shape[1]), np.zeros(picks.shape[1:])
    real = proposed(table.options[rows]) if table.is_written else table.options[rows]
    weights = _vote_weights(picks, real) if len(picks) > 2 else None
    for number, model in enumerate(table.models):
        lags = np.where(real, clipped_scores(table.scores(model, rows), MAX_LAG), 0.0)
        spread = np.sqrt(lags.var(1, where=real).mean())
        # With only two there are no weights, and the surer one has its way.
        together += lags if weights is None else lags * weights[number] / max(spread, 1e-9)
    skill = picks.reshape(len(picks), -1) @ greedy_shares(np.where(real, together, -np.inf)).ravel()
    return sorted(range(len(picks)), key=lambda one: (-round(float(skill[one]), 6), table.models[one]))


def _vote_weights(picks: Floats, real: Flags) -> Floats:
    """One-coin Dawid–Skene: the log-odds that a model's pick is right, against any one wrong option."""
    flat, belief, others = picks.reshape(len(picks), -1), picks.mean(0), max(real.sum(1).mean() - 1, 1)
    for _ in range(ROUNDS):
        skill = (flat @ belief.ravel() / len(belief)).clip(1e-3, 1 - 1e-3)
        weights: Floats = np.log(skill * others / (1 - skill))
        belief = softmax(np.where(real, (weights @ flat).reshape(belief.shape), -np.inf))
    return weights.clip(0)
