"""A curator keeps k options and a decider picks one of them: the exact outcome (paper 1, section 3)."""

from math import comb, prod
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from curatedecide.errors import InputError
from curatedecide.stats.arrays import Floats, Integers, chunks
from curatedecide.theory.agent import Agent, flattened_rows
from curatedecide.theory.integral import pick_chances
from curatedecide.theory.plackett_luce import PlackettLuce, enumeration_work
from curatedecide.theory.subsets import add_up, check_size, subsets
from curatedecide.theory.triples import first_option_chances

# Up to this much work for one question, listing the shortlists is faster than the integral.
INTEGRAL_WORK = 100_000
# The integral's work for each option and place, at the paper's temperature.
INTEGRAL_NODES = 3_000
MOST_LISTED_FOR_THREE = 10


def joint_shape(*agents: Agent, others: tuple[int, ...] = ()) -> tuple[int, ...]:
    if len({agent.m for agent in agents}) > 1:
        raise InputError(f"the agents have different numbers of options: {[agent.m for agent in agents]}")
    try:
        return np.broadcast_shapes(others, *(agent.shape for agent in agents))
    except ValueError:
        shapes = [*(agent.shape for agent in agents), others]
        raise InputError(f"the questions' shapes do not match: {shapes}") from None


def compose(curator: Agent, decider: Agent, k: int) -> Floats:
    """(..., m): the chance of each final pick."""
    return _compose(curator, decider, k, np.ones(curator.m, bool))


def _compose(curator: Agent, decider: Agent, k: int, wanted: np.ndarray) -> Floats:
    """As `compose`, but right only for the wanted options, which saves the integral most of its work."""
    shape, m = joint_shape(curator, decider, others=wanted.shape[:-1]), curator.m
    check_size(m, k)
    if k in (1, m):
        return np.broadcast_to((curator if k == 1 else decider).pick_probabilities(), (*shape, m)).copy()
    chances = np.zeros((prod(shape), m))
    work = enumeration_work(m, k) if isinstance(curator, PlackettLuce) else comb(m, k) * k
    integrate = work > INTEGRAL_WORK
    for rows in chunks(len(chances), work):
        first, second = curator.questions(shape, rows), decider.questions(shape, rows)
        if integrate and isinstance(first, PlackettLuce) and isinstance(second, PlackettLuce):
            each = zip(
                chances[rows],
                first.log_weights,
                second.log_weights,
                flattened_rows(wanted, shape, rows),
                strict=True,
            )
            for result, a, b, flags in each:
                result[flags] = pick_chances(a, b, k, np.flatnonzero(flags))
        else:
            sets = subsets(m, k)
            picks = second.narrowing_probabilities(sets, 1)
            chances[rows] = add_up(first.shortlist_probabilities(k)[..., None] * picks, sets, m)
    return chances.reshape(*shape, m)


def _utilities(m: int, answer: ArrayLike | None, utilities: ArrayLike | None) -> Floats:
    if (answer is None) == (utilities is None):
        raise InputError("give either answer= or utilities=")
    if utilities is None:
        right = np.asarray(answer)
        if right.dtype.kind not in "iu" or ((right < 0) | (right >= m)).any():
            raise InputError(f"each answer must be an option's index, from 0 to {m - 1}")
        one_hot: Floats = (right[..., None] == np.arange(m)).astype(np.float64)
        return one_hot
    values = np.asarray(utilities, np.float64)
    if values.shape[-1:] != (m,) or not np.isfinite(values).all():
        raise InputError(f"utilities need a finite value for each of the {m} options")
    return values


def expected_utility(
    curator: Agent,
    decider: Agent,
    k: int,
    answer: ArrayLike | None = None,
    utilities: ArrayLike | None = None,
) -> Floats:
    """(...): the team's chance of picking `answer`, or its mean of `utilities` (..., m) for partial credit."""
    values = _utilities(curator.m, answer, utilities)
    utility: Floats = (_compose(curator, decider, k, values != 0) * values).sum(-1)
    return utility


def complementarity(
    curator: Agent,
    decider: Agent,
    k: int,
    answer: ArrayLike | None = None,
    utilities: ArrayLike | None = None,
) -> float:
    """The team's utility less the better member's alone, each a mean over the questions (Eq. 2)."""
    alone = max(expected_utility(agent, agent, 1, answer, utilities).mean() for agent in (curator, decider))
    return float(expected_utility(curator, decider, k, answer, utilities).mean() - alone)


def diversity_gain(
    curator: Agent,
    decider: Agent,
    k: int,
    answer: ArrayLike | None = None,
    utilities: ArrayLike | None = None,
) -> float:
    """The team's utility less that of the better member teamed with itself, as means over the questions (Eq. 3)."""
    twins = max(expected_utility(agent, agent, k, answer, utilities).mean() for agent in (curator, decider))
    return float(expected_utility(curator, decider, k, answer, utilities).mean() - twins)


def _pair_method(models: int, m: int, k: int) -> tuple[Literal["listing", "triples", "integral"], int]:
    if k == 3 and m > MOST_LISTED_FOR_THREE:
        return "triples", models * m * m
    if (work := enumeration_work(m, k)) <= models * max(INTEGRAL_WORK, 300 * m * k):
        return "listing", models * work
    return "integral", models**2 * INTEGRAL_NODES * m * k


def pair_work(models: int, m: int, k: int) -> int:
    """About how many numbers `pair_accuracies` handles for one question."""
    return _pair_method(models, m, k)[1]


def pair_accuracies(logits: Floats, answer: Integers, k: int, temperature: float) -> Floats:
    """(curator, decider, n): every ordered pair's chance of being right, from logits (models, n, m).

    That chance factorises into the curator's P(S) and the decider's P(answer | S), so each model is
    processed once and the pairs are a matrix product.
    """
    models, count, m = logits.shape
    check_size(m, k)
    method, work = _pair_method(models, m, k)
    if method == "integral":
        agents = PlackettLuce(logits[:, None], temperature), PlackettLuce(logits[None], temperature)
        return expected_utility(*agents, k, answer)
    # With the answer moved to place 0, the shortlists that hold it are the same for every question.
    order = (answer[:, None] + np.arange(m)) % m + m * np.arange(count)[:, None]
    flat, accuracies = logits.reshape(models, -1), np.empty((count, models, models))
    for rows in chunks(count, 32 * models * m if method == "triples" else 4 * work):
        agent = PlackettLuce(flat.take(order[rows], 1), temperature)
        if method == "triples":
            accuracies[rows] = first_option_chances(np.ascontiguousarray(agent.log_weights.swapaxes(0, 1)))
        else:
            accuracies[rows] = _first_option_by_listing(agent, k)
    return accuracies.transpose(1, 2, 0)


def _first_option_by_listing(agent: PlackettLuce, k: int) -> Floats:
    """(n, curator, decider), from an agent of shape (models, n)."""
    sets = subsets(agent.m, k)
    holds_answer = sets[:, 0] == 0
    kept = agent.shortlist_probabilities(k)[..., holds_answer]
    picked = agent.narrowing_probabilities(sets[holds_answer], 1)[..., 0]
    products: Floats = np.ascontiguousarray(kept.transpose(1, 0, 2)) @ np.ascontiguousarray(picked.transpose(1, 2, 0))
    return products
