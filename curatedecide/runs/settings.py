"""The settings of an evaluation, and the members and requests that follow from them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from curatedecide.data.answers import AnswerFormat
from curatedecide.data.datasets import load_questions
from curatedecide.data.label_sets import read_labels
from curatedecide.data.layout import Layout
from curatedecide.data.questions import QuestionSet, Taught
from curatedecide.errors import ConfigError, InputError
from curatedecide.members.person import HUMAN
from curatedecide.members.registry import as_scorer
from curatedecide.members.request import PromptSettings
from curatedecide.members.samples import sample_name, sampled
from curatedecide.members.scorer import Scorer
from curatedecide.members.settings import BackendSettings
from curatedecide.members.usage import Price
from curatedecide.runs.examples import with_examples
from curatedecide.secrets import without_credentials
from curatedecide.team.binding import refuse_shared_key
from curatedecide.team.team import Team


class EvalSettings(BaseModel):
    """One field for each flag of `curatedecide eval`. Prompt settings left as None are the team's, or the defaults."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    data: str | Path = "mmlu"
    subjects: Sequence[str] = ()
    limit: int | None = Field(default=None, ge=1)
    seed: int = 0
    shard: tuple[int, int] = (1, 1)
    question_column: str | None = None
    answer_column: str | None = None
    context_column: Sequence[str] | None = None
    answer_format: AnswerFormat | None = None
    labels: Path | None = None
    same_answer: Literal["verbatim", "exact", "loose"] | Callable[[str], Hashable] | None = None
    samples: int = Field(default=1, ge=1, le=32)

    prompt: Literal["chat", "plain"] | None = None
    shots: int | None = Field(default=None, ge=0)
    instruction: str | None = None
    rotations: int | None = Field(default=None, ge=1, le=20)
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    backend: BackendSettings = BackendSettings()
    bind: Mapping[str, Any] = {}

    k: int = Field(default=3, ge=1)
    temperature: float = Field(default=0.5, ge=0)
    decider_sees: Literal["shortlist", "all"] = "shortlist"
    shortlists: Literal["all", "drawn"] = "all"

    store: Path | bool | None = True
    out: Path | None = None
    costs: Mapping[str, float | Price] | Path | None = None
    max_cost: float | None = Field(default=None, ge=0)
    dry_run: bool = False

    @field_validator("subjects", mode="before")
    @classmethod
    def _split_subjects(cls, value: Any) -> Any:
        return [name for name in value.split(",") if name.strip()] if isinstance(value, str) else value or ()

    @field_validator("context_column", mode="before")
    @classmethod
    def _list_columns(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value or None

    @field_validator("shard", mode="before")
    @classmethod
    def _split_shard(cls, value: Any) -> Any:
        return value.split("/") if isinstance(value, str) else value

    @field_validator("shard")
    @classmethod
    def _check_shard(cls, value: tuple[int, int]) -> tuple[int, int]:
        if not 1 <= value[0] <= value[1]:
            raise ValueError("write it as I/N, with I from 1 to N")
        return value

    def backend_settings(self) -> BackendSettings:
        return self.backend.model_copy(update={"dtype": self.dtype} if self.dtype else {})

    def asks_to_write(self, team: Team | None) -> bool:
        """Even if the questions have options."""
        return self.answer_format == "written" or self.samples > 1 or bool(team and team.plan.proposes)

    def questions(self, team: Team | None) -> tuple[QuestionSet, PromptSettings, Taught]:
        given = {
            "style": self.prompt,
            "shots": self.shots,
            "instruction": self.instruction,
            "rotations": self.rotations,
        }
        changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        prompt = (team.plan.prompt if team else PromptSettings()).model_copy(
            update=changes | ({"examples": ()} if "shots" in changes else {})
        )
        known = Taught(team.options, team.plan.out_of_scope) if team else Taught()
        answer_format = None if self.answer_format == "written" else self.answer_format
        layout = Layout(self.question_column, self.answer_column, answer_format, self.labels, self.context_column)
        is_written = self.asks_to_write(team) and not (answer_format or self.labels or known.options)
        layout = replace(layout, options=known.options, may_be_written=True, is_written=is_written)
        everything = load_questions(self.data, layout)
        if (everything.written is not None or self.asks_to_write(team)) and (prompt.shots or prompt.style == "plain"):
            raise ConfigError("models that write their answers take no --shots, and only the chat prompt")
        if everything.are_corrections:
            raise InputError(
                f"the answers in {self.data} are mostly on mistakes or on unsure decisions, so they cannot measure a "
                "team; label a random sample for that, and give this log to fit, which learns from corrections"
            )
        if self.labels and not known.options and "options" in everything.columns:
            # A log's lines list their options, but not those options' examples.
            known = Taught(read_labels(self.labels).options)
        everything, taught = with_examples(everything, known)
        chosen = everything.chosen(
            self.subjects, self.limit, self.seed, 0 if prompt.examples else prompt.shots, self.shard
        )
        # Where all questions share their examples, a team file can carry them.
        if prompt.shots and not prompt.examples and len(shared := {tuple(one) for one in chosen.worked.values()}) == 1:
            prompt = prompt.model_copy(update={"examples": shared.pop()})
        return chosen, prompt, taught

    def scorers(self, models: Sequence[object] | Mapping[str, object], team: Team | None) -> dict[str, Scorer]:
        """By name: the models, then the team's other members."""
        given, numbers = named_scorers(models, shared := self.backend_settings()), range(1, self.samples + 1)
        found = {sample_name(name, number): sampled(one, number) for name, one in given.items() for number in numbers}
        found |= team.scorers if team else {}
        check_scorers(found, shared)
        return found


def named_scorers(models: Sequence[object] | Mapping[str, object], shared: BackendSettings) -> dict[str, Scorer]:
    named = models.items() if isinstance(models, Mapping) else [(None, model) for model in models]
    found: dict[str, Scorer] = {}
    specs: dict[str, str] = {}
    for given, model in named:
        scorer = as_scorer(model, shared)
        name = without_credentials(given or scorer.name)
        if name in found and not (isinstance(model, str) and specs.get(name) == model):
            raise ConfigError(f"two models are named {name}; pass them as a dict of names")
        found[name], specs[name] = scorer, model if isinstance(model, str) else ""
    return found


def check_scorers(scorers: Mapping[str, Scorer], shared: BackendSettings) -> None:
    if not scorers or any(scorer.name == HUMAN for scorer in scorers.values()):
        raise ConfigError("give at least one --model or a --team, and no person, who cannot be evaluated here")
    shared.refuse_unknown(scorer.settings for scorer in scorers.values())
    refuse_shared_key(shared, scorers.values())
