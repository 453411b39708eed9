"""An agent given as a list of rankings and their probabilities, as in paper 1's Example 1."""

from collections.abc import Mapping, Sequence
from math import comb
from typing import Self

import numpy as np

from curatedecide.errors import InputError
from curatedecide.stats.arrays import Floats, Integers, Seed, chunks
from curatedecide.theory.agent import Agent, checked_rankings
from curatedecide.theory.subsets import check_size, subset_index, subsets


class RankingDistribution(Agent):
    """`{(0, 2, 1): 0.9, (2, 0, 1): 0.1}`: rankings, best first, and the chance of each."""

    shape = ()

    def __init__(self, chances: Mapping[tuple[int, ...], float] | Mapping[Sequence[int], float]) -> None:
        if len({len(ranking) for ranking in chances}) != 1:
            raise InputError("give at least one ranking, and rank the same options in all of them")
        self.rankings = checked_rankings([list(ranking) for ranking in chances])
        self.chances: Floats = np.array(list(chances.values()), np.float64)
        if not (self.chances >= 0).all() or abs(self.chances.sum() - 1) > 1e-9:
            raise InputError("the rankings' probabilities must be 0 or more, and add up to 1")
        self.m = self.rankings.shape[1]

    def shortlist_probabilities(self, k: int) -> Floats:
        check_size(self.m, k)
        first = subset_index(np.sort(self.rankings[:, :k]), self.m)
        return np.bincount(first, self.chances, len(subsets(self.m, k))).astype(np.float64)

    def narrowing_probabilities(self, shortlists: Integers, k: int) -> Floats:
        size, places = shortlists.shape[1], np.argsort(self.rankings)
        result = np.zeros((len(shortlists), comb(size, k)))
        for rows in chunks(len(shortlists), len(places) * size):
            kept = subset_index(np.sort(np.argsort(places[:, shortlists[rows]])[..., :k]), size)
            np.add.at(result[rows], (np.arange(kept.shape[1]), kept), self.chances[:, None])
        return result

    def sample(self, draws: int, seed: Seed) -> Integers:
        return self.rankings[np.random.default_rng(seed).choice(len(self.chances), draws, p=self.chances)]

    def preference(self) -> Integers:
        ranking: Integers = self.rankings[self.chances.argmax()]
        return ranking

    def relabelled(self, new_names: Integers) -> Self:
        return type(self)(dict(zip(map(tuple, new_names[self.rankings].tolist()), self.chances, strict=True)))

    def questions(self, shape: tuple[int, ...], rows: slice) -> Self:
        return self
