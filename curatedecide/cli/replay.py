from pathlib import Path
from typing import Annotated

import typer

from curatedecide.cli.shared import Answers, Costs, Json, Scores, finish
from curatedecide.report.layout import Table


def command(
    team: Annotated[Path, typer.Argument(help="A team file.")],
    scores: Scores,
    answers: Answers = None,
    costs: Costs = None,
    as_json: Json = False,
) -> None:
    """Score a team file on score tables, with no model called."""
    from curatedecide import replay
    from curatedecide.report.text import abstention_rows, number, percent, points

    result = replay(team, scores, costs=costs, answers=answers or ())
    rows = [
        ["Accuracy, %", percent(result.accuracy, result.accuracy_interval)],
        [f"Gain over {result.best_single}, points", points(result.gain, result.gain_interval)],
        ["Mean confidence, %", percent(result.confidence)],
        ["Shortlists that held the answer, %", percent(result.recall)],
        *abstention_rows(result.abstention),
        ["Mean cost", number(result.cost, ".4g")],
        *(
            [f"Questions put to {member}, %", percent(share)]
            for member, share in zip(result.members, result.calls, strict=True)
        ),
    ]
    table = Table(f"{team} on {result.questions:,} questions", ["", "Value [95%]"], rows)
    finish(result, as_json, lambda: [table, *(f"Note: {note}" for note in result.notes)])
