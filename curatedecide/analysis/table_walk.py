"""A policy's walk over a score table, in which stored scores answer for the members."""

from collections.abc import Callable, Iterator
from math import comb
from typing import NamedTuple

import numpy as np

from curatedecide.policy.cuts import Cut
from curatedecide.policy.paths import Paths
from curatedecide.policy.policy import Policy
from curatedecide.policy.program import Program
from curatedecide.policy.walk import Answer, Turn, advance, walk
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import FEW_OPTIONS, Flags, Floats, Integers, chunks, count_true
from curatedecide.stats.hashing import Keys, gumbel
from curatedecide.theory.subsets import subsets

# A tie at place k is averaged over all its outcomes, or over a sample of this many where there are more.
MOST_TIE_OUTCOMES = 128
# Fewer when each outcome is another shortlist for a model to score.
MOST_PAID_TIE_OUTCOMES = 10
DRAWS = 32


class Unmeasured(NamedTuple):
    model: str
    rows: Integers
    shown: Flags


def add_by_question(sums: Floats, paths: Paths, values: Floats | Flags) -> None:
    """Add a value for each path, as its part of the mean for its question."""
    first = paths.rows.min()
    parts = np.bincount(paths.rows - first, paths.share * values)
    sums[first : first + len(parts)] += parts


class TableWalk:
    """With a seed, a sampling team makes one draw for each question, as it would live. Without, draws are averaged.

    `calls` and `cost` are (stages, questions), and fill as `ended` is read. `assumed` marks the questions on which a
    member's full-list scores stood in for asking it again. `observe` is told of the paths after each stage.
    """

    def __init__(
        self,
        policy: Policy,
        table: ScoreTable,
        seed: int | None = None,
        observe: Callable[[int, Paths], None] = lambda *_: None,
    ) -> None:
        self.program, self.table, self.draw = Program(policy, table.traits), table, seed
        self._observe = observe
        self.calls, self.cost = np.zeros((2, len(policy.stages), len(table)))
        self.assumed = np.zeros(len(table), bool)
        self.unmeasured: list[Unmeasured] = []

    def ended(self) -> Iterator[Paths]:
        draws = [self.draw] if self.draw is not None or not self.program.temperature else range(DRAWS)
        width = self.table.options.shape[1]
        for self.draw in draws:
            # Long rows go a few hundred at a time, so that a stage's arrays stay in the processor's cache.
            for part in chunks(len(self.table), width * (48 if width > FEW_OPTIONS else 8)):
                start = Paths.start(np.arange(part.start, part.stop), self.table.options[part])
                start.share = start.share / len(draws)
                step = advance(steps := walk(self.program, self, start))
                while isinstance(step, Turn):
                    step = advance(steps, self._answer(step))
                yield from step

    def keys(self, rows: Integers) -> Keys:
        return self.table.keys[rows]

    def refer_to_others(self, rows: Integers) -> Flags:
        return self.table.cross_referring[rows]

    def observe(self, index: int, paths: Paths) -> None:
        self._observe(index, paths)

    def _answer(self, turn: Turn) -> Answer:
        index, paths, shown = turn
        member = self.program.stages[index].member
        answered = self.table.ask(member, paths.rows, shown)
        is_new = np.ones(len(shown), bool)
        for stage, seen in zip(self.program.stages, paths.shown, strict=False):
            if stage.member == member and seen is not None:
                is_new &= (seen != shown).any(1)
        add_by_question(self.calls[index], paths, is_new)
        add_by_question(self.cost[index], paths, np.where(is_new, answered.cost, 0.0))
        # Past a first gap, the shortlists are guesses, so only that gap is worth filling.
        if not answered.measured.all() and (gaps := ~answered.measured & ~self.assumed[paths.rows]).any():
            self.unmeasured.append(Unmeasured(member, paths.rows[gaps], shown[gaps]))
            self.assumed[paths.rows[gaps]] = True
        return Answer(answered.logprobs, answered.in_scope)

    def settle(self, index: int, paths: Paths, cut: Cut) -> Paths:
        """A path for each way that a tie at the last place can fall."""
        tied = count_true(cut.tied)
        clear = tied <= cut.places
        paths.keep(cut.sure | cut.tied)
        if clear.all():
            return paths
        sources, shares, kept = [np.flatnonzero(clear)], [np.ones(clear.sum())], [paths.alive[clear]]
        for size, places in np.unique(np.column_stack([tied, cut.places])[~clear], axis=0).tolist():
            group = np.flatnonzero(~clear & (tied == size) & (cut.places == places))
            rivals = cut.tied[group].nonzero()[1].reshape(-1, size)
            winners = self._tie_outcomes(index, paths.rows[group], rivals, places)
            sources.append(np.repeat(group, winners.shape[1]))
            shares.append(np.full(len(sources[-1]), 1 / winners.shape[1]))
            kept.append(cut.sure[sources[-1]])
            np.put_along_axis(kept[-1], winners.reshape(-1, places), True, 1)
        paths = paths.take(np.concatenate(sources))
        paths.share = paths.share * np.concatenate(shares)
        paths.keep(np.concatenate(kept))
        return paths

    def _tie_outcomes(self, index: int, rows: Integers, rivals: Integers, places: int) -> Integers:
        """(questions, outcomes, places): which of each question's rivals get the places."""
        table, stages, size = self.table, self.program.stages, rivals.shape[1]
        is_paid = any(stage.sees == "shortlist" for stage in stages[index + 1 :])
        most = MOST_PAID_TIE_OUTCOMES if is_paid else MOST_TIE_OUTCOMES
        if comb(size, places) <= most:
            return rivals[:, subsets(size, places)]
        # Put in an order that owes nothing to position, so that reordering the options changes no figure.
        traits = [np.take_along_axis(table.scores(stage.member, rows), rivals, 1).round(9) for stage in stages]
        rivals = np.take_along_axis(rivals, np.lexsort([rivals == table.answers[rows, None], *traits]), 1)
        lots = gumbel(table.keys[rows], most * size, f"tie {index}").reshape(-1, most, size)
        return np.take_along_axis(rivals[:, None], np.argsort(lots)[..., :places], 2)
