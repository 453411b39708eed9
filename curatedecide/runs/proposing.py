"""The part of an evaluation that is particular to written answers."""

import numpy as np

from curatedecide.analysis.pairs import figures
from curatedecide.analysis.teams import TeamResult
from curatedecide.members.request import Request
from curatedecide.members.usage import Usage
from curatedecide.members.written import matcher
from curatedecide.policy.policy import Policy
from curatedecide.policy.program import Program
from curatedecide.policy.traits import Traits
from curatedecide.runs.scoring import Call, Scoring
from curatedecide.runs.workload import Workload
from curatedecide.scores.table import ScoreTable
from curatedecide.team.proposals import ProposalSteps, orders, over_orders
from curatedecide.team.steps import Ask, as_reply


async def with_its_decider(
    plan: Policy, workload: Workload, scoring: Scoring, table: ScoreTable, alone: TeamResult
) -> TeamResult:
    """The team file's result, once its decider has been asked wherever the proposers disagree.

    `table` has the labelled questions that every model answered, and `alone` is the result without the decider.
    """
    decider = plan.members[-1]
    program, same = Program(plan, Traits()), matcher(workload.same_answer)
    numbers = {one.id: number for number, one in enumerate(workload.questions)}
    walks = [ProposalSteps(program, workload.requests[numbers[name]], [], same) for name in table.question_ids]
    disputes: list[tuple[ProposalSteps, Ask, range]] = []
    questions, requests = [], list[Request]()
    for name, steps in zip(table.question_ids, walks, strict=True):
        call = Call(numbers[name], tuple(range(len(steps.request.options))))
        while (asks := steps.asks()) and asks[0].request.proposes:
            steps.replies += [as_reply(ask, scoring.priced_reply(ask.member, call)) for ask in asks]
        if asks:
            own = orders(asks[0].request)
            disputes.append((steps, asks[0], range(len(requests), len(requests) + len(own))))
            questions += [workload.questions[numbers[name]]] * len(own)
            requests += own

    calls = [Call(number, tuple(range(len(one.options)))) for number, one in enumerate(requests)]
    judging = scoring.of_others(questions, requests)
    await judging.ask(decider, await judging.reuse(decider, calls))
    for steps, ask, places in disputes:
        # Where the decider failed, the votes stand, and the failure is reported.
        if all(calls[place] in judging.replies[decider] for place in places):
            verdicts = [judging.priced_reply(decider, calls[place]) for place in places]
            steps.replies.append(as_reply(ask, over_orders(verdicts, len(ask.shown))))
    scoring.take_in(judging)

    correct, spent = np.zeros(len(table)), np.zeros((2, len(table)))
    for row, (name, steps) in enumerate(zip(table.question_ids, walks, strict=True)):
        steps.asks()
        if any(reply.answer for reply in steps.replies):
            right = table.wording[name].options[table.answers[row]]
            correct[row] = same.key(steps.decision(0.0, "").choice) == same.key(right)
        used = Usage.total(reply.usage for reply in steps.replies)
        spent[:, row] = used.calls, np.nan if used.cost is None else used.cost
    sample, best = table.sample, table.correct[table.accuracies.argmax()]
    fields = figures(observed=sample.accuracy(correct), gain=sample.difference(correct - best))
    del fields["undefined"]
    fields |= {"calls": sample.mean(spent[0]), "cost": sample.known_mean(spent[1])}
    return alone.model_copy(update=fields | {"members": plan.members, "decider": decider})
