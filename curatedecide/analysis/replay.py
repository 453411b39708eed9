"""Scoring a team file on score tables, with no model called."""

from pathlib import Path

from pydantic import BaseModel

from curatedecide.analysis.abstention import Abstention, abstention
from curatedecide.analysis.pairs import Interval, figures
from curatedecide.analysis.rounds import AnswerFiles, with_answers
from curatedecide.analysis.simulation import simulate
from curatedecide.analysis.table_walk import DRAWS
from curatedecide.errors import InputError
from curatedecide.policy.plan import Plan
from curatedecide.scores.costs import CostSource, with_costs
from curatedecide.scores.reading import ScoreSource, read_scores
from curatedecide.team.team import Team


class Replay(BaseModel):
    """`gain` is over `best_single`, the most accurate of the models that have all these questions.

    `calls` is the share of questions on which each stage is asked. `assumed` counts the questions on which a
    member's full-list scores stood in for asking it again. `confidence` is the team's mean, and `recall` the share of
    its shortlists that held the answer.
    """

    members: list[str]
    questions: int
    accuracy: float
    accuracy_interval: Interval
    confidence: float | None
    recall: float
    abstention: Abstention | None
    cost: float | None
    calls: list[float]
    best_single: str
    gain: float
    gain_interval: Interval
    assumed: int
    notes: list[str]


def replay(
    team: Team | Plan | str | Path, scores: ScoreSource, *, costs: CostSource = None, answers: AnswerFiles = ()
) -> Replay:
    """What the team would have answered and spent. Ties are averaged over. `answers` are sheets from `label`."""
    plan = Plan.read(team) if isinstance(team, str | Path) else team.plan if isinstance(team, Team) else team
    same_answer = team.same_answer if isinstance(team, Team) else plan.same_answer
    given = with_answers(read_scores(scores, same_answer=same_answer), answers).table
    if plan.proposes != given.is_written:
        kinds = (
            ("proposers", "scores for options") if plan.proposes else ("members that score options", "written answers")
        )
        raise InputError(f"the team has {kinds[0]}, and the table has {kinds[1]}")
    decider, plan = plan.proposes and plan.decider, plan.without_credentials().without_decider()
    everyone = given.labelled()
    own = everyone.only(list(dict.fromkeys(plan.members)))
    table, everyone = with_costs(own.shared(), costs), everyone.take(own.covered.all(0))
    rivals = everyone.only([model for model, has in zip(everyone.models, everyone.covered, strict=True) if has.all()])
    simulated, best = simulate(plan, table, beliefs=True), int(rivals.accuracies.argmax())
    sample = everyone.sample

    notes = list(table.notes)
    if decider:
        notes.append("A table cannot answer for the decider, so the votes alone decided; eval --team asks it.")
    if assumed := int(simulated.assumed.sum()):
        notes.append(
            f"On {assumed:,} questions the shortlist was never scored, so full-list scores stood in; run eval "
            "--team to ask again."
        )
    if plan.temperature:
        notes.append(f"The team samples, so its figures are the mean of {DRAWS} draws.")
    for stage in plan.stages:
        has_other_examples = plan.options and table.taught.options != plan.options
        if stage.member in table.calibrated and (has_other_examples or getattr(stage.backend, "scale", None)):
            problem = "other examples" if has_other_examples else "another scale"
            raise InputError(f"{stage.member} has {problem} here than in the team; score it with eval --team")
    if table.prompt and table.prompt != plan.prompt:
        notes.append("These scores were made with other prompt settings than the team's.")
    return Replay(
        members=plan.members,
        questions=len(table),
        cost=sample.known_mean(simulated.cost),
        confidence=sample.known_mean(simulated.confidence),
        abstention=abstention(plan, given),
        recall=sample.mean(simulated.recall),
        calls=list(map(sample.mean, simulated.calls)),
        best_single=rivals.models[best],
        assumed=assumed,
        notes=notes,
        **figures(
            accuracy=sample.accuracy(simulated.correct),
            gain=sample.difference(simulated.correct - rivals.correct[best]),
        ),
    )
