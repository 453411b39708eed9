"""The Plackett–Luce agent: a language model sampling its options without replacement (Definition 3.2)."""

from collections.abc import Callable
from functools import cached_property
from math import comb
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from curatedecide.errors import InputError, LimitError
from curatedecide.stats.arrays import Floats, Integers, Seed, highest, log_sum_exp, softmax
from curatedecide.theory.agent import Agent, flattened_rows
from curatedecide.theory.subsets import check_size, subset_index, subsets

# exp(-800) is exactly 0 in float64, so a lead this large is certain and a larger one changes nothing.
CERTAIN_LEAD = 800.0
# Down to here a weight is an ordinary float, and needs no logarithm.
LOWEST_PLAIN_WEIGHT = -700.0
MAX_ENUMERATION_WORK = 30_000_000


def enumeration_work(m: int, k: int) -> int:
    """About how many numbers `shortlist_probabilities` handles for one question."""
    return m if k == m else sum(comb(m, size) for size in range(k)) * m + comb(m, k) * k


class PlackettLuce(Agent):
    """Weights are exp(logits / temperature), with logits of shape (..., m).

    Temperature 0 is the limit: the top k, then the argmax. Tied options share equally, and those at
    -inf are tied for last place.
    """

    def __init__(self, logits: ArrayLike, temperature: float = 1.0) -> None:
        self.logits: Floats = np.asarray(logits, np.float64)
        self.temperature = temperature
        if not self.logits.ndim or not self.logits.shape[-1]:
            raise InputError("logits need a last axis with at least one option")
        if not (self.logits < np.inf).all():
            raise InputError("logits must not be NaN or +inf")
        if not 0 <= temperature < np.inf:
            raise InputError(f"the temperature must be 0 or more; got {temperature}")
        self.shape, self.m = self.logits.shape[:-1], self.logits.shape[-1]

    @cached_property
    def log_weights(self) -> Floats:
        """Finite log-weights with the same distribution, so that -inf and temperature 0 need no other code."""
        if (
            self.temperature
            and self.logits.size
            and self.logits.min() > self.logits.max() - CERTAIN_LEAD * self.temperature
        ):
            return (self.logits - highest(self.logits)) / self.temperature
        order = self.preference()
        ranked = np.take_along_axis(self.logits, order, -1)
        above, below = ranked[..., :-1], ranked[..., 1:]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            leads = np.where(above == below, 0.0, np.minimum((above - below) / self.temperature, CERTAIN_LEAD))
        weights = np.zeros_like(ranked)
        np.put_along_axis(weights, order[..., 1:], -leads.cumsum(-1), -1)
        return weights

    def shortlist_probabilities(self, k: int) -> Floats:
        check_size(self.m, k)
        if k == self.m:
            return np.ones((*self.shape, 1))
        if enumeration_work(self.m, k) > MAX_ENUMERATION_WORK:
            raise LimitError(
                f"there are too many shortlists of {k} from {self.m} options to list; compose() needs none"
            )
        # Options come first, so that every step works on long rows of questions.
        log_weights = np.ascontiguousarray(self.log_weights.reshape(-1, self.m).T)
        chances = np.ones((1, log_weights.shape[1]))
        for size in range(k):
            drawn, grown = subsets(self.m, size), subsets(self.m, size + 1)
            chance_next = _next_draws(log_weights, drawn)
            larger = np.zeros((len(grown), chances.shape[1]))
            for last in range(size + 1):
                before = subset_index(np.delete(grown, last, 1), self.m)
                larger += chances[before] * chance_next(grown[:, last], before)
            chances = larger
        return chances.T.reshape(*self.shape, len(chances))

    def narrowing_probabilities(self, shortlists: Integers, k: int) -> Floats:
        shown = self.log_weights[..., shortlists]
        return softmax(shown) if k == 1 else PlackettLuce(shown).shortlist_probabilities(k)

    def sample(self, draws: int, seed: Seed) -> Integers:
        noise = np.random.default_rng(seed).gumbel(size=(draws, *self.logits.shape))
        return np.argsort(-(self.log_weights + noise), -1)

    def preference(self) -> Integers:
        return np.argsort(-self.logits, -1, kind="stable")

    def relabelled(self, new_names: Integers) -> Self:
        return type(self)(
            np.take_along_axis(self.logits, np.broadcast_to(np.argsort(new_names), self.logits.shape), -1),
            self.temperature,
        )

    def questions(self, shape: tuple[int, ...], rows: slice) -> Self:
        return type(self)(flattened_rows(self.logits, shape, rows), self.temperature)


def _next_draws(log_weights: Floats, drawn: Integers) -> Callable[[Integers, Integers], Floats]:
    """A function from options, and rows of `drawn`, to the chance that the option is drawn next after that set.

    The weight left over is summed directly: subtracting from the total cancels when a model is confident.
    """
    left = np.ones((len(drawn), len(log_weights)))
    np.put_along_axis(left, drawn, 0.0, -1)
    if log_weights.min(initial=0) > LOWEST_PLAIN_WEIGHT:
        weights = np.exp(log_weights)
        totals = left @ weights
        return lambda options, sets: weights[options] / totals[sets]
    log_totals = log_sum_exp(np.where(left[:, None] > 0, log_weights.T, -np.inf))[..., 0]
    return lambda options, sets: np.exp(log_weights[options] - log_totals[sets])
