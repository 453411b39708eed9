from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from curatedecide.cli.shared import Answers, Budget, Costs, Json, MaxMembers, Scores, TokenBudget, finish

if TYPE_CHECKING:
    from curatedecide import Sheet


def command(
    *,
    scores: Scores,
    count: Annotated[int, typer.Option(metavar="N", help="How many questions to label in this round.")] = 250,
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The sheet to write.")],
    answers: Answers = None,
    costs: Costs = None,
    budget: Budget = None,
    token_budget: TokenBudget = None,
    max_members: MaxMembers = None,
    as_json: Json = False,
) -> None:
    """Choose the questions whose labels tell the most, and write a sheet to fill in."""
    from curatedecide import label

    sheet = label(
        scores,
        count=count,
        out=out,
        answers=answers or (),
        costs=costs,
        budget=budget,
        token_budget=token_budget,
        max_members=max_members,
    )
    finish(sheet, as_json, lambda: _describe(sheet))


def _describe(sheet: Sheet) -> Iterator[str]:
    yield f"Wrote {sheet.out}: {sheet.questions:,} questions, for round {sheet.round}."
    if sheet.team:
        yield (
            f"They try {' → '.join(sheet.team)} against {sheet.compared[0]}, and the two differ on {sheet.disputed:,} "
            "of them."
        )
    elif len(sheet.compared) > 1:
        yield f"The likeliest best models ({', '.join(sheet.compared)}) disagree on {sheet.disputed:,} of them."
    yield from (f"Note: {note}" for note in sheet.notes)
    wanted = "the right answer" if sheet.is_written else "the right option's letter or text, or `none`"
    yield (
        f"\nFill in the answer column with {wanted}. Leave a row blank to skip it, "
        f"and keep every column.\nNext: {sheet.next_step}"
    )
