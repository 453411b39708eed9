"""Weighing the evidence for a team against the best model alone."""

import math
from operator import methodcaller
from typing import Literal

import numpy as np
from scipy.special import bdtrc

from curatedecide.advisor.candidates import Judge, Judged
from curatedecide.advisor.frontier import NEGLIGIBLE, cheapest_as_good, undominated, without_luck
from curatedecide.advisor.gates import BUDGET_SLACK
from curatedecide.advisor.letters import Letters, inspect_letters
from curatedecide.advisor.limits import Limits, evidence
from curatedecide.advisor.search import ROUNDING, Search, most_accurate
from curatedecide.advisor.trial import Trial, trials
from curatedecide.advisor.validation import HeldOut, cross_validate
from curatedecide.advisor.variants import measured_shortlists
from curatedecide.advisor.votes import VoteSearch
from curatedecide.analysis.rounds import Labels
from curatedecide.analysis.simulation import simulate
from curatedecide.errors import InputError
from curatedecide.scores.costs import with_costs
from curatedecide.scores.table import ScoreTable

FRONTIER_POINTS = 16
# In standard errors: how far a team's log loss must be under the best model's, on unseen questions.
LEAST_EVIDENCE = 0.5
# A team is not needed where correcting one model is expected to give all but this share of its gain.
LEAST_SHARE_OF_GAIN = 0.2
RISK = 0.05


class Choice:
    """The `verdict` and what is `recommended`. `team` is the best that the search found, whatever the verdict.

    `alone` is the best model within the budget, corrected if that helps. `trial` is set where the figures are its.
    """

    verdict: Literal["team", "unproven", "alone"]

    def __init__(self, labels: Labels, limits: Limits) -> None:
        self.labels, self.limits = labels, limits
        self.table = table = limits.priced(evidence(labels.table))
        self.is_at_chance = _is_at_chance(table)
        self.letters = Letters() if self.is_at_chance or table.is_written else inspect_letters(table)
        self._priced = (
            table if table.has_costs else with_costs(table, dict.fromkeys([*table.models, *table.deciders_only], 1.0))
        )
        # A shortlist was drawn from uncorrected scores, so its weights could learn where answers sit.
        self._asked_again = [] if self.letters.favoured else measured_shortlists(self._priced)
        self.trial: Trial | None = None
        self.team: Judged | None = None
        self._teams: list[Judged] = []
        self._cross_validate()
        self._decide()
        if self.verdict != "alone":
            self._use_trial()
        if self.verdict == "team" and labels.look_chosen:
            self.verdict = "unproven"
        self.frontier = undominated([*self._singles, *self._teams])

    def _search(self, table: ScoreTable) -> Search | VoteSearch:
        limits, letters = self.limits, self.letters
        members = 1 if self.is_at_chance or letters.is_confounded else limits.most_members(table)
        if table.is_written:
            return VoteSearch(table, members, limits.max_error and 1 - limits.max_error)
        letters = letters._replace(sizes=()) if letters.is_confounded else letters
        return Search(table, members, self._asked_again, limits.coverage, letters)

    def _cross_validate(self) -> None:
        table, limit = self._priced, self.limits.most_cost
        self.found = found = self._search(table.take(table.sample.firsts))
        cheapest = float(found.mean_costs.min())
        if limit * ROUNDING < cheapest:
            raise InputError(f"no model fits the budget of {limit:g}: the cheapest costs {cheapest:g} a question")
        most = max(table.sample.mean(simulate(one, table).cost) for one in (found.best(), found.best_as_it_comes()))
        spaced = np.geomspace(max(cheapest, most / 1e3), most, FRONTIER_POINTS).tolist() if most else []
        # A team has one set of figures, however many budgets lead to it.
        budget_of = {found.best(one): one for one in (math.inf, *spaced[::-1])}
        budgets = [
            limit,
            *(one for team, one in budget_of.items() if len(team.stages) > 1 and team != found.best(limit)),
        ]
        ways = [methodcaller("best_as_it_comes")]
        ways += [methodcaller(way, one) for one in budgets for way in ("best", "best_single")]
        picked, *held_out = cross_validate(table, self._search, ways)
        self._judge_against(most_accurate(table, found.mean_costs), picked)
        # A team and one model have different written answers before them, so their log losses do not compare.
        saved = held_out[0].log_likelihood - held_out[1].log_likelihood
        self.log_loss_gain = None if table.is_written else float(saved.mean())
        for place, (budget, team, single) in enumerate(zip(budgets, held_out[::2], held_out[1::2], strict=True)):
            if len((policy := found.best(budget)).stages) > 1:
                judged = self.judge.judge(policy, team, budget)
                self.team = self.team if place else judged
                self._teams += [judged] if table.is_written or self._is_earned(team, single) else []

    def _judge_against(self, best: int, picked: HeldOut) -> None:
        is_lopsided = bool(self.letters.favoured)
        self.judge = Judge(self._priced, best, picked, has_costs=self.table.has_costs, is_lopsided=is_lopsided)
        self._singles: list[Judged] = []
        for number in sorted(range(len(self.table.models)), key=lambda one: one != best):
            ways = self.found.ways_alone(number)
            self._singles.append(max(map(self.judge.judge, ways), key=lambda one: round(one.candidate.gain, 12)))
        cheapest = min(one.spent for one in self._singles)
        within = [one for one in self._singles if one.spent <= max(self.limits.most_cost, cheapest) * ROUNDING]
        alone = max(within, key=lambda one: round(one.candidate.gain, 12))
        self.alone = self.judge.judge(alone.candidate.plan, budget=self.limits.most_cost)

    def _is_earned(self, team: HeldOut, single: HeldOut) -> bool:
        """Log loss tells with few labels. It needs no weights, as no question was chosen by its own answer."""
        saved = (team.log_likelihood - single.log_likelihood)[self.judge.sample.firsts]
        return bool(saved.mean() > LEAST_EVIDENCE * saved.std() / math.sqrt(len(saved)) + 1e-9)

    def _decide(self) -> None:
        self.verdict, self.recommended = "alone", self.alone
        if not (self.team and self._teams and self._teams[0] is self.team and self._is_needed(self.team)):
            return
        # Where a team abstains or learns from examples, what its later members add is not accuracy alone.
        # The search for proposers has weighed the cost already.
        if not (self.limits.max_error or self.table.taught.options or self.table.is_written):
            self.team = cheapest_as_good(self.judge, self.team, self._teams)
        self._teams = without_luck(self.judge, self.team, self._teams)
        self._recommend(self.team)

    def _recommend(self, team: Judged) -> None:
        self.verdict, self.recommended = "team" if team.candidate.gain_interval[0] > 0 else "unproven", team

    def _is_needed(self, team: Judged) -> bool:
        judge, alone = self.judge, self.alone
        measured = judge.sample.difference(team.correct - alone.correct)
        if measured.high < 0 or (self.letters.favoured and team.candidate.gain <= alone.candidate.gain):
            return False
        # One written answer comes with no confidence to abstain by.
        if measured.low > 0 or (self.table.is_written and self.limits.max_error):
            return True
        believer = judge.believing(team.candidate.plan)
        uncorrected = self.found.as_it_comes(self.table.models.index(alone.candidate.members[0]))
        added, whole = (judge.expected_loss(believer, one) for one in (alone.candidate.plan, uncorrected))
        return added >= max(NEGLIGIBLE, LEAST_SHARE_OF_GAIN * whole)

    def _use_trial(self) -> None:
        """A trial's figures take the place of cross-validation's where they are surer."""
        low, high = self.recommended.candidate.gain_interval
        usable = [one for one in trials(self.labels) if one.gain.width < high - low and self._can_stand(one)]
        if not usable:
            return
        self.trial = trial = max(reversed(usable), key=lambda one: one.gain.low > 0)
        self._judge_against(self.table.models.index(trial.model), self.judge.picked)
        self.team = self.judge.judge(trial.team, budget=self.limits.most_cost).with_gain(trial.gain)
        self._teams = [self.team]
        self._recommend(self.team)

    def _can_stand(self, trial: Trial) -> bool:
        table, limits = self.table, self.limits
        if not {trial.model, *trial.team.members} <= set(table.models) or limits.coverage or self.letters.favoured:
            return False
        cost = self.judge.sample.mean(simulate(trial.team, self._priced).cost)
        accuracy = table.accuracies[table.models.index(trial.model)] + trial.gain.value
        is_within = len(trial.team.stages) <= limits.most_members(table) and cost <= limits.most_cost * (
            1 + BUDGET_SLACK
        )
        return bool(is_within and accuracy > table.accuracies.max())


def _is_at_chance(table: ScoreTable) -> bool:
    """Whether guessing could well give the best of so many models its accuracy."""
    if table.is_written:
        return bool(table.accuracies.max() == 0)
    size, chance = round(table.sample.size), table.sample.mean(1 / table.counts)
    return bool(bdtrc(round(table.accuracies.max() * size) - 1, size, chance) * len(table.models) > RISK)
