"""How two agents' preferences differ, and what that does to their team (paper 1, sections 4.2 and 5.3)."""

import numpy as np
from numpy.typing import ArrayLike

from curatedecide.errors import InputError
from curatedecide.stats.arrays import Integers, greedy_shares
from curatedecide.theory.agent import Agent


def swap[Kind: Agent](agent: Kind, first: int, second: int) -> Kind:
    """The agent with two options interchanged in its preference (Definition 4.1)."""
    _check_options(agent, first, second)
    names = np.arange(agent.m)
    names[[first, second]] = second, first
    return agent.relabelled(names)


def best_composition[Kind: Agent, Other: Agent](curator: Kind, decider: Other, answer: int) -> tuple[Kind, Other]:
    """Theorem 4's pair: both put the answer first, and the curator reverses the decider's order of the rest."""
    _check_options(decider, answer)
    liked = decider.preference()
    rest = liked[liked != answer].reshape(*decider.shape, -1)
    top = np.full((*decider.shape, 1), answer)
    return _preferring(curator, np.append(top, rest[..., ::-1], -1)), _preferring(decider, np.append(top, rest, -1))


def misalignment_types(first: ArrayLike, second: ArrayLike, answer: ArrayLike) -> Integers:
    """Section 5.3's type of each question, from two models' logits (..., m).

    1: both rank the answer first. 2: both rank the same wrong option first. 3: they rank different wrong
    options first. 0: none of these, because just one is right or one has a tie for first place.
    """
    shares = [greedy_shares(np.asarray(logits, np.float64)) for logits in (first, second)]
    one, two = (share.argmax(-1) for share in shares)
    untied = (shares[0].max(-1) == 1) & (shares[1].max(-1) == 1)
    both_wrong = (one != answer) & (two != answer)
    return np.select([~untied, (one == answer) & (two == answer), both_wrong & (one == two), both_wrong], [0, 1, 2, 3])


def _preferring[Kind: Agent](agent: Kind, ranking: Integers) -> Kind:
    places, ranking = np.broadcast_arrays(np.argsort(agent.preference()), ranking)
    return agent.relabelled(np.take_along_axis(ranking, places, -1))


def _check_options(agent: Agent, *options: int) -> None:
    if not all(0 <= option < agent.m for option in options):
        raise InputError(f"options are numbered 0 to {agent.m - 1}; got {options}")
