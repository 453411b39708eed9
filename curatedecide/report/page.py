"""The report: one HTML page that needs no other file, and the same questions as CSV."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from curatedecide.advisor.results import Advice
from curatedecide.files import OutputKind, replacing, write_csv
from curatedecide.report import plots, text
from curatedecide.report.pair_figures import PairFigures, pair_figures
from curatedecide.theory.estimates import Record

MOST_SUBJECTS, MOST_QUESTIONS = 100, 20
LONGEST_QUESTION = 1_500
HEADLINES = {
    "team": "A team beats your best model",
    "unproven": "A team may help, but it is unproven",
    "alone": "Use one model alone",
}


class Outcome(NamedTuple):
    """`team` and `best_model` are how right each was while this question was held out."""

    question_id: str
    subject: str
    question: str
    answer: str
    team: float
    best_model: float


REPORT = OutputKind(
    "a report", lambda text: text.lstrip().startswith("<!doctype html>") and " · curatedecide</title>" in text
)
OUTCOMES = OutputKind("a report's CSV", lambda text: text.partition("\n")[0] == ",".join(Outcome._fields))


def outcomes(advice: Advice) -> Iterator[Outcome]:
    table, team, baseline = advice.evidence.table, advice.evidence.team, advice.evidence.best
    columns = (
        table.question_ids,
        table.subjects,
        table.answers.tolist(),
        team.tolist(),
        baseline.tolist(),
    )
    for key, subject, answer, ours, theirs in zip(*columns, strict=True):
        words = table.wording.get(key)
        yield Outcome(
            key,
            subject,
            words.question if words else "",
            words.options[answer] if words else f"option {answer}",
            ours,
            theirs,
        )


def write_report(advice: Advice, path: str | Path) -> None:
    environment = Environment(
        loader=PackageLoader("curatedecide.report", "."), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("page.html").render(_contents(advice))
    with replacing(Path(path), REPORT) as draft:
        draft.write_text(page, "utf-8", "replace")


def write_outcomes(advice: Advice, path: str | Path) -> None:
    write_csv(Path(path), OUTCOMES, [Outcome._fields, *outcomes(advice)])


def _contents(advice: Advice) -> dict[str, Any]:
    table, names = advice.evidence.table, text.short_names([model.model for model in advice.models])
    paper, default, best, notes = (
        pair_figures(advice) if len(advice.models) > 1 and not table.is_written else PairFigures([], [], [], [])
    )
    # With many options, default teams have figures only where their shortlists were scored.
    mapped, kind = (
        (default, "a default Team") if any(team.gain is not None for team in default) else (paper, "the paper's team")
    )
    scoring = [model.model for model in advice.models if model.model not in table.pickers][: len(plots.PALETTE)]
    fair = table.take(table.evenly_drawn)
    records = {
        names[model]: Record.from_scores(fair.logprobs[fair.models.index(model)], fair.answers) for model in scoring
    }
    if table.is_written:
        records = {"Recommended": Record(advice.evidence.recommended.correct, advice.evidence.recommended.confidence)}
    figures = {"frontier": plots.frontier(advice, names), "calibration": plots.calibration(records)}
    figures["abstaining"] = plots.error_against_answered(advice)
    if paper:
        figures |= {
            "heat_map": plots.heat_map(mapped, names),
            "predicted": plots.predicted_against_observed(paper),
            "thresholds": plots.thresholds(advice.pairs),
        }

    changed = [outcome for outcome in outcomes(advice) if abs(outcome.team - outcome.best_model) > 0.5]
    by_size = sorted(advice.subjects, key=lambda subject: -subject.questions)[:MOST_SUBJECTS]
    return {
        "advice": advice,
        "headline": "No model is better than guessing" if advice.at_chance else HEADLINES[advice.verdict],
        "notes": advice.notes,
        "pair_notes": notes,
        "text": text,
        "mapped_kind": kind,
        "plots": {name: plots.as_data_url(figure) for name, figure in figures.items()},
        "models": text.models_table(advice.models),
        "sampling": None if table.is_written else text.sampling_table(advice.models),
        "frontier": text.frontier_table(advice.frontier, names),
        "pairs": text.best_pairs_table(advice, names),
        "observed": text.paper_tables(best, names)[:1],
        "categories": text.subjects_table("By category", advice.categories),
        "subjects": text.subjects_table("By subject", sorted(by_size, key=lambda subject: -subject.gain)),
        "won": [outcome for outcome in changed if outcome.team > outcome.best_model],
        "lost": [outcome for outcome in changed if outcome.team < outcome.best_model],
        "most_questions": MOST_QUESTIONS,
        "longest_question": LONGEST_QUESTION,
    }
