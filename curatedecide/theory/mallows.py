"""The Mallows agent: a ranking's chance falls by φ for each pair that it has out of order (Definition 3.1)."""

from itertools import permutations
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from curatedecide.errors import InputError, LimitError
from curatedecide.stats.arrays import Floats, Integers, Seed, chunks
from curatedecide.theory.agent import Agent, checked_rankings, flattened_rows
from curatedecide.theory.explicit import RankingDistribution
from curatedecide.theory.subsets import check_size, subsets

MAX_PICK_WORK = 500_000_000
MAX_LISTED_OPTIONS = 8


class Mallows(Agent):
    """`ranking` (..., m) holds option indices, best first. φ runs from 0, always that ranking, to 1, uniform.

    A choice from a shortlist is the marginal of a ranking of all m options, not a new model on the shortlist.
    """

    def __init__(self, ranking: ArrayLike, phi: float) -> None:
        if not 0 <= phi <= 1:
            raise InputError(f"phi must be from 0 to 1; got {phi}")
        self.ranking, self.phi = checked_rankings(ranking), float(phi)
        self.places = np.argsort(self.ranking)
        self.shape, self.m = self.ranking.shape[:-1], self.ranking.shape[-1]
        self._powers = self.phi ** np.arange(self.m)

    def shortlist_probabilities(self, k: int) -> Floats:
        """Lemma 5."""
        check_size(self.m, k)
        totals = self._powers.cumsum()
        lateness = self.places[..., subsets(self.m, k)].sum(-1) - k * (k - 1) // 2
        chances: Floats = self.phi**lateness * np.prod(totals[:k] / totals[self.m - k :])
        return chances

    def narrowing_probabilities(self, shortlists: Integers, k: int) -> Floats:
        if k > 1:
            agents = [self._listed(ranking) for ranking in self.ranking.reshape(-1, self.m)]
            each = np.array([agent.narrowing_probabilities(shortlists, k) for agent in agents])
            return each.reshape(*self.shape, *each.shape[1:])
        size = shortlists.shape[1]
        if shortlists.size * self.m**2 > MAX_PICK_WORK:
            raise LimitError(
                f"an exact Mallows decider is out of reach for {len(shortlists):,} shortlists of {size} from {self.m} "
                f"options: the limit is shortlists × k × m² ≤ {MAX_PICK_WORK:,}; simulate with chain()"
            )
        places = self.places[..., shortlists]
        distinct, inverse = np.unique(np.sort(places).reshape(-1, size), axis=0, return_inverse=True)
        leads = np.concatenate([self._leads(distinct[rows]) for rows in chunks(len(distinct), size * self.m)])
        return np.take_along_axis(leads[inverse].reshape(places.shape), np.argsort(np.argsort(places)), -1)

    def _insertion(self, item: int) -> Floats:
        """Where the next item of the central ranking lands among the `item` before it."""
        chances: Floats = self._powers[item::-1] / self._powers[: item + 1].sum()
        return chances

    def _leads(self, sets: Integers) -> Floats:
        """The chance that each member of a set comes first, by following its leader as items are inserted."""
        state = np.zeros((*sets.shape, self.m))  # (set, leading member, the leader's position)
        for item in range(int(sets.max()) + 1):
            lands = self._insertion(item)
            overtaken = state[..., : item + 1] * lands.cumsum()
            rows, members = np.nonzero(sets == item)
            behind = state[rows, :, : item + 1].sum(1)[:, ::-1].cumsum(-1)[:, ::-1]
            state[..., : item + 1] -= overtaken
            overtaken[rows] = 0
            state[..., 1 : item + 1] += overtaken[..., :item]
            state[rows, members, : item + 1] = lands * np.where(members[:, None] == 0, 1.0, behind)
        leads: Floats = state.sum(-1).clip(0)
        return leads

    def _listed(self, ranking: Integers) -> RankingDistribution:
        if self.m > MAX_LISTED_OPTIONS:
            raise LimitError(f"a Mallows agent in mid-chain is exact for at most {MAX_LISTED_OPTIONS} options")
        orders = np.array(list(permutations(range(self.m))))
        weights = self.phi ** np.triu(orders[:, :, None] > orders[:, None, :]).sum((1, 2))
        return RankingDistribution(
            dict(zip(map(tuple, ranking[orders].tolist()), weights / weights.sum(), strict=True))
        )

    def sample(self, draws: int, seed: Seed) -> Integers:
        generator = np.random.default_rng(seed)
        positions = np.zeros((self.m, draws, *self.shape), np.int32)
        for item in range(1, self.m):
            positions[item] = generator.choice(item + 1, positions.shape[1:], p=self._insertion(item))
            positions[:item] += positions[:item] >= positions[item]
        order = np.argsort(np.moveaxis(positions, 0, -1))
        return np.take_along_axis(np.broadcast_to(self.ranking, order.shape), order, -1)

    def preference(self) -> Integers:
        return self.ranking

    def relabelled(self, new_names: Integers) -> Self:
        return type(self)(
            np.take_along_axis(np.broadcast_to(new_names, self.ranking.shape), self.ranking, -1), self.phi
        )

    def questions(self, shape: tuple[int, ...], rows: slice) -> Self:
        return type(self)(flattened_rows(self.ranking, shape, rows), self.phi) if self.shape else self
