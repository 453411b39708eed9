"""Does a team beat the best model, and at what cost?"""

import numpy as np

from curatedecide.advisor.candidates import Judged
from curatedecide.advisor.choice import Choice
from curatedecide.advisor.limits import Limits
from curatedecide.advisor.next_steps import Commands, more_labels, next_step
from curatedecide.advisor.reasons import explain, explain_pairs
from curatedecide.advisor.results import Advice, Evidence, SubjectResult
from curatedecide.advisor.thresholds import fit_thresholds
from curatedecide.advisor.unlabelled import UnlabelledAdvice, advise_unlabelled
from curatedecide.advisor.validation import HeldOut
from curatedecide.analysis.pairs import MAX_PREDICTION_WORK, Theory, check_paper_team, figures
from curatedecide.analysis.rounds import AnswerFiles, Labels, with_answers
from curatedecide.data.categories import CATEGORIES
from curatedecide.data.questions import NO_ANSWER
from curatedecide.policy.policy import Policy
from curatedecide.scores.costs import CostSource
from curatedecide.scores.reading import ScoreSource, read_scores

# A router that has learnt from examples is never run as the paper's team, so a small sample will do to predict that.
ROUTER_WORK = MAX_PREDICTION_WORK / 100


def advise(
    scores: ScoreSource,
    *,
    answers: AnswerFiles = (),
    k: int = 3,
    temperature: float = 0.5,
    costs: CostSource = None,
    budget: float | None = None,
    max_members: int | None = None,
    coverage: float | None = None,
    max_error: float | None = None,
    token_budget: float | None = None,
) -> Advice | UnlabelledAdvice:
    """Recommend a team, or one model, from run folders, score tables or lm-evaluation-harness logs.

    `answers` are the sheets from every round of `label`. With no answer anywhere, the verdict is "unlabelled".
    `k` and `temperature` set the paper's team that explains each pair; they do not limit the search. `budget` is
    a mean cost for one question. `token_budget` is the same in language models' tokens. `coverage` makes the curator
    keep a shortlist that holds the answer that often. With `max_error`, the team abstains so that no more than that
    share of its answers are wrong.
    """
    check_paper_team(k, temperature)
    limits = Limits(costs, budget, token_budget, max_members, coverage, max_error)
    commands = Commands(scores, answers, limits)
    labels = with_answers(read_scores(commands.scores), commands.answers)
    if (labels.table.answers == NO_ANSWER).all():
        return advise_unlabelled(labels, limits, commands)
    return advise_labelled(labels, limits, commands, k, temperature)


def advise_labelled(labels: Labels, limits: Limits, commands: Commands, k: int = 3, temperature: float = 0.5) -> Advice:
    check_paper_team(k, temperature)
    choice = Choice(labels, limits)
    table, judge, chosen = choice.table, choice.judge, choice.recommended
    best = table.models[judge.best]
    theory = Theory(table, k, temperature, most_work=ROUTER_WORK if table.taught.options else MAX_PREDICTION_WORK)
    models = sorted(theory.models(), key=lambda model: (-round(model.accuracy, 12), model.model != best))
    best_single = next(model for model in models if model.model == best)
    every_pair = theory.pairs() if len(models) > 1 else []

    plan, team = chosen.candidate.plan, choice.team or chosen
    is_as_picked = plan.members == [best] and not chosen.candidate.corrects_letters
    held_out = chosen.held_out or (judge.picked if is_as_picked else HeldOut.of(plan, table))
    if table.is_written:
        # Votes give only a few levels of confidence, and another fold's are not this team's.
        held_out = HeldOut.of(plan, table)
    fair, uncovered = table.evenly_drawn & table.sample.firsts, labels.table.uncovered(plan.members)
    min_confidence, min_in_scope, abstention = fit_thresholds(
        plan, held_out.take(fair), uncovered.take(uncovered.evenly_drawn), limits.max_error
    )
    learnt = {"min_confidence": min_confidence, "min_in_scope": min_in_scope, **table.taught._asdict()}
    needed = more_labels(choice)
    advice = Advice(
        verdict=choice.verdict,
        questions=len(table),
        unlabelled=int((labels.table.answers == NO_ANSWER).sum()),
        best_single=best_single,
        baseline_accuracy=best_single.accuracy,
        recommended=chosen.candidate.model_copy(update={"plan": plan.model_copy(update=learnt)}),
        best_team=choice.team.candidate if choice.team else None,
        best_alone=choice.alone.candidate,
        own_team=own.candidate if (own := _own_team(choice)) else None,
        at_chance=choice.is_at_chance,
        max_error=limits.max_error,
        abstention=abstention,
        log_loss_gain=choice.log_loss_gain,
        more_labels=needed.labels if needed else None,
        next_step=next_step(choice, needed, commands),
        frontier=choice.frontier,
        cheapest_match=next(point for point in choice.frontier if point.gain > -1e-12),
        k=k,
        temperature=temperature,
        models=models,
        pairs=sorted(
            (pair for pair in every_pair if pair.curator != pair.decider),
            key=lambda pair: -round(pair.accuracy or 0, 12),
        ),
        subjects=_by_group(table.subjects, choice, team),
        categories=_by_group([CATEGORIES.get(subject, "") for subject in table.subjects], choice, team),
        notes=[*table.notes, *(theory.notes if every_pair else ())],
        evidence=Evidence(
            pairs=every_pair,
            table=table,
            team=team.correct,
            best=table.correct[judge.best],
            picked=judge.picked.take(fair),
            recommended=held_out.take(fair),
        ),
    )
    advice.evidence.pair_reasons = list(explain_pairs(advice))
    advice.reasons = [*explain(advice, choice, needed), *advice.evidence.pair_reasons]
    return advice


def _own_team(choice: Choice) -> Judged | None:
    """The one that `eval --team` ran."""
    if not (recorded := choice.table.run_settings.get("team")):
        return None
    policy = Policy.model_validate({name: value for name, value in recorded.items() if name in Policy.model_fields})
    if policy.proposes and policy.decider:
        return None  # Only eval can ask that.
    return choice.judge.judge(policy) if set(policy.members) <= set(choice.table.models) else None


def _by_group(groups: list[str], choice: Choice, team: Judged) -> list[SubjectResult]:
    names, numbers = np.unique(np.array(groups, object), return_inverse=True)
    members = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])
    differences, results = team.correct - choice.table.correct[choice.judge.best], []
    for name, rows in zip(names.tolist(), members, strict=True):
        if name:
            sample = choice.judge.sample.take(rows)
            fields = figures(accuracy=sample.accuracy(team.correct[rows]), gain=sample.difference(differences[rows]))
            results.append(SubjectResult(subject=name, questions=len(rows), **fields))
    return sorted(results, key=lambda result: -result.gain)
