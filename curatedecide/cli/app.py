"""The `curatedecide` command. Each command imports the library only when it runs, so that --help is instant."""

import os
import sys
from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from curatedecide.cli import advise, check, decide, evaluate, fit, label, replay, report, serve
from curatedecide.cli.flag_groups import with_flag_groups
from curatedecide.errors import CurateDecideError


class StrictCommand(TyperCommand):
    """Refuses a repeated flag that takes one value, of which typer would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(given).items():
            takes_one_value = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            # Scripts override --out by repeating it, which drops no input and changes no result.
            if count > 1 and takes_one_value and option.opts[0] != "--out":
                ctx.fail(f"{option.opts[0]} takes one value, and was given {count} times")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Run teams of language models, and learn whether one beats your best model.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Its tracebacks can show local variables, and so keys.
    pretty_exceptions_enable=False,
)
for name, module in {
    "fit": fit,
    "decide": decide,
    "check": check,
    "eval": evaluate,
    "label": label,
    "advise": advise,
    "replay": replay,
    "report": report,
    "serve": serve,
}.items():
    app.command(name, cls=StrictCommand)(with_flag_groups(module.command))


def main() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    try:
        app()
    except CurateDecideError as error:
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2 if isinstance(error, ValueError) else 1)
