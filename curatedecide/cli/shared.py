"""The flags and the output that several commands have in common."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from curatedecide.errors import ConfigError
from curatedecide.report.layout import Table

if TYPE_CHECKING:
    from pydantic import BaseModel

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document; progress goes to stderr.")]
Scores = Annotated[
    list[Path],
    typer.Argument(
        metavar="SCORES...", help="Run folders, score or response tables, or logs of lm-eval or inspect_ai."
    ),
]
Answers = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="A sheet from label, filled in. Repeat it for every round.")
]
Costs = Annotated[
    Path | None,
    typer.Option(metavar="CSV", help="Each model's cost for a call, or input_price and output_price."),
]
Budget = Annotated[float | None, typer.Option(metavar="COST", help="The most that a question may cost on average.")]
TokenBudget = Annotated[
    float | None, typer.Option(metavar="N", help="The most tokens that language models may take for a mean question.")
]
MaxError = Annotated[
    float | None,
    typer.Option(metavar="E", help="Abstain so that at most this share of answers is wrong, such as 0.05."),
]
MaxMembers = Annotated[int | None, typer.Option(help="The most members in a team: 2, or 5 if no model gives scores.")]
PaperK = Annotated[int, typer.Option("--k", help="The shortlist's size in the paper's team.")]
PaperTemperature = Annotated[float, typer.Option("--temperature", help="The temperature of the paper's team.")]
Bind = Annotated[list[str] | None, typer.Option(metavar="NAME=SPEC", help="What a name in the team file stands for.")]
Backend = Annotated[
    list[str] | None, typer.Option(metavar="SETTING=VALUE", help="A backend setting, such as concurrency=8.")
]


@dataclass
class LimitFlags:
    """What a recommended team must keep within."""

    costs: Costs = None
    budget: Budget = None
    token_budget: TokenBudget = None
    max_error: MaxError = None


def named_values(flag: str, given: Iterable[str] | None) -> dict[str, Any]:
    # A member's name may be a URL with a query, so a spec's scheme marks where its value starts.
    pairs = [
        re.fullmatch(r"([^=]+://.+?)=([\w-]+:.+)", entry) or re.fullmatch(r"([^=]+)=(.+)", entry)
        for entry in given or ()
    ]
    if not all(pairs):
        raise ConfigError(f"write each {flag} as NAME=VALUE")
    values: dict[str, Any] = {}
    for pair in filter(None, pairs):
        if values.setdefault(pair[1], pair[2]) != pair[2]:
            raise ConfigError(f"{flag} gives {pair[1]!r} two different values")
    return values


@contextmanager
def working() -> Iterator[None]:
    """Keep what a backend prints off stdout."""
    with redirect_stdout(sys.stderr):
        yield


def finish(result: BaseModel, as_json: bool, parts: Callable[[], Iterable[str | Table]], **extra: object) -> None:
    if as_json:
        print(json.dumps(json.loads(result.model_dump_json()) | extra, indent=1))
    else:
        from curatedecide.report.terminal import show

        show(parts())
