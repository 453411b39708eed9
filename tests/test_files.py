"""Modes of output files, large team files, and saves that are killed."""

import os
import subprocess
import sys

import pytest

from curatedecide import Example, FakeScorer, Option, Team, evaluate, fit
from curatedecide.errors import LimitError
from curatedecide.files import replacing
from tests.fitting.messages import Words, messages, write
from tests.helpers import cli_json, write_questions

STAGES = [{"member": "hf:a"}]


@pytest.fixture(autouse=True)
def default_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def get_modes(directory):
    return {path.name: path.stat().st_mode & 0o777 for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("previous_mode", "expected"), [(None, 0o600), (0o644, 0o600), (0o640, 0o640)])
def test_fitted_team_is_private(tmp_path, previous_mode, expected):
    advice, directory = fit(write(tmp_path / "train.csv", messages(60)), models=[Words()]), tmp_path / "out"
    if previous_mode:
        advice.save(directory / "router.toml")
        for path in directory.iterdir():
            path.chmod(previous_mode)
    advice.save(directory / "router.toml")
    assert get_modes(directory) == {"router.toml": expected, "router.toml.npz": expected}


def test_team_file_with_no_examples_follows_the_umask(tmp_path):
    Team(stages=STAGES, options=["a", "b"]).save(tmp_path / "team.toml")
    assert get_modes(tmp_path) == {"team.toml": 0o644}


def test_other_files_with_users_text_are_private(tmp_path):
    questions, directory = write_questions(tmp_path / "questions.csv"), tmp_path / "out"
    evaluate([FakeScorer(name=name) for name in "ab"], questions, out=directory / "run", store=directory / "store")
    cli_json("report", "run", "--csv", "outcomes.csv", cwd=directory)
    modes = get_modes(directory)
    assert {"questions.parquet", "scores.sqlite", "report.html", "outcomes.csv"} <= modes.keys()
    assert set(modes.values()) == {0o600}


LARGE_TEXTS = tuple(f"{number} {'x' * 1_000}" for number in range(5_000))


@pytest.mark.parametrize(
    "settings",
    [
        {"options": [Option("a", examples=LARGE_TEXTS), "b"]},
        {"options": ["a", "b"], "out_of_scope": LARGE_TEXTS},
        {"prompt": {"examples": [Example(text, ("a", "b"), 0) for text in LARGE_TEXTS]}},
    ],
    ids=["examples", "out of scope", "worked examples"],
)
def test_large_team_file_can_be_saved_over(tmp_path, settings):
    Team(stages=STAGES, **settings).save(path := tmp_path / "team.toml")
    assert path.stat().st_size > 4 << 20
    Team(stages=STAGES, options=["new"]).save(path)
    assert Team.load(path).options == (Option("new"),)


def test_team_that_could_not_be_loaded_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr("curatedecide.policy.plan.MAX_FILE_BYTES", 1_000)
    with pytest.raises(LimitError, match="limit is 1,000"):
        Team(stages=STAGES, out_of_scope=LARGE_TEXTS[:2]).save(tmp_path / "team.toml")
    assert get_modes(tmp_path) == {}


KILLED_SAVE = """
import os, pathlib, signal
from curatedecide.files import replacing
with replacing(pathlib.Path("team.toml"), None), replacing(pathlib.Path("team.toml.npz"), None):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_next_save_removes_a_killed_saves_drafts(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_SAVE], cwd=tmp_path, check=False)
    assert list(get_modes(tmp_path).values()) == [0o600, 0o600]
    (tmp_path / ".team.toml.my.draft").touch()
    Team(stages=STAGES).save(tmp_path / "team.toml")
    assert get_modes(tmp_path).keys() == {"team.toml", ".team.toml.my.draft"}


def test_save_leaves_a_live_writers_draft(tmp_path):
    with replacing(path := tmp_path / "team.toml", None) as draft:
        draft.write_text("last")
        Team(stages=STAGES).save(path)
    assert (path.read_text(), get_modes(tmp_path).keys()) == ("last", {"team.toml"})
