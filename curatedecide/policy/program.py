"""What each stage of a policy does with its member's scores. Arrays are (questions, options)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from curatedecide.policy.policy import Policy
from curatedecide.policy.rule_kinds import Cutter, Stopper
from curatedecide.policy.stage import ENDLESS_LAG, Stage
from curatedecide.policy.traits import Traits
from curatedecide.stats.arrays import Flags, Floats, Integers, count_true, highest, log_softmax


class Program:
    """A policy made ready to run, given what its members are like."""

    def __init__(self, policy: Policy, traits: Traits) -> None:
        self.policy, self.traits = policy, traits
        policy = policy.beside_calibrated(traits).with_pickers(traits.pickers)
        self.stages, self.weights, self.temperature = policy.stages, policy.weights, policy.temperature
        self.proposes = policy.proposes
        self._combine = policy.combiner.combine
        # The last stage always stops, and has nobody to cut for.
        earlier = self.stages[:-1]
        self._stoppers = [*(stage.rules_of(Stopper) for stage in earlier), []]
        # A size applies to what the other cuts have left.
        self.cutters = [*(sorted(stage.rules_of(Cutter), key=lambda one: one[0].is_size) for stage in earlier), []]
        self._matters_above = [self._fewest_that_matter(index) for index in range(len(self.stages))]
        # An embedding model gives `in_scope`. A team with none can only have it from a scorer of the user's own.
        scope_members = traits.calibrated.intersection(policy.members) or {policy.members[0]} - traits.pickers
        self._checks_scope = [bool(policy.min_in_scope) and member in scope_members for member in policy.members]

    def __reduce__(self) -> tuple[type, tuple[Policy, Traits]]:
        """Rules hold functions, so a copy for another process looks them up again."""
        return Program, (self.policy, self.traits)

    def _fewest_that_matter(self, index: int) -> float:
        """The number of live options above which this stage's scores can change what the team does."""
        if self.proposes:
            return 0 if self.stages[index].proposes else 1
        sizes = [math.inf]
        for later in range(index, len(self.stages)):
            if self.weights[later][index]:
                sizes += [setting if cutter.is_size else 1 for cutter, setting in self.cutters[later]]
                sizes += [1] if self._stoppers[later] or later == len(self.stages) - 1 else []
        return min(sizes)

    def asks(self, index: int, sizes: Integers, options: Flags) -> Flags:
        """Whether stage `index` is worth asking, given `sizes`, the number of live options out of `options`."""
        affects_choice = sizes > self._matters_above[index]
        # `in_scope` comes from the full list, and decides abstention even where the choice cannot change.
        return affects_choice | (sizes == count_true(options)) if self._checks_scope[index] else affects_choice

    def gives_probabilities(self, scores: Sequence[Floats | None]) -> bool:
        """For a walk that ended with these stages' scores. A pick that has the last word tells none."""
        return not scores or scores[-1] is None or not self.has_last_word(self.stages[len(scores) - 1])

    def has_last_word(self, stage: Stage) -> bool:
        return stage.member in self.traits.pickers and stage.max_lag == ENDLESS_LAG and not stage.proposes

    def abstains(self, confidence: Any, in_scope: Any) -> Any:
        """For numbers or arrays. A figure that nobody could give is NaN, and is no reason to."""
        return (confidence < (self.policy.min_confidence or 0)) | (in_scope < (self.policy.min_in_scope or 0))

    def belief(self, scores: Sequence[Floats | None], alive: Flags) -> Floats:
        """The team's log-probabilities over the live options, from each stage's clipped scores so far."""
        weighted, trust = [], []
        for stage, weight, own in zip(self.stages, self.weights[len(scores) - 1], scores, strict=False):
            if weight and own is not None:
                weighted.append(own if weight == 1 else weight * own)
                trust.append(stage.trust)
        combined = self._combine(weighted, alive, trust) if weighted else np.zeros(alive.shape)
        return log_softmax(combined if np.count_nonzero(alive) == alive.size else np.where(alive, combined, -np.inf))

    def stops(self, index: int, belief: Floats) -> Flags | None:
        """Which questions are settled early after stage `index`. None if it has no rule for that."""
        stopping = None
        for stopper, setting in self._stoppers[index]:
            reached = stopper.signal(belief) >= setting
            stopping = reached if stopping is None else stopping | reached
        return stopping


def without_letter_bias(scores: Floats, biases: Sequence[Sequence[float]], shown: Flags, options: Flags) -> Floats:
    """A bias holds only for a whole list, of the length that it was measured on."""
    sizes, corrected = count_true(shown), scores.copy()
    is_whole = sizes == count_true(options)
    for bias in biases:
        if len(bias) <= scores.shape[1]:
            corrected[:, : len(bias)] -= np.outer(is_whole & (sizes == len(bias)), bias)
    return corrected


def clipped_scores(scores: Floats, max_lag: float) -> Floats:
    """A member's log-scores, -inf where not shown, as finite lags behind its favourite."""
    return np.maximum(scores - highest(scores), -max_lag)
