from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from curatedecide.cli.shared import Answers, Json, LimitFlags, MaxMembers, PaperK, PaperTemperature, Scores, finish
from curatedecide.report.layout import Table

if TYPE_CHECKING:
    from curatedecide import Advice, UnlabelledAdvice


def command(
    scores: Scores,
    limits: LimitFlags,
    answers: Answers = None,
    k: PaperK = 3,
    temperature: PaperTemperature = 0.5,
    max_members: MaxMembers = None,
    coverage: Annotated[
        float | None, typer.Option(help="Make the shortlist hold the answer this often, such as 0.95.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the recommendation as a team file.")] = None,
    as_json: Json = False,
) -> None:
    """Say whether a team beats the best model, which team, and at what cost."""
    from curatedecide import advise
    from curatedecide.policy.plan import TEAM_FILE

    if out:
        TEAM_FILE.check(out)
    advice = advise(
        scores,
        answers=answers or (),
        k=k,
        temperature=temperature,
        max_members=max_members,
        coverage=coverage,
        **vars(limits),
    )
    if out:
        advice.save(out)
    finish(advice, as_json, lambda: _describe(advice, out))


def _describe(advice: Advice | UnlabelledAdvice, out: Path | None) -> Iterator[str | Table]:
    from curatedecide.report import summaries

    parts = summaries.of_unlabelled(advice) if advice.verdict == "unlabelled" else summaries.of_advice(advice, out)
    yield from parts
    if out:
        yield f"\nWrote {out}."
