"""Where some questions stand on their way through a policy."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from curatedecide.stats.arrays import TIE, Flags, Floats, Integers, at, count_true, exp, highest, total

SMALLEST_CHANCE = 1e-300
MOST_LOG_ODDS = 15.0


@dataclass(slots=True)
class Paths:
    """A row for each way that a question is going. A tie at a cut may give it several, each with its `share`.

    `belief` is over the options that were alive when a member last answered, and `ranking` is that with any sampling
    noise. `lost` has the probability that each other option had when it was cut, and `outside` is the chance that
    the answer is one of those. `scores` and `shown` have an entry for each stage so far, None if it was not asked.
    `scopes` has each member's `in_scope`, where it gave one. Arrays are replaced, and never changed in place.
    """

    rows: Integers
    share: Floats
    options: Flags
    alive: Flags
    sizes: Integers
    belief: Floats
    ranking: Floats
    lost: Floats | None = None
    outside: Floats | None = None
    scores: tuple[Floats | None, ...] = ()
    shown: tuple[Flags | None, ...] = ()
    scopes: tuple[Floats, ...] = ()

    @classmethod
    def start(cls, rows: Integers, options: Flags) -> Paths:
        sizes = count_true(options)
        flat = np.where(options, -np.log(sizes)[:, None], -np.inf)
        return cls(rows, np.ones(len(rows)), options, options, sizes, flat, flat)

    def take(self, places: Integers) -> Paths:
        def taken(part: Any) -> Any:
            return (
                tuple(map(taken, part)) if isinstance(part, tuple) else None if part is None else part.take(places, 0)
            )

        return Paths(*(taken(getattr(self, field.name)) for field in fields(self)))

    def split(self, flags: Flags | None) -> tuple[Paths | None, Paths | None]:
        """Those that are flagged, and the rest. None stands for no paths."""
        if flags is None or not (flagged := np.count_nonzero(flags)):
            return None, self
        if flagged == len(flags):
            return self, None
        return self.take(np.flatnonzero(flags)), self.take(np.flatnonzero(~flags))

    def keep(self, alive: Flags) -> None:
        self.alive, self.sizes = alive, count_true(alive)

    @property
    def finalists(self) -> Flags:
        """Once the walk has ended, the live options that tie for first place."""
        # A cut leaves the ranking as it was, until the next member answers.
        ranking = np.where(self.alive, self.ranking, -np.inf) if self.scores[-1] is None else self.ranking
        tied: Flags = ranking >= highest(ranking) - TIE
        return tied

    @property
    def inside(self) -> Floats:
        """The chance that the answer was not cut. An option's probability times this is the confidence in it."""
        return np.ones(len(self.rows)) if self.outside is None else np.maximum(1 - self.outside, 0.0)

    @property
    def in_scope(self) -> Floats:
        """The mean over the members that could tell, and NaN if none could."""
        if len(self.scopes) == 1:
            return self.scopes[0]
        known = ~np.isnan(scopes := np.reshape(self.scopes, (-1, len(self.rows))))
        mean: Floats = scopes.sum(0, where=known) / np.where(known.any(0), known.sum(0), np.nan)
        return mean

    def recall_features(self) -> Floats:
        """(3, paths): what tells whether the answer survived the cuts. A member that is sure has probably seen it."""
        lost = np.zeros(len(self.rows)) if self.lost is None else total(self.lost)[:, 0]
        chances = np.stack([1 - lost, np.exp(highest(self.belief)[:, 0])])
        odds = np.log(chances.clip(SMALLEST_CHANCE)) - np.log((1 - chances).clip(SMALLEST_CHANCE))
        return np.vstack([np.ones(len(lost)), odds.clip(-MOST_LOG_ODDS, MOST_LOG_ODDS)])

    def chances(self) -> Floats:
        """Each option's chance of being right. Cut options share `outside` as they shared their mass."""
        return exp(self.belief) if self.lost is None else self._chances(self.belief, self.lost)

    def _chances(self, belief: Floats, lost: Floats) -> Floats:
        """Of the options that these are the columns of."""
        if self.lost is None or self.outside is None:
            return exp(belief)
        parts = lost / total(self.lost).clip(SMALLEST_CHANCE)
        chances: Floats = exp(belief) * self.inside[:, None] + self.outside[:, None] * parts
        return chances

    def log_likelihood(self, answers: Integers) -> Floats:
        """The team's log-probability of each path's answer."""
        if self.lost is None:
            return at(self.belief, answers)
        chances = self._chances(at(self.belief, answers)[:, None], at(self.lost, answers)[:, None])
        logs: Floats = np.log(chances[:, 0].clip(SMALLEST_CHANCE))
        return logs
