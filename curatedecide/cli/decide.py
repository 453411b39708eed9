import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from curatedecide.cli.shared import Backend, Bind, Json, finish, named_values, working
from curatedecide.errors import ConfigError
from curatedecide.report.layout import Table

if TYPE_CHECKING:
    from curatedecide import Decision

MOST_ROWS = 20


def command(
    question: str,
    options: Annotated[list[str] | None, typer.Argument(metavar="OPTION...", show_default=False)] = None,
    team: Annotated[Path | None, typer.Option(metavar="FILE", help="A team file.")] = None,
    curator: Annotated[str | None, typer.Option(metavar="SPEC", help="The model that shortlists.")] = None,
    decider: Annotated[str | None, typer.Option(metavar="SPEC", help="The model that picks.")] = None,
    k: Annotated[int | None, typer.Option("--k", help="The shortlist's size; 5 by default.")] = None,
    combine: Annotated[str | None, typer.Option(help="pool (the default), decider or confidence.")] = None,
    decider_sees: Annotated[str | None, typer.Option(help="shortlist (the default) or all.")] = None,
    temperature: Annotated[float | None, typer.Option(help="Above 0, the team samples.")] = None,
    seed: Annotated[int | None, typer.Option(help="Fixes a sampling team's draws.")] = None,
    timeout: Annotated[float | None, typer.Option(help="The deadline in seconds; 60 by default.")] = None,
    bind: Bind = None,
    backend: Backend = None,
    as_json: Json = False,
) -> None:
    """Ask a team one question. With no options, a fitted team uses its own, and proposers write theirs."""
    from curatedecide import Team

    if not (team and not curator and not decider) and not (curator and decider and not team):
        raise ConfigError("give either --team FILE, or both --curator and --decider")
    given = {
        "k": k,
        "combine": combine,
        "decider_sees": decider_sees,
        "temperature": temperature,
        "seed": seed,
        "timeout": timeout,
    }
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    settings |= {"backend": named_values("--backend", backend), "bind": named_values("--bind", bind)}
    with working():
        members = Team.load(team, **settings) if team else Team(curator=curator, decider=decider, **settings)
        decision = members.decide(question, options or None)
    names = options or [option.name for option in members.options] or decision.shortlist
    finish(decision, as_json, lambda: _describe(decision, names))


def _describe(decision: Decision, options: list[str]) -> Iterator[str | Table]:
    yield f"Abstained. The best guess: {decision.choice}" if decision.abstained else decision.choice
    columns = []
    for reply in decision.replies:
        bounds = reply.bounds or [False] * len(reply.shown)
        scored = zip(reply.shown, reply.logprobs or (), bounds, strict=False)
        cells = {index: f"{'≤' if bound else ''}{math.exp(value):.3f}" for index, value, bound in scored}
        columns.append(cells if reply.pick is None else {reply.pick: "its pick"})
    rows = [
        [
            options[index],
            *(column.get(index, "") for column in columns),
            "cut"
            if index not in decision.shortlist_indices
            else f"{decision.probabilities[index]:.3f}"
            if decision.probabilities
            else "",
        ]
        for index in decision.ranking()[:MOST_ROWS]
    ]
    usage = decision.usage
    sureness = {"Confidence": decision.confidence, "In scope": decision.in_scope}
    caption = "".join(f"{name} {value:.2f}. " for name, value in sureness.items() if value is not None)
    caption += f"{usage.calls} calls, {usage.total_tokens:,} tokens, {decision.latency:.2f} s" + (
        f", cost {usage.cost:.3g}" if usage.cost else ""
    )
    yield Table("Probabilities", ["Option", *(reply.member for reply in decision.replies), "Team"], rows, 1, caption)
    yield from (f"Degraded: {reply.error}" for reply in decision.replies if reply.error)
