"""One member's turn in a team."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from curatedecide.members.settings import BackendSettings
from curatedecide.policy.rule_kinds import Cutter, Stopper, rules

# exp(-1000) is 0, so this stands in for -inf, which neither JSON nor a weighted sum can take.
ENDLESS_LAG = 1000.0


class Stage(BaseModel):
    """One member's turn. docs/formats.md describes each field."""

    # Any further field is the setting of a rule that cuts or stops.
    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)
    __pydantic_extra__: dict[str, float] = Field(init=False)

    member: str = Field(min_length=1)
    sees: Literal["shortlist", "all"] = "shortlist"
    weight: float = 1.0
    earlier_weights: tuple[float, ...] | None = None
    max_lag: float = Field(default=ENDLESS_LAG, gt=0, le=ENDLESS_LAG)
    trust: float = Field(default=1.0, gt=0)
    gate: float | None = Field(default=None, ge=0, le=1)
    k: int | None = Field(default=None, ge=1)
    keep_above: float | None = Field(default=None, ge=0, le=1)
    recall_weights: tuple[float, float, float] | None = None
    letter_bias: tuple[tuple[float, ...], ...] = ()
    proposes: bool = False
    none_weight: float = 0.0
    margin: float | None = Field(default=None, ge=0)
    backend: BackendSettings = BackendSettings()

    @field_validator("letter_bias")
    @classmethod
    def _check_letter_bias(cls, lists: tuple[tuple[float, ...], ...]) -> tuple[tuple[float, ...], ...]:
        if len(set(map(len, lists))) < len(lists):
            raise ValueError("it should have one list for each number of options")
        return lists

    @model_validator(mode="after")
    def _refuse_unknown_fields(self) -> Self:
        for name in self.model_extra or ():
            if name not in rules(Cutter) and name not in rules(Stopper):
                raise ValueError(f"a stage has no field {name!r}")
        return self

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)

    def rules_of[Rule: (Cutter, Stopper)](self, kind: type[Rule]) -> list[tuple[Rule, float]]:
        """The rules of one kind that this stage sets, each with its setting."""
        found = [
            (rule, self.__dict__.get(name, self.__pydantic_extra__.get(name))) for name, rule in rules(kind).items()
        ]
        return [(rule, setting) for rule, setting in found if setting is not None]
