"""Figures as text, the same in the terminal and on the page."""

from collections.abc import Iterator, Sequence

from curatedecide.advisor.results import Advice, Candidate, SubjectResult
from curatedecide.analysis.abstention import Abstention
from curatedecide.analysis.pairs import Interval, ModelResult, PairResult
from curatedecide.analysis.teams import TeamResult
from curatedecide.report.layout import Table

UNDEFINED = "n/a"
MOST_PAIRS = 10


def percent(value: float | None, interval: Interval | None = None, sign: str = "") -> str:
    if value is None:
        return UNDEFINED
    figure = f"{100 * value:{sign}z.1f}"
    return figure if interval is None else f"{figure} [{100 * interval[0]:{sign}z.1f}, {100 * interval[1]:{sign}z.1f}]"


def points(value: float | None, interval: Interval | None = None) -> str:
    return percent(value, interval, "+")


def number(value: float | None, form: str = "z.2f") -> str:
    return UNDEFINED if value is None else format(value, form)


def short_names(models: Sequence[str]) -> dict[str, str]:
    """The last part of each spec, wherever that still tells the models apart."""
    short = {model: model.partition("@http")[0].split(":", 1)[-1].rpartition("/")[2] or model for model in models}
    return {model: name if list(short.values()).count(name) == 1 else model for model, name in short.items()}


def _reasons(results: Sequence[PairResult | TeamResult | ModelResult]) -> str:
    reasons = sorted({reason for result in results for reason in result.undefined.values()})
    return f" {UNDEFINED}, undefined: {'; '.join(reasons)}." if reasons else ""


def models_table(models: Sequence[ModelResult]) -> Table:
    rows = [[one.model, percent(one.accuracy, one.accuracy_interval), number(one.cost, ".4g")] for one in models]
    return Table("Each model alone", ["Model", "Accuracy, %", "Cost"], rows, 1, "Brackets hold 95% intervals.")


def sampling_table(models: Sequence[ModelResult]) -> Table:
    rows = [
        [
            one.model,
            percent(one.accuracy),
            percent(one.sampled_accuracy, one.sampled_accuracy_interval),
            number(one.sensitivity),
        ]
        for one in models
    ]
    caption = "Paper 1's baseline samples its answer. d is how well a model's confidence tells right from wrong."
    return Table("Each model, sampled", ["Model", "Greedy", "Sampled", "d"], rows, 1, caption + _reasons(models))


def pairs_table(title: str, pairs: Sequence[PairResult], names: dict[str, str]) -> Table:
    rows = [
        [
            names[pair.curator],
            names[pair.decider],
            percent(pair.accuracy, pair.accuracy_interval),
            points(pair.complementarity),
            points(pair.diversity_gain),
            number(pair.error_correlation),
            number(pair.rho_star),
            number(pair.rho_star_published),
        ]
        for pair in pairs
    ]
    header = ["Curator", "Decider", "Predicted", "Compl.", "Div. gain", "ρ", "ρ*", "ρ* published"]
    caption = (
        "The prediction, complementarity and diversity gain are for paper 1's team, against members that sample. "
        "Paper 2's rule, taking the more confident answer, gains when the error correlation ρ is below ρ*."
    )
    return Table(title, header, rows, 2, caption + _reasons(pairs))


def best_pairs_table(advice: Advice, names: dict[str, str]) -> Table:
    if not advice.evidence.table.is_written:
        title = f"The best pairs as the paper's team (k = {advice.k}, temperature {advice.temperature:g})"
        return pairs_table(title, advice.pairs[:MOST_PAIRS], names)
    rank = {model.model: place for place, model in enumerate(advice.models)}
    rows = [
        [
            names[one.curator],
            names[one.decider],
            percent(one.accuracy),
            points(one.diversity_gain),
            number(one.error_correlation),
        ]
        for one in advice.pairs
        if rank[one.curator] < rank[one.decider]
    ]
    header = ["Model", "With", "Either is right, %", "Diversity gain, at most", "Error correlation ρ"]
    caption = "The most that a decider could make of a pair's two answers, and how far that is above the better one's."
    return Table("The best pairs", header, rows[:MOST_PAIRS], 2, caption)


def _who(team: TeamResult | Candidate, names: dict[str, str]) -> str:
    return " → ".join(names.get(member, member) for member in team.members)


def paper_tables(teams: Sequence[TeamResult], names: dict[str, str]) -> list[Table]:
    tables = []
    if paper := [team for team in teams if team.kind == "paper"]:
        title = (
            f"The paper's team: k = {paper[0].k}, temperature {paper[0].temperature:g}, the decider sees "
            f"{paper[0].decider_sees}"
        )
        sample = next((t.predicted_questions for t in paper if t.observed_in_sample is not None), None)
        rows = [
            [
                _who(t, names),
                percent(t.predicted),
                percent(t.observed, t.observed_interval)
                if t.observed_in_sample is None
                else percent(t.observed_in_sample, t.observed_in_sample_interval),
                points(t.reasking_effect, t.reasking_effect_interval),
                points(t.sampling_noise),
                percent(t.picks_changed),
                *([percent(t.observed, t.observed_interval)] if sample else []),
            ]
            for t in paper
        ]
        caption = "Observed less predicted is the effect of asking the decider again, plus sampling noise."
        header = ["Team", "Predicted", "Observed", "Asking again", "Noise", "Picks changed"]
        if sample:
            header.append("Observed on all")
            caption += f" All but the last column are from the same random {sample:,} questions."
        tables.append(Table(title, header, rows, 1, caption))
        rows = [
            [
                _who(t, names),
                points(t.complementarity),
                points(t.diversity_gain),
                number(t.error_correlation),
                number(t.rho_star),
                number(t.rho_star_published),
            ]
            for t in paper
        ]
        caption = (
            "Complementarity and diversity gain are predicted for paper 1's team; ρ* is for paper 2's choice by "
            "confidence."
        )
        tables.append(
            Table(
                "What the papers say of each pair",
                ["Team", "Compl.", "Div. gain", "ρ", "ρ*", "ρ* published"],
                rows,
                1,
                caption + _reasons(paper),
            )
        )
    return tables


def team_tables(teams: Sequence[TeamResult], names: dict[str, str]) -> Iterator[Table]:
    for kind, title in (("file", "The team file"), ("default", "As a default Team, with nothing fitted")):
        rows = [
            [_who(t, names), percent(t.observed, t.observed_interval), points(t.gain, t.gain_interval), number(t.calls)]
            for t in teams
            if t.kind == kind
        ]
        if rows:
            caption = "The gain is over the best model; `advise` also allows for having picked the best row."
            yield Table(title, ["Team", "Accuracy, %", "Gain, points", "Calls"], rows, 1, caption)


def frontier_table(frontier: Sequence[Candidate], names: dict[str, str]) -> Table:
    rows = [
        [
            _who(one, names) + (", corrected" if one.corrects_letters and len(one.members) == 1 else ""),
            "" if len(one.members) == 1 else "none" if one.gate is None else percent(one.gate),
            number(one.cost, ".4g"),
            number(one.calls),
            percent(one.accuracy, one.accuracy_interval),
            points(one.gain, one.gain_interval),
        ]
        for one in frontier
    ]
    return Table(
        "Accuracy for its cost",
        ["Team", "Gate, %", "Cost", "Calls", "Accuracy, %", "Gain, points"],
        rows,
        1,
        "A team stops early once it is as sure as its gate. Its figures are from questions that it was not fitted to.",
    )


def abstention_rows(outcome: Abstention | None) -> list[list[str]]:
    if outcome is None:
        return []
    rows = [
        ["Answered, %", percent(outcome.answered)],
        ["Wrong, of those answered, %", percent(outcome.error, outcome.error_interval)],
    ]
    caught = [f"Abstained, of {outcome.out_of_scope:,} that no option covers, %", percent(outcome.caught)]
    return [*rows, caught] if outcome.out_of_scope else rows


def subjects_table(title: str, subjects: Sequence[SubjectResult]) -> Table:
    rows = [
        [
            one.subject,
            f"{one.questions:,}",
            percent(one.accuracy, one.accuracy_interval),
            points(one.gain, one.gain_interval),
        ]
        for one in subjects
    ]
    return Table(title, ["Subject", "Questions", "Team", "Gain"], rows)
