"""What an evaluation has to ask: its questions, its teams, and the calls that they need."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations, islice
from typing import Any

import numpy as np
import orjson

from curatedecide.analysis.simulation import simulate
from curatedecide.analysis.teams import FEW_SHORTLISTS, Kind, pair_policies
from curatedecide.data.questions import NO_ANSWER, LabelledQuestion
from curatedecide.errors import ConfigError
from curatedecide.members.request import Message, Request, build_request, refers_to_others
from curatedecide.members.written import matcher
from curatedecide.policy.policy import MAX_STAGES, Policy, vote_stages
from curatedecide.runs.scoring import Call, Scoring
from curatedecide.runs.settings import EvalSettings
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import count_true
from curatedecide.stats.parallel import map_over
from curatedecide.team.team import Team


class Workload:
    def __init__(
        self, settings: EvalSettings, models: Sequence[object] | Mapping[str, object], team: Team | None
    ) -> None:
        self.settings, self.team = settings, team
        self.scorers = settings.scorers(models, team)
        self.chosen, self.prompt, self.taught = settings.questions(team)
        self.is_written = self.chosen.written is not None or settings.asks_to_write(team)
        self.runs_pairs = len(self.scorers) > 1 and len(models) > 1 and not self.is_written
        self.same_answer = (settings.same_answer or (team and team.same_answer) or "exact") if self.is_written else None
        # Those that are put every question. A team's decider of written answers sees only the disputes.
        self.answering = [name for name in self.scorers if not self._only_decides(name)]
        self._check_members()
        several = self.chosen.further_answers
        self.questions = [one for one in self.chosen.questions if one.id not in several]
        self.selections = [one for one in self.chosen.questions if one.id in several]
        self.requests = list(map(self.request, self.questions))

    def _only_decides(self, name: str) -> bool:
        plan = self.team.plan if self.team else None
        return bool(plan and plan.proposes and name == plan.decider and name not in plan.without_decider().members)

    def _check_members(self) -> None:
        if self.is_written and self.team and not self.team.plan.proposes:
            raise ConfigError("these questions have written answers, and the team chooses among options")
        if self.is_written and (unable := [name for name in self.answering if not self.scorers[name].can_propose]):
            raise ConfigError(
                f"{unable[0]} cannot write an answer; if the questions have options, list them in --labels FILE"
            )
        if self.settings.same_answer and not self.is_written:
            raise ConfigError("--same-answer is for written answers, and these questions have options")

    def written_answer(self, one: LabelledQuestion) -> str | None:
        return one.options[one.answer].name if one.answer >= 0 else (self.chosen.written or {}).get(one.id)

    def request(self, one: LabelledQuestion) -> Request:
        return build_request(
            [*one.history, Message("user", one.question)],
            one.options,
            self.prompt,
            examples=self.chosen.worked[one.subject],
            subject=one.subject,
            out_of_scope=self.taught.out_of_scope,
            proposes=self.is_written,
        )

    def policies(self, table: ScoreTable) -> list[tuple[Kind, Policy]]:
        paper = (self.settings.k, self.settings.temperature, self.settings.decider_sees)
        policies = list(pair_policies(table, *paper)) if self.runs_pairs else []
        if self.is_written and 1 < len(self.answering) <= MAX_STAGES:
            policies = [("default", Policy(stages=tuple(vote_stages(self.answering, None))))]
        return [*policies, ("file", self.team.plan.without_decider())] if self.team else policies

    def asks_every_shortlist(self, question: LabelledQuestion) -> bool:
        count, k = len(question.options), self.settings.k
        wanted = self.runs_pairs and self.settings.decider_sees == "shortlist" and self.settings.shortlists == "all"
        is_few = 1 < k < count and math.comb(count, k) <= FEW_SHORTLISTS
        return wanted and is_few and question.answer != NO_ANSWER and not refers_to_others(question.options)

    def first_calls(self) -> Iterator[Call]:
        """Those that are known before any model has answered."""
        for number, (one, request) in enumerate(zip(self.questions, self.requests, strict=True)):
            yield Call(number, everything := _every_option(len(request.options)))
            if self.asks_every_shortlist(one):
                yield from (Call(number, shown) for shown in combinations(everything, self.settings.k))

    def shortlists_lacking(self, table: ScoreTable, scoring: Scoring, rounds_done: int) -> dict[str, list[Call]]:
        """Each round fills one more stage of every team, so a pair needs only the first."""
        numbers = {one.id: number for number, one in enumerate(self.questions)}
        work: dict[str, list[Call]] = {name: [] for name in self.scorers}
        table = table.take(table.covered.all(0))
        labelled = table.take(table.answers != NO_ANSWER)
        # The paper's team is run only to be measured, which takes answers.
        teams = [
            (policy, labelled if kind == "paper" else table)
            for kind, policy in self.policies(table)
            if kind == "file" or rounds_done < len(policy.stages) - 1
        ]
        gaps = map_over(table.logprobs, lambda team: simulate(*team, seed=self.settings.seed).unmeasured, teams)
        for (_, own), unmeasured in zip(teams, gaps, strict=True):
            for model, rows, shown in unmeasured:
                options = iter((np.flatnonzero(shown) % shown.shape[1]).tolist())
                calls = [
                    Call(numbers[own.question_ids[row]], tuple(islice(options, size)))
                    for row, size in zip(rows.tolist(), count_true(shown).tolist(), strict=True)
                ]
                work[model] += [call for call in calls if not scoring.has_asked(model, call)]
        return work

    def record(self, fingerprints: Mapping[str, str]) -> dict[str, Any]:
        named = {"data", "k", "temperature", "decider_sees", "shortlists", "shard"}
        settings = self.settings.model_dump(mode="json", include=named)
        team = self.team and self.team.plan.model_dump(mode="json", exclude_defaults=True, exclude={"options"})
        if self.is_written:
            answers = digest(list(map(self.written_answer, self.questions)))
            settings |= {"same_answer": matcher(self.same_answer).name, "answers": answers}
        return {
            "settings": settings | {"questions": _digest_of_questions(self.questions), "team": team},
            "prompt": self.prompt.model_dump(mode="json"),
            "seed": self.settings.seed,
            "taught": orjson.loads(orjson.dumps(self.taught, default=list)),
            "models": {name: digest(fingerprint) for name, fingerprint in fingerprints.items()},
        }


@cache
def _every_option(count: int) -> tuple[int, ...]:
    return tuple(range(count))


def _digest_of_questions(questions: Sequence[LabelledQuestion]) -> str:
    """As `digest`, a question at a time: each one's JSON repeats the whole label set, with its examples."""
    hashed, options, written = hashlib.sha256(b"["), None, b""
    for number, one in enumerate(questions):
        if one.options is not options:
            options, written = one.options, orjson.dumps(one.options, default=list)
        fields = [orjson.Fragment(written) if field is options else field for field in one]
        hashed.update(b"," * bool(number) + orjson.dumps(fields, default=list))
    hashed.update(b"]")
    return hashed.hexdigest()[:32]


def digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value, default=list)).hexdigest()[:32]
