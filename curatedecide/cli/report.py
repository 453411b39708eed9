from pathlib import Path
from typing import Annotated

import typer

from curatedecide.cli.shared import Answers, Json, LimitFlags, MaxMembers, Scores, finish
from curatedecide.errors import ConfigError


def command(
    scores: Scores,
    limits: LimitFlags,
    answers: Answers = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write each question's outcome.")] = None,
    k: Annotated[int | None, typer.Option("--k", help="In the paper's team; by default the run's, or 3.")] = None,
    temperature: Annotated[
        float | None, typer.Option(help="In the paper's team; by default the run's, or 0.5.")
    ] = None,
    max_members: MaxMembers = None,
    as_json: Json = False,
) -> None:
    """Write the advice and its evidence as one HTML page."""
    from curatedecide import read_scores
    from curatedecide.advisor.advice import advise_labelled
    from curatedecide.advisor.limits import Limits
    from curatedecide.advisor.next_steps import Commands
    from curatedecide.analysis.rounds import with_answers
    from curatedecide.report.page import OUTCOMES, REPORT, write_outcomes, write_report

    REPORT.check(out)
    if csv:
        OUTCOMES.check(csv)
        if csv.resolve() == out.resolve():
            raise ConfigError("--out and --csv must be different files")
    table = read_scores(scores)
    k = table.run_settings.get("k", 3) if k is None else k
    temperature = table.run_settings.get("temperature", 0.5) if temperature is None else temperature
    within, sheets = Limits(max_members=max_members, **vars(limits)), answers or ()
    advice = advise_labelled(with_answers(table, sheets), within, Commands(scores, sheets, within), k, temperature)
    write_report(advice, out)
    if csv:
        write_outcomes(advice, csv)
    finish(advice, as_json, lambda: [advice.reasons[0], f"Wrote {out}."], out=str(out))
