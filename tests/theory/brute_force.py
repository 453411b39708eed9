"""The definitions, written as plainly as possible and sharing no code with the library."""

import math
from itertools import combinations, permutations

import numpy as np


def _next_chances(logits, temperature, left):
    top = max(logits[option] for option in left)
    if temperature == 0 or top == -math.inf:
        weights = [float(logits[option] == top) for option in left]
    else:
        weights = [math.exp((logits[option] - top) / temperature) for option in left]
    return {option: weight / sum(weights) for option, weight in zip(left, weights, strict=True)}


def plackett_luce(logits, temperature):
    return {
        ranking: math.prod(
            _next_chances(logits, temperature, ranking[place:])[option] for place, option in enumerate(ranking)
        )
        for ranking in permutations(range(len(logits)))
    }


def mallows(centre, phi):
    centre = list(centre)
    weights = {
        ranking: phi ** sum(centre.index(a) > centre.index(b) for a, b in combinations(ranking, 2))
        for ranking in permutations(range(len(centre)))
    }
    return {ranking: weight / sum(weights.values()) for ranking, weight in weights.items()}


def chain(distributions, sizes):
    count = len(next(iter(distributions[0])))
    states = {frozenset(range(count)): 1.0}
    for distribution, size in zip(distributions, [*sizes, 1], strict=True):
        after = {}
        for shown, chance in states.items():
            for ranking, weight in distribution.items():
                kept = frozenset([option for option in ranking if option in shown][:size])
                after[kept] = after.get(kept, 0.0) + chance * weight
        states = after
    return np.array([states.get(frozenset([option]), 0.0) for option in range(count)])
