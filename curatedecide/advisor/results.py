"""What the advisor returns."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, SkipValidation

from curatedecide.advisor.validation import HeldOut
from curatedecide.analysis.abstention import Abstention
from curatedecide.analysis.pairs import Interval, ModelResult, PairResult
from curatedecide.members.scorer import Scorer
from curatedecide.policy.plan import Plan
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Floats
from curatedecide.team.team import Team


class Candidate(BaseModel):
    """A team or a model. A team's `accuracy` and `gain` are cross-validated; `cost` is None if costs are unknown.

    `budget` is the one at which the search gives this team. It stops early once it is as sure as its
    `gate`. `corrects_letters` says that some member's liking for a letter is taken off its scores.
    """

    members: list[str]
    accuracy: float
    accuracy_interval: Interval
    gain: float
    gain_interval: Interval
    cost: float | None
    calls: float
    budget: float | None = None
    gate: float | None = None
    corrects_letters: bool = False
    plan: Plan


class SubjectResult(BaseModel):
    subject: str
    questions: int
    accuracy: float
    accuracy_interval: Interval
    gain: float
    gain_interval: Interval


class Evidence(BaseModel):
    """What lies behind the figures, question by question. `pairs` includes each model with itself.

    `team` and `best` say how right the best team and the best model were. `picked` and `recommended` are for a plain
    random sample. `pair_reasons` are the reasons that speak in the papers' terms.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    pairs: list[PairResult]
    table: InstanceOf[ScoreTable]
    team: SkipValidation[Floats]
    best: SkipValidation[Floats]
    picked: InstanceOf[HeldOut]
    recommended: InstanceOf[HeldOut]
    pair_reasons: list[str] = []


class Advice(BaseModel):
    """Every gain is over `baseline_accuracy`, which is that of `best_single` as it comes.

    `questions` counts those with an answer. `best_team` is the team that the search found, which is `recommended`
    unless the verdict is "alone". `best_alone` is the best model within the budget, with its letter bias corrected if
    that helps, and `own_team` the one that `eval --team` ran. Only the recommended plan has the options, the examples
    and the thresholds for abstaining, whose outcome is `abstention`.
    """

    verdict: Literal["team", "unproven", "alone"]
    questions: int
    unlabelled: int
    best_single: ModelResult
    baseline_accuracy: float
    recommended: Candidate
    best_team: Candidate | None
    best_alone: Candidate
    own_team: Candidate | None
    at_chance: bool
    max_error: float | None
    abstention: Abstention | None
    log_loss_gain: float | None
    more_labels: int | None
    next_step: str
    frontier: list[Candidate]
    cheapest_match: Candidate
    k: int
    temperature: float
    models: list[ModelResult]
    pairs: list[PairResult]
    subjects: list[SubjectResult]
    categories: list[SubjectResult]
    reasons: list[str] = []
    notes: list[str]
    evidence: Evidence = Field(exclude=True, repr=False)
    scorers: Mapping[str, InstanceOf[Scorer]] = Field(default={}, exclude=True, repr=False)

    def save(self, path: str | Path) -> None:
        """Write the recommendation as a team file."""
        self.recommended.plan.save(path)

    def team(self, bind: Mapping[str, object] | None = None, **changes: Any) -> Team:
        """The recommendation, ready to run. `bind` says what each name that is not a model spec stands for."""
        members = self.recommended.members
        fitted = {name: scorer for name, scorer in self.scorers.items() if name in members and "backend" not in changes}
        changes = {"same_answer": self.evidence.table.same_answer} | changes
        return Team.from_plan(self.recommended.plan, {**fitted, **(bind or {})}, **changes)
