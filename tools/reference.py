"""Writes docs/api.md and docs/commands.md from the code. `make docs` runs it, and a test checks the result."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

import typer

from curatedecide import errors
from curatedecide.cli.app import app

DOCS = Path(__file__).parent.parent / "docs"
NOTICE = "Generated from the code by `make docs`."
MODULES = (
    "curatedecide",
    "curatedecide.errors",
    "curatedecide_langgraph",
    "curatedecide_langchain",
    "curatedecide_pydantic_ai",
    "curatedecide_litellm",
    "curatedecide_transformers",
    "curatedecide_vllm",
    "curatedecide.theory",
    "curatedecide.backend",
    "curatedecide.frameworks",
)


def public_objects(name: str) -> dict[str, Any]:
    """Classes and functions; constants and type aliases have no text of their own."""
    module = import_module(name)
    names = [one for one in vars(errors) if one.endswith("Error")] if module is errors else module.__all__
    found = {one: getattr(module, one) for one in names}
    return {
        one: value
        for one, value in found.items()
        if (inspect.isfunction(value) or inspect.isclass(value)) and value.__module__.startswith("curatedecide")
    }


def definition(value: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def _signature(node: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    returns = ast.unparse(node.returns or ast.Constant(None))
    if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
        return f"{node.name}: {returns}"
    node.args.args = [argument for argument in node.args.args if argument.arg not in ("self", "cls")]
    start = "async " if isinstance(node, ast.AsyncFunctionDef) else ""
    return f"{start}{node.name}({ast.unparse(node.args)})" + ("" if returns == "None" else f" -> {returns}")


def _item(code: str, text: str | None) -> str:
    return f"- `{code}`" + (f": {' '.join(text.split())}" if text else "")


def _members(node: ast.ClassDef) -> Iterator[str]:
    for part, after in pairwise([*node.body, None]):
        if isinstance(part, ast.FunctionDef | ast.AsyncFunctionDef):
            if part.name == "__init__" or not (part.name.startswith("_") or _is_validator(part)):
                yield _item(_signature(part).replace("__init__", node.name), ast.get_docstring(part))
        elif isinstance(part, ast.AnnAssign | ast.Assign):
            code = ast.unparse(part).partition(" = Field(")[0]
            text = after.value.value if isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant) else ""
            if not code.startswith(("_", "model_config")) and (text or isinstance(part, ast.AnnAssign)):
                yield _item(code, str(text))


def _is_validator(node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    return any("validator" in ast.unparse(decorator) for decorator in node.decorator_list)


def api() -> Iterator[str]:
    yield from ("# API reference", NOTICE)
    for module in MODULES:
        yield f"## {module}"
        for name, value in public_objects(module).items():
            node = definition(value)
            bases = [
                base.__name__ for base in getattr(value, "__bases__", ()) if base.__module__.startswith("curatedecide")
            ]
            yield f"### {name}"
            if not inspect.isclass(value):
                yield f"`{_signature(node)}`"
            elif public := [base for base in bases if not base.startswith("_")]:
                yield f"Extends {', '.join(f'`{base}`' for base in public)}."
            yield ast.get_docstring(node) or ""
            yield "\n".join(_members(node)) if inspect.isclass(value) else ""


def commands() -> Iterator[str]:
    yield from ("# Commands", NOTICE)
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        arguments = [one.metavar or one.name.upper() for one in command.params if one.param_type_name == "argument"]
        yield from (f"## {name}", f"`{' '.join(['curatedecide', name, *arguments])}`", command.help)
        rows = ["| Flag | Default | Meaning |", "|---|---|---|"]
        for flag in command.params:
            if flag.param_type_name == "option":
                default = "" if flag.default is None or flag.default is False else f"`{flag.default}`"
                rows.append(
                    f"| `{flag.opts[0]}{f' {flag.metavar}' if flag.metavar else ''}` | {default} | {flag.help or ''} |"
                )
        yield "\n".join(rows)


def pages() -> dict[Path, str]:
    written = {"api.md": api(), "commands.md": commands()}
    return {DOCS / name: "\n\n".join(filter(None, parts)) + "\n" for name, parts in written.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
