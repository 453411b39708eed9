import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from curatedecide.cli.shared import Backend, Bind, Json, named_values
from curatedecide.errors import require_extra


def command(
    team: Annotated[Path, typer.Argument(help="A team file.")],
    host: Annotated[str, Option(help="Any but loopback needs a key in CURATEDECIDE_SERVE_KEY.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535, help="0 takes any that is free.")] = 8000,
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="A further name that callers may use.")] = None,
    log: Annotated[Path | None, Option(metavar="FILE", help="The decision log, which feedback needs.")] = None,
    max_queue: Annotated[int, Option(min=1, help="Refuse a request past this many decisions in flight.")] = 512,
    bind: Bind = None,
    backend: Backend = None,
    as_json: Json = False,
) -> None:
    """Serve a team over /v1/systemone, /v1/decisions and MCP."""
    require_extra("serve", "fastapi", "uvicorn", "mcp", "prometheus_client")
    import json

    from curatedecide import Team
    from curatedecide.serve.desk import Desk
    from curatedecide.serve.listening import KEY_VARIABLE, serve

    def announce(url: str) -> None:
        print(json.dumps({"url": url}) if as_json else f"Serving {team} at {url}; its API is at {url}/docs", flush=True)

    loaded = Team.load(team, named_values("--bind", bind), backend=named_values("--backend", backend), log=log)
    with suppress(KeyboardInterrupt):
        serve(
            Desk(loaded, team.stem, max_queue),
            host,
            port,
            os.environ.get(KEY_VARIABLE, "").strip(),
            allow_host or [],
            announce,
        )
