from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from curatedecide.cli.eval_flags import ColumnFlags, StoreFlags
from curatedecide.cli.shared import Backend, Json, LimitFlags, finish, named_values, working
from curatedecide.report.layout import Table

if TYPE_CHECKING:
    from curatedecide import Advice


def command(
    *,
    data: Annotated[list[str], typer.Argument(metavar="DATA...", help="Labelled messages, and logs with corrections.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The team file to write.")] = Path("team.toml"),
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="Repeat it for each model; by default, three small embedders."),
    ] = None,
    backend: Backend = None,
    limits: LimitFlags,
    columns: ColumnFlags,
    storing: StoreFlags,
    as_json: Json = False,
) -> None:
    """Learn a router from labelled messages, and say how well it will do."""
    from curatedecide import fit
    from curatedecide.cli.progress import showing_progress
    from curatedecide.policy.plan import check_team_file

    check_team_file(out, has_vectors=True)
    with working(), showing_progress() as progress:
        advice = fit(
            data,
            models=model or (),
            backend=named_values("--backend", backend),
            store=storing.setting,
            progress=progress,
            **vars(limits) | vars(columns),
        )
    advice.save(out)
    finish(advice, as_json, lambda: _describe(advice, out), out=str(out))


def _describe(advice: Advice, out: Path) -> Iterator[str | Table]:
    from curatedecide.report import text

    chosen, plan = advice.recommended, advice.recommended.plan
    examples = sum(len(option.examples) for option in plan.options)
    yield f"Learnt {len(plan.options):,} options from {examples:,} examples, such as {plan.options[0].name!r}."
    yield from (f"Note: {note}" for note in advice.notes if "paper 1" not in note)
    rows = [[one.model, text.percent(one.accuracy, one.accuracy_interval)] for one in advice.models]
    if len(chosen.members) > 1:
        rows.insert(0, ["The team", text.percent(chosen.accuracy, chosen.accuracy_interval)])
    yield Table(f"Right, on {advice.questions:,} messages that were left out in turn", ["", "% [95%]"], rows)
    yield ""
    names = text.short_names([*(one.model for one in advice.models), *advice.evidence.table.deciders_only])
    for reason in (one for one in advice.reasons if one not in advice.evidence.pair_reasons):
        for model in sorted(names, key=len, reverse=True):
            reason = reason.replace(model, names[model])
        yield f"- {reason}"
    yield f"\nWrote {out}. Next: curatedecide decide 'a message' --team {out}"
