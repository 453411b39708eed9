"""A team's policy as data: its stages, and how their scores combine."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from curatedecide.members.person import HUMAN
from curatedecide.policy.rule_kinds import Combiner, Cutter, Stopper, rules
from curatedecide.policy.stage import ENDLESS_LAG, Stage
from curatedecide.policy.traits import Traits

DEFAULT_K = 5
MAX_STAGES = 32
# What a language model counts for beside an embedding model that has only the options' text, and one with examples.
UNCALIBRATED_WEIGHTS = (0.5, 0.25)
# In nats, with nothing fitted: how far a pick puts its option ahead of the others.
PICK_LAG = 4.0
# In proposers' votes. A decider settles a tie or a lead of one, and cannot overturn a lead of two.
DECIDERS_VOTES = 1.5


class Policy(BaseModel):
    """The stages, how their scores are combined, how the team samples and when it abstains. See docs/formats.md."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    stages: tuple[Stage, ...] = Field(min_length=1, max_length=MAX_STAGES)
    combine: str = "pool"
    temperature: float = Field(default=0.0, ge=0)
    uncalibrated_weights: tuple[float, float] | None = None
    min_confidence: float | None = Field(default=None, ge=0, le=1)
    min_in_scope: float | None = Field(default=None, ge=0, le=1)

    @field_validator("combine")
    @classmethod
    def _check_combine(cls, name: str) -> str:
        if name not in rules(Combiner):
            raise ValueError(f"it should be one of {', '.join(rules(Combiner))}")
        return name

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        for index, stage in enumerate(self.stages):
            if stage.earlier_weights is not None and len(stage.earlier_weights) != index:
                raise ValueError(f"stage {index + 1} needs {index} earlier_weights, one for each stage before it")
        if not any(self.weights[-1]):
            raise ValueError("every weight is 0, so no member could decide")
        return self

    @model_validator(mode="after")
    def _check_proposers(self) -> Self:
        if not (proposers := [stage.member for stage in self.stages if stage.proposes]):
            return self
        if not self.proposes or not all(stage.proposes for stage in self.stages[:-1]):
            raise ValueError("proposers come first, and at most one decider after them")
        if len(set(proposers)) < len(proposers):
            raise ValueError("a proposer has one stage; name a further sample of it 'NAME (sample 2)'")
        if self.combine != "pool" or self.temperature or any(stage.rules_of(Cutter) for stage in self.stages):
            raise ValueError("a team of proposers pools its votes, and neither samples nor cuts")
        return self

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Built afresh, since pydantic's own copy would keep what was derived from the old fields."""
        return type(self)(**self.field_values() | dict(update or {}))

    def field_values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in type(self).model_fields}

    def with_stages(self, stages: Sequence[Stage]) -> Self:
        return self.model_copy(update={"stages": stages})

    @property
    def members(self) -> list[str]:
        return [stage.member for stage in self.stages]

    @property
    def first_members(self) -> list[str]:
        """Those up to the first stage that can stop early. Later ones may well not be asked."""
        stopping = (place for place, stage in enumerate(self.stages, 1) if stage.rules_of(Stopper))
        return self.members[: next(stopping, None)]

    @property
    def proposes(self) -> bool:
        return self.stages[0].proposes

    @property
    def decider(self) -> str | None:
        return None if self.stages[-1].proposes else self.stages[-1].member

    @property
    def combiner(self) -> Combiner:
        return rules(Combiner)[self.combine]

    @cached_property
    def weights(self) -> list[list[float]]:
        """Row i has the weight of each member so far, once stage i has answered."""
        rows: list[list[float]] = []
        for index, stage in enumerate(self.stages):
            earlier = stage.earlier_weights or (rows[-1] if rows else ())
            rows.append([*(earlier if self.combiner.uses_earlier_members else [0.0] * index), stage.weight])
        return rows

    def beside_calibrated(self, traits: Traits) -> Self:
        """With nothing fitted, calibrated members share a weight of 1, and others count for `uncalibrated_weights`."""
        if self.uncalibrated_weights is None or traits.calibrated.isdisjoint(self.members):
            return self
        stages, others = list(self.stages), self.uncalibrated_weights[traits.has_examples]
        for index in range(1, len(stages)):
            flags = [member in traits.calibrated for member in self.members[: index + 1]]
            if any(flags):
                *earlier, own = (1 / sum(flags) if is_calibrated else others for is_calibrated in flags)
                stages[index] = stages[index].changed(earlier_weights=tuple(earlier), weight=own)
        return self.with_stages(stages)

    def with_pickers(self, pickers: frozenset[str]) -> Self:
        """The policy when these members name a pick, which counts as a score of 0 with the others at `max_lag`.

        They see only the shortlist. With no `max_lag`, a pick is a vote of `PICK_LAG` that cuts no option, except
        that the last member's has the last word if it is a person's, or if no other pick is so weighed.
        """
        stages, has_votes = list(self.stages), False
        for index, stage in enumerate(stages):
            if stage.member not in pickers or stage.proposes:
                continue
            stages[index] = stage = stage.changed(sees="shortlist")
            if stage.max_lag < ENDLESS_LAG:
                continue
            if index < len(stages) - 1 or (has_votes and stage.member != HUMAN):
                # It has said nothing of the other options, so a shortlist of them would be drawn by lot.
                stages[index], has_votes = stage.changed(max_lag=PICK_LAG, k=1 if stage.k == 1 else None), True
            else:
                stages[index] = stage.changed(weight=1.0, earlier_weights=(0.0,) * index)
        return self if pickers.isdisjoint(self.members) else self.with_stages(stages)

    def without_decider(self) -> Self:
        """Of a team of proposers, what a response table can answer for."""
        return self.with_stages(self.stages[:-1]) if self.proposes and self.decider else self

    def without(self, member: str) -> Self | None:
        """The policy of the others when a member has failed. Weights that only corrected it become 0."""
        kept = [index for index, stage in enumerate(self.stages) if stage.member != member]
        stages = []
        for place, index in enumerate(kept):
            row = [max(self.weights[index][earlier], 0.0) for earlier in kept[: place + 1]]
            weight = row[-1] if any(row) else 1.0
            stages.append(
                self.stages[index].changed(earlier_weights=tuple(row[:-1]), weight=weight, recall_weights=None)
            )
        return self.with_stages(stages) if stages else None


def pair_policy(
    curator: str,
    decider: str,
    *,
    k: int | None = DEFAULT_K,
    combine: str = "pool",
    decider_sees: str = "shortlist",
    gate: float | None = None,
) -> dict[str, Any]:
    """The fields that `curator=` and `decider=` stand for. In a pool of two language models the curator counts half."""
    earlier, uncalibrated = ((0.5,), UNCALIBRATED_WEIGHTS) if combine == "pool" else (None, None)
    stages = [
        {"member": curator, "k": k, "gate": gate},
        {"member": decider, "sees": decider_sees, "earlier_weights": earlier},
    ]
    return {"stages": stages, "combine": combine, "uncalibrated_weights": uncalibrated}


def vote_stages(proposers: Sequence[str], decider: str | None, gate: float | None = None) -> list[Stage]:
    """The stages that `proposers=` stands for: a vote each, which ends once the rest could not overturn it."""
    stages = []
    for asked, member in enumerate(proposers, 1):
        left = len(proposers) - asked
        margin = left + 0.5 if asked > left > 0 else None
        stages.append(Stage(member=member, proposes=True, margin=margin, gate=gate if asked > 1 else None))
    last = [Stage(member=decider, max_lag=ENDLESS_LAG if decider == HUMAN else DECIDERS_VOTES)] if decider else []
    return stages + last
