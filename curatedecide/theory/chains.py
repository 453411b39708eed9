"""Chains of more than two agents, such as 77 → 10 → 3 → 1, which paper 1 leaves open."""

from collections.abc import Sequence
from itertools import pairwise
from math import comb, prod
from typing import NamedTuple

import numpy as np

from curatedecide.errors import InputError, LimitError
from curatedecide.stats.arrays import Floats, Seed, chunks
from curatedecide.theory.agent import Agent
from curatedecide.theory.composition import compose, joint_shape
from curatedecide.theory.plackett_luce import enumeration_work
from curatedecide.theory.subsets import add_up, check_size, subset_index, subsets

MAX_EXACT_WORK = 20_000_000


class ChainOutcome(NamedTuple):
    """The chance of each final pick, (..., m), and its standard error, which is 0 when `exact`."""

    probabilities: Floats
    standard_error: Floats
    exact: bool


def chain(agents: Sequence[Agent], sizes: Sequence[int], *, draws: int = 100_000, seed: Seed = 0) -> ChainOutcome:
    """Each agent but the last keeps `sizes[i]` of what it is shown; the last picks one.

    It is exact while the shortlists can be listed, and simulated with `draws` beyond that.
    """
    if len(agents) < 2 or len(sizes) != len(agents) - 1:
        raise InputError("a chain needs two agents or more, and a shortlist size for each but the last")
    shape = joint_shape(*agents)
    for shown, kept in pairwise([agents[0].m, *sizes]):
        check_size(shown, kept)
    try:
        exact = compose(agents[0], agents[1], sizes[0]) if len(agents) == 2 else _enumerate(agents, sizes, shape)
    except LimitError:
        return simulate_chain(agents, sizes, draws=draws, seed=seed)
    return ChainOutcome(exact, np.zeros_like(exact), exact=True)


def _enumerate(agents: Sequence[Agent], sizes: Sequence[int], shape: tuple[int, ...]) -> Floats:
    m, steps = agents[0].m, list(pairwise([*sizes, 1]))
    work = max(comb(m, shown) * enumeration_work(shown, kept) for shown, kept in steps)
    if work > MAX_EXACT_WORK:
        raise LimitError("the chain has too many shortlists to list")
    result = np.empty((prod(shape), m))
    for rows in chunks(len(result), max(work, enumeration_work(m, sizes[0]))):
        first, *rest = (agent.questions(shape, rows) for agent in agents)
        chances = first.shortlist_probabilities(sizes[0])
        for agent, (shown, kept) in zip(rest, steps, strict=True):
            sets = subsets(m, shown)
            flows = chances[..., None] * agent.narrowing_probabilities(sets, kept)
            chances = add_up(flows, subset_index(sets[:, subsets(shown, kept)], m), comb(m, kept))
        result[rows] = chances
    return result.reshape(*shape, m)


def simulate_chain(agents: Sequence[Agent], sizes: Sequence[int], *, draws: int, seed: Seed) -> ChainOutcome:
    """Run the chain on sampled rankings."""
    if draws < 1:
        raise InputError(f"draws must be 1 or more; got {draws}")
    shape, m, generator = joint_shape(*agents), agents[0].m, np.random.default_rng(seed)
    counts = np.zeros((prod(shape), m))
    for row, tally in enumerate(counts):
        members = [agent.questions(shape, slice(row, row + 1)) for agent in agents]
        for part in chunks(draws, m):
            number = part.stop - part.start
            alive = np.ones((number, m), bool)
            for member, kept in zip(members, [*sizes, 1], strict=True):
                rankings = member.sample(number, generator).reshape(number, m)
                in_order = np.take_along_axis(alive, rankings, -1)
                np.put_along_axis(alive, rankings, in_order & (in_order.cumsum(-1) <= kept), -1)
            tally += alive.sum(0)
    # Agresti and Coull's adjustment, so that a pick that was never drawn does not claim an error of 0.
    adjusted = (counts + 2) / (draws + 4)
    error = np.sqrt(adjusted * (1 - adjusted) / (draws + 4))
    return ChainOutcome((counts / draws).reshape(*shape, m), error.reshape(*shape, m), exact=False)
