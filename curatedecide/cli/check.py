from typing import Annotated

import typer

from curatedecide.cli.shared import Backend, Json, finish, named_values, working
from curatedecide.report.layout import Table


def command(
    spec: Annotated[str, typer.Argument(help="Such as vllm:NAME@URL.")],
    backend: Backend = None,
    as_json: Json = False,
) -> None:
    """Probe a model, and say whether it can curate and decide."""
    from curatedecide import load_scorer, run_sync
    from curatedecide.members.check import check_scorer

    with working():
        report = run_sync(check_scorer(load_scorer(spec, {"retries": 1} | named_values("--backend", backend))))
    roles = "can curate and decide" if report.can_curate else "cannot be used as it is"
    rows = [[finding.check, finding.status, finding.detail] for finding in report.findings]
    finish(report, as_json, lambda: [Table(f"{report.model} {roles}", ["Check", "Result", "Detail"], rows, 3)])
    if any(finding.status == "failed" for finding in report.findings):
        raise typer.Exit(1)
