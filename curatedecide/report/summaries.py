"""What `eval` and `advise` print: the answer, its cost and the next step first, and the papers' figures last."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from curatedecide.advisor.reasons import points, price
from curatedecide.advisor.results import Advice
from curatedecide.advisor.unlabelled import UnlabelledAdvice
from curatedecide.analysis.teams import TeamResult
from curatedecide.report import text
from curatedecide.report.layout import Table
from curatedecide.runs.run import Evaluation

PAPERS = "\n\nWhat the papers predict\n======================="


def _cost(cost: float | None, calls: float) -> str:
    return ("1 call" if calls == 1 else f"{calls:.2f} calls") + (f" costing {cost:.4g}" if cost else "")


def _against(low: float, high: float) -> str:
    return "beats" if low > 0 else "is worse than" if high < 0 else "is not shown to beat"


def of_advice(advice: Advice, out: Path | None) -> Iterator[str | Table]:
    best, chosen = advice.best_single, advice.recommended
    names = text.short_names([model.model for model in advice.models])
    yield f"Verdict: {advice.verdict}, on {advice.questions:,} labelled questions\n"
    if own := advice.own_team:
        yield (
            f"Your team: {' → '.join(own.members)} {_against(*own.gain_interval)} your best model. It gets "
            f"{own.accuracy:.1%}, or {points(own.gain, own.gain_interval)}, at {price(own)} a question."
        )
    yield f"Answer: {advice.reasons[0]}"
    yield f"Cost: {_cost(chosen.cost, chosen.calls)} a question" + (
        "." if chosen.members == [best.model] else f", against {_cost(best.cost, 1)} for {best.model}."
    )
    is_kept = out and "--out team.toml" in advice.next_step
    yield f"Next: {f'Run it with Team.load({str(out)!r}).' if is_kept else advice.next_step}\n"
    yield from (f"- {reason}" for reason in advice.reasons[1:] if reason not in advice.evidence.pair_reasons)
    yield from (f"- Note: {note}" for note in advice.notes if "paper 1" not in note)
    yield text.models_table(advice.models)
    if len(advice.models) > 1:
        yield text.frontier_table(advice.frontier, names)
    if advice.pairs:
        yield PAPERS
        yield from (
            f"- {line}"
            for line in (*advice.evidence.pair_reasons, *(note for note in advice.notes if "paper 1" in note))
        )
        yield from [] if advice.evidence.table.is_written else [text.sampling_table(advice.models)]
        yield text.best_pairs_table(advice, names)


def of_unlabelled(advice: UnlabelledAdvice) -> Iterator[str | Table]:
    yield f"Verdict: unlabelled, on {advice.questions:,} questions\n"
    yield f"Answer: {advice.reasons[0]}\nNext: {advice.next_step}\n"
    yield from (f"- {reason}" for reason in advice.reasons[1:])
    yield from (f"- Note: {note}" for note in advice.notes)
    if advice.agreement:
        rows = [[one.model, text.percent(one.agreement), text.number(one.cost, ".4g")] for one in advice.models]
        yield Table("Each model, the likeliest to be best first", ["Model", "Agrees with the others, %", "Cost"], rows)


def _own_team(result: Evaluation) -> TeamResult | None:
    """The team file, or else a default `Team`: of the first two models, or of all if they write their answers."""
    members = [model.model for model in result.models[: None if result.table and result.table.is_written else 2]]
    own = [team for team in result.teams if team.kind == "file" or (team.kind, team.members) == ("default", members)]
    return own[-1] if own else None


def of_evaluation(result: Evaluation) -> Iterator[str]:
    """The lines that lead."""
    best, team = max(result.models, key=lambda model: model.accuracy, default=None), _own_team(result)
    if best and team and team.observed is not None and team.gain is not None and team.gain_interval:
        kind = "" if team.kind == "file" else ", as a default Team,"
        yield f"Your team: {' → '.join(team.members)}{kind} gets {team.observed:.1%}."
        yield (
            f"Answer: It {_against(*team.gain_interval)} your best model, {best.model} ({best.accuracy:.1%}): "
            f"{points(team.gain, team.gain_interval)}."
        )
        yield f"Cost: {_cost(team.cost, team.calls)} a question, against {_cost(best.cost, 1)} for that model."
    elif best:
        yield f"Answer: {best.model} gets {best.accuracy:.1%}. Score a second model to look for a team."
    elif result.unlabelled:
        yield "Answer: With no labels there is no accuracy yet. advise names the likely best model, and what to label."
    if result.out:
        yield f"Next: {shlex.join(['curatedecide', 'advise', str(result.out)])}"
