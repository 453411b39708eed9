"""Putting figures to a policy. Every gain is over the same best model, so that figures shown together add up."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from curatedecide.advisor.letters import as_if_shuffled
from curatedecide.advisor.results import Candidate
from curatedecide.advisor.validation import HeldOut
from curatedecide.analysis.pairs import figures
from curatedecide.analysis.simulation import Simulation, simulate
from curatedecide.members.request import PromptSettings
from curatedecide.members.settings import WRITING_SECONDS
from curatedecide.members.written import matcher
from curatedecide.policy.plan import Plan
from curatedecide.policy.policy import Policy
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Floats
from curatedecide.stats.intervals import Estimate
from curatedecide.stats.sample import Sample


def plan_for(policy: Policy, table: ScoreTable) -> Plan:
    """With all that the policy's weights depend on: how each model was asked and run."""
    stages = tuple(stage.changed(backend=table.backend(stage.member)) for stage in policy.stages)
    fields = policy.field_values() | {"stages": stages, "prompt": table.prompt or PromptSettings()}
    if table.is_written:
        fields |= {"same_answer": matcher(table.same_answer).name, "timeout": WRITING_SECONDS}
    elif any(stage.backend.thinking for stage in stages):
        fields["timeout"] = WRITING_SECONDS
    return Plan.model_validate(fields)


class Judged(NamedTuple):
    """`correct` is for each question, from a fold that did not see it where the policy was searched for."""

    candidate: Candidate
    correct: Floats
    held_out: HeldOut | None

    @property
    def spent(self) -> float:
        return self.candidate.calls if self.candidate.cost is None else self.candidate.cost

    @property
    def is_team(self) -> bool:
        return len(self.candidate.plan.stages) > 1

    def with_gain(self, gain: Estimate) -> Judged:
        """The same policy under another estimate. Its accuracy moves with its gain."""
        own = self.candidate
        accuracy = Estimate(own.accuracy, *own.accuracy_interval).moved_to(own.accuracy + gain.value - own.gain)
        fields = figures(accuracy=accuracy, gain=gain)
        del fields["undefined"]
        return self._replace(candidate=own.model_copy(update=fields))


class Judge:
    """`best` is the best model's number, and `picked` how picking the best model did on unseen questions."""

    def __init__(self, table: ScoreTable, best: int, picked: HeldOut, *, has_costs: bool, is_lopsided: bool) -> None:
        self.table, self.best, self.picked, self.sample = table, best, picked, table.sample
        self._has_costs, self._is_lopsided = has_costs, is_lopsided

    def judge(self, policy: Policy, held_out: HeldOut | None = None, budget: float = math.inf) -> Judged:
        """With nothing `held_out`, the policy is one that owes little or nothing to these labels."""
        table, sample, simulated = self.table, self.sample, simulate(policy, self.table)
        correct = held_out.correct if held_out else simulated.correct
        differences = correct - table.correct[self.best]
        is_the_best = policy.members == [table.models[self.best]] and not differences.any()
        gain = Estimate(0.0, 0.0, 0.0) if is_the_best else sample.difference(differences)
        if held_out:
            # The best model is flattered by the luck of being picked, so the interval spans the gain without that.
            gain = gain.spanning(sample.difference(correct - self.picked.correct))
            if table.is_written:
                # So few questions tell teams of votes apart that the folds' teams may not speak for this one.
                gain = gain.spanning(sample.difference(simulated.correct - table.correct[self.best]))
        candidate = Candidate(
            members=policy.members,
            cost=sample.mean(simulated.cost) if self._has_costs else None,
            calls=sample.mean(simulated.calls.sum(0)),
            gate=next((stage.gate for stage in policy.stages[:-1] if stage.gate is not None), None),
            corrects_letters=any(stage.letter_bias for stage in policy.stages),
            budget=budget if self._has_costs and budget != math.inf else None,
            plan=plan_for(policy, table),
            **figures(accuracy=sample.accuracy(correct), gain=gain),
        )
        judged = Judged(candidate, correct, held_out)
        if self._is_lopsided and (judged.is_team or candidate.corrects_letters):
            # A gain counts only as far as it would hold with the options shuffled too.
            shuffled = self.shuffled.difference(correct - table.correct[self.best_if_shuffled])
            return judged.with_gain(gain.spanning(shuffled)._replace(value=min(gain.value, shuffled.value)))
        return judged

    @cached_property
    def shuffled(self) -> Sample:
        return as_if_shuffled(self.table)

    @cached_property
    def best_if_shuffled(self) -> int:
        return int((self.table.correct @ self.shuffled.weights).argmax())

    def believing(self, policy: Policy) -> Simulation:
        return simulate(policy, self.table, beliefs=True)

    def expected_loss(self, believer: Simulation, other: Policy) -> float:
        """The accuracy that another policy gives up, by the believer's probabilities. Luck plays no part in it."""
        return self.sample.mean(
            np.einsum("qo,qo->q", believer.chances, believer.picks - simulate(other, self.table).picks)
        )
