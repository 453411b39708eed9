"""The one way through a policy. A live team walks one question, and `replay` and the search a whole table."""

from collections.abc import Generator
from typing import NamedTuple, Protocol

import numpy as np

from curatedecide.policy.cuts import Cut
from curatedecide.policy.paths import Paths
from curatedecide.policy.program import Program, clipped_scores, without_letter_bias
from curatedecide.policy.votes import count_votes, proposed, standing
from curatedecide.stats.arrays import Flags, Floats, Integers, count_true, exp, total
from curatedecide.stats.hashing import Keys, gumbel, gumbel_where


class Questions(Protocol):
    """What a walk needs from its caller, apart from the members' scores."""

    draw: int | None
    """Together with `keys`, this fixes a sampling team's draws."""

    def keys(self, rows: Integers) -> Keys: ...

    def refer_to_others(self, rows: Integers) -> Flags:
        """Where an option such as "Both A and B" means that every member must see the full list."""

    def settle(self, index: int, paths: Paths, cut: Cut) -> Paths:
        """The paths after this cut, with its ties broken."""

    def observe(self, index: int, paths: Paths) -> None:
        """Told where paths stand after each stage, before it stops or cuts any."""


class Turn(NamedTuple):
    """A stage's member is to score the options `shown`."""

    stage: int
    paths: Paths
    shown: Flags


class Answer(NamedTuple):
    """`scores` is -inf for options that were not shown. `in_scope` is NaN unless the member saw them all."""

    scores: Floats
    in_scope: Floats | None = None


type Walk = Generator[Turn, Answer, list[Paths]]


def walk(program: Program, questions: Questions, start: Paths) -> Walk:
    """Yield each turn and take its scores. Return the paths as they ended."""
    going, ended = [start], []
    for index in range(len(program.stages)):
        groups, going = going, []
        for paths in groups:
            asked, skipped = paths.split(program.asks(index, paths.sizes, paths.options))
            if skipped:
                skipped.scores, skipped.shown = (*skipped.scores, None), (*skipped.shown, None)
                questions.observe(index, skipped)
                going.append(skipped)
            if not asked:
                continue
            turn = Turn(index, asked, _shown(program, questions, index, asked))
            _update(program, questions, turn, (yield turn))
            questions.observe(index, asked)
            stopped, onward = asked.split(program.stops(index, standing(asked) if program.proposes else asked.belief))
            if stopped:
                ended.append(stopped)
            if onward:
                going.append(_shortened(program, questions, index, onward))
    return ended + going


def advance(steps: Walk, answer: Answer | None = None) -> Turn | list[Paths]:
    """The next turn once the last one has this answer, or the end."""
    try:
        return next(steps) if answer is None else steps.send(answer)
    except StopIteration as end:
        ended: list[Paths] = end.value
        return ended


def _shown(program: Program, questions: Questions, index: int, paths: Paths) -> Flags:
    if program.proposes:
        return paths.options if program.stages[index].proposes else proposed(paths.alive)
    if paths.alive is paths.options or program.stages[index].sees == "all":
        return paths.options
    needs_all = questions.refer_to_others(paths.rows)
    return np.where(needs_all[:, None], paths.options, paths.alive) if np.count_nonzero(needs_all) else paths.alive


def _update(program: Program, questions: Questions, turn: Turn, answer: Answer) -> None:
    index, paths, shown = turn
    stage = program.stages[index]
    clipped = clipped_scores(answer.scores, stage.max_lag)
    paths.shown = (*paths.shown, shown)
    if program.proposes:
        return count_votes(program, index, paths, clipped)
    scores = without_letter_bias(clipped, stage.letter_bias, shown, paths.options) if stage.letter_bias else clipped
    paths.scores = (*paths.scores, scores)
    if answer.in_scope is not None:
        paths.scopes = (*paths.scopes, answer.in_scope)
    if stage.member in program.traits.pickers and shown is not paths.alive:
        # It was shown more than the shortlist, and has said nothing of any option but its pick.
        paths.keep(paths.alive | (shown & (clipped == 0)))
    if paths.alive is not paths.options:
        # The new belief is over the shortlist alone, so what the others had is put aside first.
        had = exp(paths.belief) if paths.lost is None else paths.lost + (1 - total(paths.lost)) * exp(paths.belief)
        paths.lost = np.where(paths.alive, 0.0, had)
        paths.outside = total(paths.lost)[:, 0]
    paths.belief = paths.ranking = program.belief(paths.scores, paths.alive)
    if stage.recall_weights and paths.lost is not None:
        outside = 1 / (1 + np.exp((stage.recall_weights @ paths.recall_features()).clip(max=700)))
        paths.outside = np.where(paths.sizes < count_true(paths.options), outside, 0.0)
    if program.temperature:
        # Standard Gumbel noise makes the ranking a Plackett–Luce sample.
        keys, purpose = questions.keys(paths.rows), f"{questions.draw} {index} {stage.member}"
        if paths.alive is paths.options:
            noise = gumbel(keys, shown.shape[1], purpose)
        else:
            noise = gumbel_where(keys, paths.alive, purpose)
        paths.ranking = paths.belief + program.temperature * noise


def _shortened(program: Program, questions: Questions, index: int, paths: Paths) -> Paths:
    for number, (cutter, setting) in enumerate(program.cutters[index]):
        if not cutter.is_size or setting < paths.options.shape[1]:
            ranking = np.where(paths.alive, paths.ranking, -np.inf) if number else paths.ranking
            paths = questions.settle(index, paths, cutter.cut(setting, paths.belief, ranking, paths.alive))
    return paths
