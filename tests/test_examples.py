"""The examples, and every Python block in the docs, run as they are written."""

import ast
import asyncio
import re
import runpy
import shlex

import pytest
import typer

from curatedecide.cli.app import app
from tests.conftest import ROOT
from tools import reference

GENERATED = reference.pages()
PAGES = [ROOT / "README.md", *sorted(set((ROOT / "docs").glob("*.md")) - GENERATED.keys())]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("support_routing", r"This is delivery.\n.*This is password."),
        ("tool_selection", r"^Offered: (convert_currency, \w+|\w+, convert_currency)\n$"),
        ("proposers", r"(hf:.*\n){2,3}The team: blue\n$"),
        ("human_approval", "Approved: refund the order"),
    ],
)
def test_examples(name, expected, capsys, monkeypatch):
    answers = iter(["close the account", "refund the order"])
    monkeypatch.setattr("builtins.input", lambda _: next(answers))
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert re.search(expected, capsys.readouterr().out)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_blocks(page, server, tmp_path, monkeypatch):
    """A page's blocks run in order. The stand-in plays localhost:8000."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    names = {"__name__": "docs"}
    for block in blocks(page, "python"):
        exec(block.replace("http://localhost:8000", server.url), names)
    asyncio.set_event_loop(None)


@every_page
def test_commands_parse_and_links_lead_somewhere(page):
    commands = typer.main.get_command(app).commands
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if line.startswith("curatedecide "):
            _, name, *arguments = shlex.split(line, comments=True)
            commands[name].make_context(name, arguments)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], (file, anchor)


def test_the_reference_is_current():
    assert [path.name for path, text in GENERATED.items() if path.read_text() != text] == [], "run make docs"


def test_every_public_name_and_flag_says_what_it_is():
    found = {name: value for module in reference.MODULES for name, value in reference.public_objects(module).items()}
    assert [name for name, value in found.items() if not ast.get_docstring(reference.definition(value))] == []
    assert re.findall(r"`--.*\|  \|$", GENERATED[ROOT / "docs" / "commands.md"], re.MULTILINE) == []


def test_every_flag_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    flags = {
        flag
        for command in typer.main.get_command(app).commands.values()
        for option in command.params
        for flag in option.opts
    }
    assert [flag for flag in sorted(flags) if flag.startswith("--") and flag not in text] == []
