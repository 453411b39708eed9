"""An evaluation from start to end: score, ask again, write the folder, and measure."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, Field, InstanceOf

from curatedecide.analysis.abstention import Abstention, abstention
from curatedecide.analysis.pairs import ModelResult, Theory
from curatedecide.analysis.teams import TeamResult, team_results
from curatedecide.concurrency.bridge import run_sync
from curatedecide.data.questions import NO_ANSWER
from curatedecide.errors import ConfigError, reported_as
from curatedecide.members.member import Member
from curatedecide.runs.dry_run import PlannedCalls, plan_calls
from curatedecide.runs.proposing import with_its_decider
from curatedecide.runs.reading import Reading, describe
from curatedecide.runs.scoring import Failure, Progress, Scoring, Wanted
from curatedecide.runs.selections import SelectionResult, measure_selections
from curatedecide.runs.settings import EvalSettings
from curatedecide.runs.spending import Budget
from curatedecide.runs.workload import Workload, digest
from curatedecide.scores import run_folder
from curatedecide.scores.costs import read_costs
from curatedecide.scores.importers.run_folders import from_runs
from curatedecide.scores.reading import merge
from curatedecide.scores.shortlists import assemble_shortlists
from curatedecide.scores.store import Store, store_folder
from curatedecide.scores.table import ScoreTable
from curatedecide.team.team import Team


class Evaluation(BaseModel):
    """Figures are over the `questions` that have an answer and that every model scored; the `unlabelled` have none.

    `calls` and `spent` count only this run's. `checks` counts the further calls that compared a remote model with its
    stored scores. `abstention` is the team's, and `selections` are about the questions that have several answers.
    """

    questions: int
    unlabelled: int = 0
    read: Reading
    models: list[ModelResult] = []
    teams: list[TeamResult] = []
    abstention: Abstention | None = None
    selections: list[SelectionResult] = []
    failures: list[Failure] = []
    planned: list[PlannedCalls] | None = None
    calls: int = 0
    checks: int = 0
    spent: float = 0.0
    out: Path | None = None
    notes: list[str] = []
    table: InstanceOf[ScoreTable] | None = Field(default=None, exclude=True, repr=False)


def evaluate(
    models: Sequence[object] | Mapping[str, object] = (),
    data: str | Path = "mmlu",
    *,
    team: Team | str | Path | None = None,
    progress: Progress | None = None,
    on_read: Callable[[Reading], object] | None = None,
    **settings: Any,
) -> Evaluation:
    """Score the models, and run each ordered pair of them and the `team`. `settings` are `EvalSettings`' fields.

    `on_read` is told what was read from the data, before any model is asked.
    """
    return run_sync(aevaluate(models, data, team=team, progress=progress, on_read=on_read, **settings))


async def aevaluate(
    models: Sequence[object] | Mapping[str, object] = (),
    data: str | Path = "mmlu",
    *,
    team: Team | str | Path | None = None,
    progress: Progress | None = None,
    on_read: Callable[[Reading], object] | None = None,
    **settings: Any,
) -> Evaluation:
    """As `evaluate`, from async code."""
    with reported_as(ConfigError, ""):
        checked = EvalSettings(data=data, **settings)
    changes: dict[str, Any] = {"backend": checked.backend_settings()}
    changes |= {"same_answer": checked.same_answer} if checked.same_answer else {}
    loaded = Team.load(team, checked.bind, **changes) if isinstance(team, str | Path) else team
    workload = Workload(checked, [models] if isinstance(models, str) else models, loaded)
    read = describe(workload.chosen, workload.request(workload.chosen.questions[0]))
    if on_read:
        on_read(read)
    # What a live team has loaded stays loaded.
    to_close = [Member(scorer) for scorer in workload.scorers.values() if not scorer.is_prepared]
    try:
        with closing(Store(store_folder(checked.store))) as store:
            return await _carry_out(workload, read, store, progress)
    finally:
        for member in to_close:
            await member.aclose()


def _named_folder(template: Path, record: Mapping[str, Any], stale: Mapping[str, Collection[str]]) -> Path:
    """`{run}` is a digest of the run. New weights behind the same name make a new run."""
    if "{run}" not in str(template):
        return template
    endings = ("" if number == 1 else f"-{number}" for number in count(1))
    folders = (Path(str(template).replace("{run}", digest(record)[:8] + ending)) for ending in endings)
    return next(folder for folder in folders if not run_folder.conflict(folder, record, stale))


async def _carry_out(workload: Workload, read: Reading, store: Store, progress: Progress | None) -> Evaluation:
    fingerprints = {name: await scorer.fingerprint() for name, scorer in workload.scorers.items()}
    budget = Budget(workload.scorers, read_costs(workload.settings.costs), workload.settings.max_cost)
    scoring = Scoring(workload.questions, workload.requests, workload.scorers, fingerprints, store, budget, progress)
    if workload.settings.dry_run:
        planned = [await plan_calls(workload, name, scoring) for name in workload.scorers]
        return Evaluation(
            questions=len(workload.questions), read=read, planned=planned, notes=list(workload.chosen.notes)
        )

    if not workload.questions:
        selections = await measure_selections(workload, scoring)
        counts: dict[str, Any] = {"calls": scoring.calls_made, "spent": budget.spent, "notes": workload.chosen.notes}
        return Evaluation(questions=0, read=read, selections=selections, **counts)

    work = {name: await scoring.reuse(name, workload.first_calls()) for name in workload.answering}
    stale = {name: batches.stale for name, batches in scoring.batches.items()}
    notes = [
        f"{name} no longer gives the scores that were stored under its name, so it was asked afresh."
        for name in work
        if stale[name] and work[name]
    ]
    record, out = workload.record(fingerprints), workload.settings.out
    if out:
        run_folder.claim(out := _named_folder(out, record, stale), record, stale)
    run, table = await _score(workload, scoring, work, record["settings"] | {"seed": workload.settings.seed})
    figures = await _figures(workload, scoring, table)
    failures = [scoring.failures[key] for key in sorted(scoring.failures)]
    if out:
        # Another run may have finished in the same folder meanwhile.
        run_folder.claim(out, record, stale)
        record |= {
            "failures": [failure.model_dump() for failure in failures],
            "backends": {
                name: one.model_dump(mode="json", exclude_defaults=True) for name, one in run.backends.items()
            },
            "calibrated": sorted(run.calibrated),
            "batches": {name: sorted(batch.hex() for batch in used) for name, used in scoring.batches_used.items()},
        }
        run_folder.write_run(out, run, record)

    figures["notes"] = [*workload.chosen.notes, *notes, *figures["notes"]]
    return Evaluation(
        **figures,
        selections=await measure_selections(workload, scoring),
        unlabelled=int((table.answers == NO_ANSWER).sum()),
        read=read,
        failures=failures,
        calls=scoring.calls_made,
        checks=scoring.checks_made,
        spent=budget.spent,
        out=out,
        table=table,
    )


async def _figures(workload: Workload, scoring: Scoring, table: ScoreTable) -> dict[str, Any]:
    if not (table.answers >= 0).any():
        return {"questions": 0, "notes": [*table.notes, *_unanswered(scoring)]}
    settings = workload.settings
    theory = Theory(table.labelled().shared(), settings.k, settings.temperature)
    pairs = theory.pairs() if workload.runs_pairs else []
    teams = team_results(theory.table, pairs, workload.policies(table), settings.seed)
    plan = workload.team.plan if workload.team else None
    is_judged = bool(plan and plan.proposes and plan.decider)
    if plan and is_judged:
        teams[-1] = await with_its_decider(plan, workload, scoring, theory.table, teams[-1])
    return {
        "questions": len(theory.table),
        "models": theory.models(),
        "teams": teams,
        "abstention": abstention(plan, table) if plan and not is_judged else None,
        "notes": [*theory.table.notes, *(theory.notes if pairs else ()), *_unanswered(scoring)],
    }


def _unanswered(scoring: Scoring) -> Iterator[str]:
    for name, replies in scoring.replies.items():
        if problems := [one.proposal.problem for one in replies.values() if one.proposal and not one.proposal.answer]:
            yield f"{name} gave no answer to {len(problems):,} questions. Of the first, {problems[0]}."


async def _score(
    workload: Workload, scoring: Scoring, first_calls: Mapping[str, Sequence[Wanted]], settings: Mapping[str, Any]
) -> tuple[run_folder.Run, ScoreTable]:
    """The full lists, and then the shortlists that the teams draw from them, a stage in each round."""
    for name, wanted in first_calls.items():
        await scoring.ask(name, wanted)
    shortlists = scoring.new_shortlist_rows()
    backends = {name: scorer.settings.storable() for name, scorer in workload.scorers.items()}
    calibrated = frozenset(name for name, scorer in workload.scorers.items() if scorer.is_calibrated)
    questions = run_folder.questions_table(workload.questions)
    run = run_folder.Run(
        "the run",
        scoring.response_rows(workload.written_answer) if workload.is_written else scoring.score_rows(),
        shortlists,
        questions,
        workload.prompt,
        settings,
        backends,
        calibrated,
        workload.taught,
    )
    table = merge([from_runs([run])], workload.same_answer)
    rounds = count()
    while any((lacking := workload.shortlists_lacking(table, scoring, next(rounds))).values()):
        for name, calls in lacking.items():
            await scoring.ask(name, await scoring.reuse(name, calls))
        shortlists = pa.concat_tables([shortlists, scoring.new_shortlist_rows()])
        table = replace(table, shortlists=assemble_shortlists(shortlists))
    return run._replace(shortlists=shortlists), table
