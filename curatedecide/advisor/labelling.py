"""Choosing the questions whose labels tell the most."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from curatedecide.advisor.choice import Choice
from curatedecide.advisor.limits import Limits, comparable
from curatedecide.advisor.next_steps import Commands
from curatedecide.analysis.agreement import likely_order
from curatedecide.analysis.rounds import AnswerFiles, Labels, Round, alone, among_the_strong, disputed, with_answers
from curatedecide.analysis.simulation import simulate
from curatedecide.data.questions import NO_ANSWER
from curatedecide.errors import ConfigError, InputError
from curatedecide.members.settings import BackendSettings
from curatedecide.policy.policy import Policy
from curatedecide.scores.costs import CostSource
from curatedecide.scores.reading import ScoreSource, read_scores
from curatedecide.scores.sheets import BLANK_SHEET, write_sheet
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Flags, greedy_shares
from curatedecide.stats.hashing import uniform

FEWEST_TO_FIT = 60
# A question that the strong models dispute is this many times as likely to be drawn as another.
DISPUTED_ODDS = 3.0
# In a trial, the factor on the best model's weight.
LEAN = 1.5
# A trial goes on while its team was fitted on at least this share of all the labels. After that, a new one is better.
LEAST_FITTED_SHARE = 0.25


class Sheet(BaseModel):
    """A round either learns about the models `compared`, or is a trial of the `team` against the first of those.

    `disputed` counts the sheet's questions on which they pick differently.
    """

    out: Path
    round: int
    purpose: Literal["learn", "trial"]
    questions: int
    question_ids: list[str]
    disputed: int
    is_written: bool
    compared: list[str]
    team: list[str] | None
    next_step: str
    notes: list[str]


def label(
    scores: ScoreSource,
    *,
    count: int,
    out: str | Path,
    answers: AnswerFiles = (),
    costs: CostSource = None,
    budget: float | None = None,
    token_budget: float | None = None,
    max_members: int | None = None,
) -> Sheet:
    """Write a sheet of `count` questions to label next. `answers` are the sheets of every earlier round.

    Once there are labels to fit a team on, the round is a trial of that team. The limits are as in `advise`.
    """
    limits, out = Limits(costs, budget, token_budget, max_members), Path(out)
    commands = Commands(scores, answers, limits)
    if count < 1 or out.suffix.lower() != ".csv":
        raise ConfigError("label needs a count of 1 or more, and a file whose name ends in .csv")
    BLANK_SHEET.check(out)
    if any(out.resolve() == earlier.resolve() for earlier in commands.answers):
        raise ConfigError(f"{out} is an earlier round's sheet; choose another name")
    labels = with_answers(read_scores(commands.scores), commands.answers)
    table = comparable(labels.table)
    is_taken = (labels.table.answers != NO_ANSWER) | labels.listed_in(labels.rounds)
    groups = table.sample.groups
    is_open = table.sample.firsts & ~np.isin(groups, groups[np.isin(table.keys, labels.table.keys[is_taken])])
    if not is_open.any():
        raise InputError("every question has an answer or is on a sheet; run eval on more, which need no answers")

    design = _next_round(labels, table, limits, count)
    differ = disputed(design.compared, table)
    rows = _draw(design, table, differ, is_open, count)
    write_sheet(out, table, rows, design.as_cell())
    notes = [f"Only {len(rows):,} questions were left to label."] * (len(rows) < count)
    if not all(table.wording.get(table.question_ids[row], ("",))[0] for row in rows):
        notes.append("The scores do not have the questions' text, so look each one up by its id.")
    return Sheet(
        out=out,
        round=design.number,
        purpose="trial" if design.is_trial else "learn",
        questions=len(rows),
        question_ids=[table.question_ids[row] for row in rows],
        disputed=int(differ[rows].sum()),
        is_written=table.is_written,
        compared=[policy.members[0] for policy in design.compared[: 1 if design.is_trial else None]],
        team=design.compared[1].members if design.is_trial else None,
        next_step=commands.advise(out),
        notes=[*table.notes, *notes],
    )


def _next_round(labels: Labels, table: ScoreTable, limits: Limits, count: int) -> Round:
    number, known = max((one.number for one in labels.rounds), default=0) + 1, table.answers >= 0
    if (known & table.sample.firsts).sum() < FEWEST_TO_FIT:
        return among_the_strong(table, likely_order(table), number)
    choice = Choice(labels, limits)
    if not choice.team or not set(choice.team.candidate.members) <= set(table.models):
        return among_the_strong(table, np.argsort(-table.take(known).accuracies, kind="stable").tolist(), number)
    trial, known_count = choice.trial, known.sum()
    if (
        trial
        and choice.verdict == "unproven"
        and known_count - trial.labels >= LEAST_FITTED_SHARE * (known_count + count)
    ):
        return Round(number=number, compared=(alone(trial.model), trial.team), is_trial=True)
    team = choice.team.candidate.plan
    best = _likeliest_best(team, table)
    return Round(number=number, compared=(alone(best), _leaning(team, best)), is_trial=True)


def _likeliest_best(team: Policy, table: ScoreTable) -> str:
    """By the team's probabilities on every question, which a few labels' luck moves far less than it does accuracy."""
    chances = simulate(team, table, beliefs=True).chances
    return max(table.models, key=lambda model: float(np.vdot(chances, greedy_shares(table.scores(model)))))


def _leaning(team: Policy, best: str) -> Policy:
    """The team with a little more weight on that model, so that it overrules it only with a margin.

    Near ties add next to nothing to the gain, and yet would each take a label.
    """
    stages = [stage.changed(backend=BackendSettings()) for stage in team.stages]
    for index, row in enumerate(team.weights if team.combine == "pool" and not team.proposes else []):
        leant = np.multiply(row, [LEAN if member == best else 1.0 for member in team.members[: index + 1]])
        *earlier, own = (float(f"{one:.5g}") for one in leant * np.abs(row).sum() / max(np.abs(leant).sum(), 1e-300))
        stages[index] = stages[index].changed(weight=own, earlier_weights=tuple(earlier) or None)
    return Policy(stages=tuple(stages), combine=team.combine)


def _draw(design: Round, table: ScoreTable, differ: Flags, is_open: Flags, count: int) -> list[int]:
    """In a random order, so that a sheet that is filled only part of the way down is still a fair sample."""
    lots, order = uniform(table.keys, 2, f"round {design.number}").T
    inside, outside = (np.flatnonzero(is_open & (differ == side)) for side in (True, False))
    share = 1.0 if design.is_trial else DISPUTED_ODDS * len(inside) / (DISPUTED_ODDS * len(inside) + len(outside))
    wanted = min(max(round(share * count), count - len(outside)), len(inside))
    parts = [part[np.argsort(lots[part])[:size]] for part, size in ((inside, wanted), (outside, count - wanted))]
    rows: list[int] = (drawn := np.concatenate(parts))[np.argsort(order[drawn])].tolist()
    return rows
