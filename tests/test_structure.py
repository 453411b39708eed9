import ast
import importlib
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

import curatedecide
from curatedecide import load_scorer
from curatedecide.errors import MissingExtraError
from tests.conftest import ROOT

LAYERS = [
    "secrets",
    "errors",
    "lazy",
    "discovery",
    "files",
    "stats",
    "theory",
    "concurrency",
    "members",
    "backend",
    "policy",
    "team",
    "frameworks",
    "data",
    "scores",
    "analysis",
    "runs",
    "advisor",
    "fitting",
    "report",
    "serve",
    "cli",
]
PUBLIC = ["curatedecide", "curatedecide.backend", "curatedecide.frameworks"]
OUTSIDE = ("curatedecide_", "torch", "transformers", "vllm", "litellm", "lang", "pydantic_ai", "evals")


def imports(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield from ((path, node.module, alias.name) for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((path, alias.name, "") for alias in node.names)


def test_the_librarys_imports_point_one_way():
    for path, module, _ in imports(ROOT / "curatedecide"):
        assert not module.startswith(OUTSIDE), path
        own = path.relative_to(ROOT / "curatedecide").parts[0].removesuffix(".py")
        assert own in LAYERS or own.startswith("__"), path
        if own in LAYERS and module.startswith("curatedecide"):
            used = module.split(".")[1] if "." in module else "cli"
            assert LAYERS.index(used) <= LAYERS.index(own), (path, module)


def test_no_modules_import_each_other_in_a_circle():
    needs = {}
    for path, module, name in imports(ROOT / "curatedecide"):
        if path.name != "__init__.py" and module.startswith("curatedecide."):
            own = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            needs.setdefault(own, set()).update([module, f"{module}.{name}"])
    assert len(list(TopologicalSorter(needs).static_order())) > 100


def test_adapters_import_only_public_names():
    for path, module, name in imports(ROOT / "adapters"):
        if module in PUBLIC:
            assert name in importlib.import_module(module).__all__, (path, name)
        elif module.startswith("curatedecide"):
            assert module in ("curatedecide.errors", "curatedecide.lazy") or module.split(".")[0] == path.parent.name, (
                path,
                module,
            )


def test_the_public_surface():
    assert " ".join(curatedecide.__all__) == (
        "Advice Ask BackendSettings CurateDecideError Decision Embedder Embeddings Evaluation Example FakeScorer "
        "Mallows Message Option PlackettLuce PromptSettings Proposal Replay Request ScoreTable Scorer Scores "
        "Selection Sheet Stage Team UnlabelledAdvice Usage advise aevaluate compose evaluate expected_utility "
        "fit label load_scorer parse_options read_scores replay run_sync"
    )
    for module in map(importlib.import_module, [*PUBLIC, "curatedecide.theory"]):
        assert all(getattr(module, name) is not None for name in module.__all__)


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import curatedecide.cli.app", ["numpy", "pydantic", "pyarrow", "aiohttp"]),
        (
            "from curatedecide import Team; Team(curator='hf:a', decider='litellm:b/c')",
            ["torch", "litellm", "scipy", "pyarrow"],
        ),
    ],
)
def test_heavy_imports_are_lazy(code, absent):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    ).split()
    assert not set(absent) & set(loaded)


@pytest.mark.parametrize(
    ("spec", "extra"),
    [("hf:a", "local"), ("embed:a", "router"), ("rerank:a", "local"), ("vllm:a", "vllm"), ("litellm:a/b", "litellm")],
)
def test_a_missing_extra_gives_the_pip_line(spec, extra, monkeypatch):
    monkeypatch.setattr("curatedecide.errors.find_spec", lambda _: None)
    with pytest.raises(MissingExtraError, match=rf'pip install "curatedecide\[{extra}\]"'):
        load_scorer(spec)
