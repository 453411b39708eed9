"""Users' files and keys, under the commands that could damage or leak them."""

import json
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from curatedecide import FakeScorer, Stage, Team, advise, evaluate, load_scorer, read_scores
from curatedecide.errors import ConfigError, InputError, MemberError, RunError
from tests.helpers import FRUIT, cli, cli_json, write_questions

KEY = "sk-very-secret-0123456789"


@pytest.fixture
def folder(tmp_path):
    evaluate(
        [FakeScorer(name=name) for name in "ab"], write_questions(tmp_path / "questions.csv"), out=tmp_path / "run"
    )
    (tmp_path / "index.html").write_text("<!doctype html><title>Mine</title>")
    (tmp_path / "pyproject.toml").write_text("[project]\nname = 'mine'\n")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "report run --csv questions.csv",
        "report run --out index.html",
        "report run --out same --csv same",
        "advise run --out run/scores.parquet",
        "advise run --out pyproject.toml",
        "advise run --out run",
    ],
)
def test_no_command_replaces_another_kind_of_file(folder, command):
    before = contents(folder)
    done = cli(*command.split(), cwd=folder)
    assert (done.returncode, "exists and is not" in done.stderr or "different files" in done.stderr) == (2, True)
    assert contents(folder) == before


def test_a_command_replaces_its_own_output_and_keeps_its_link_and_mode(folder):
    (private := folder / "private.toml").touch(0o600)
    (folder / "team.toml").symlink_to(private)
    for _ in range(2):
        cli_json("advise", "run", "--out", "team.toml", cwd=folder)
        cli_json("report", "run", "--csv", "outcomes.csv", cwd=folder)
    assert (private.read_text().startswith("format_version"), private.stat().st_mode & 0o777) == (True, 0o600)


def test_nor_does_a_log_a_team_or_a_store(folder):
    with closing(sqlite3.connect(folder / "scores.sqlite")) as database:
        database.execute("CREATE TABLE scores (pupil, mark)")
    before = contents(folder)
    with pytest.raises(InputError, match="not a decision log"):
        Team(curator=FakeScorer(), decider=FakeScorer(), log=folder / "questions.csv")
    with pytest.raises(InputError, match="not a team file"):
        Team(curator=FakeScorer(), decider=FakeScorer()).save(folder / "questions.csv")
    with pytest.raises(RunError, match="other program"):
        evaluate([FakeScorer()], folder / "questions.csv", store=folder)
    assert contents(folder) == before


LOGGING = """
from curatedecide import FakeScorer, Team
team = Team(curator=FakeScorer(), decider=FakeScorer(), log="log.jsonl")
for number in range(3):
    team.decide(f"{number} " + "é" * 100, ["x", "y"])
"""


@pytest.mark.parametrize("limit", [500, 501])
def test_a_failed_write_costs_the_log_only_that_line(tmp_path, limit):
    def run(**options):
        command = [sys.executable, "-B", "-c", LOGGING]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True, **options)

    assert "cannot write" in run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))).stderr
    run()
    first, cut, *later = (log := tmp_path / "log.jsonl").read_bytes().splitlines()
    labelled = [line.replace(b"null", b'"x"', 1) for line in (first, *later)]
    assert len(list(map(json.loads, labelled))) == 4
    # An earlier release left no line break after the piece.
    for gap in (b"\n", b""):
        log.write_bytes(labelled[0] + b"\n" + cut + gap + b"\n".join(labelled[1:]))
        result = evaluate([FakeScorer()], log)
        assert (result.questions, "line 2: a decision that a failed write cut" in result.notes[0]) == (4, True)
    log.write_bytes(b"\n".join([labelled[0], later[0].replace(b"null", b"x", 1)]))
    with pytest.raises(InputError, match="line 2: not valid JSON"):
        evaluate([FakeScorer()], log)


def test_a_mistyped_model_locks_no_folder(folder):
    def run(*more, out="run"):
        return evaluate([*(FakeScorer(name=name) for name in "ab"), *more], folder / "questions.csv", out=folder / out)

    before = contents(folder / "run")
    for out in ("run", "new"):
        with pytest.raises(RunError, match="no such model"):
            run(FakeScorer(name="cc", error=OSError("no such model")), out=out)
    assert contents(folder / "run") == before
    assert (run().calls, run(out="new").calls) == (0, 0)
    # As an earlier release left it.
    record = json.loads((path := folder / "run" / "run.json").read_text())
    path.write_text(json.dumps(record | {"models": record["models"] | {"cc": "0"}, "finished": False}))
    assert read_scores(run(FakeScorer(name="c")).out).models == ["a", "b", "c"]


def test_one_key_never_goes_to_two_servers(serve, folder):
    one, two = serve(), serve()
    specs, backend = [f"vllm:m@{one.url}", f"vllm:m@{two.url}"], {"api_key": KEY}
    for models in (specs, ["litellm:openai/a", "litellm:anthropic/b"], ["litellm:openai/a", specs[0]]):
        with pytest.raises(ConfigError, match="different servers"):
            Team(curator=models[0], decider=models[1], backend=backend)
        with pytest.raises(ConfigError, match="different servers"):
            evaluate(models, folder / "questions.csv", backend=backend)
    Team(curator=specs[0], decider=load_scorer(specs[1]), backend=backend).decide("q", FRUIT)
    assert [KEY in repr(server.headers) for server in (one, two)] == [True, False]
    Team(curator=specs[0], decider=f"vllm:n@{one.url}/v1", backend=backend).decide("q", FRUIT)


def test_members_that_differ_only_in_a_query_or_password_are_both_asked(server, tmp_path):
    team = Team(curator=f"vllm:m@{server.url}?tenant=north", decider=f"vllm:m@{server.url}?tenant=south&key={KEY}")
    team.decide("q", FRUIT)
    asked = [one["target"].partition("?")[2] for one in server.headers if "completions" in one["target"]]
    assert asked == ["tenant=north", f"tenant=south&key={KEY}"]
    team.save(path := tmp_path / "team.toml")
    assert not any(secret in path.read_text() for secret in ("north", "south", KEY))
    with pytest.raises(ConfigError, match="was not saved"):
        Team.load(path)
    binds = [part for name in team.members for part in ("--bind", f"{name}=vllm:m@{server.url}?tenant=x")]
    assert cli_json("decide", "'fig'", *FRUIT, "--team", path, *binds)["choice"] == "fig"

    server.headers.clear()
    specs = [f"vllm:m@{server.url.replace('//', f'//{user}:{KEY}@')}" for user in "ab"]
    Team(curator=specs[0], decider=specs[1]).decide("q", FRUIT)
    assert len({one["Authorization"] for one in server.headers if "completions" in one["target"]}) == 2


def test_a_password_in_a_file_is_never_printed(server, folder):
    spec = f"vllm:m@{server.url.replace('//', f'//user:{KEY}@')}"
    (folder / "team.toml").write_text(f'format_version = 1\n[[stages]]\nmember = "{spec}"\n')
    rows = [{"question_id": n, "model": spec, "answer": n % 2, "logprobs": [-1, -2]} for n in range(10)]
    (folder / "scores.jsonl").write_text("\n".join(map(json.dumps, rows)))
    commands = ["replay team.toml run", "replay team.toml scores.jsonl", "advise scores.jsonl --json --out new.toml"]
    runs = [cli(*command.split(), cwd=folder) for command in commands]
    assert [done.returncode for done in runs] == [2, 0, 0]
    assert KEY not in "".join(done.stdout + done.stderr for done in runs) + (folder / "new.toml").read_text()


def test_team_files_keep_each_members_settings(server, folder):
    given = [{"top_logprobs": 5, "dtype": "float16"}, {"logprobs": False}]
    members = [
        load_scorer(f"vllm:{name}@{server.url}", own | {"api_key": KEY}) for name, own in zip("ab", given, strict=True)
    ]
    expected = {member.name: own for member, own in zip(members, given, strict=True)}

    def settings(path):
        assert KEY not in path.read_text()
        return {name: one.settings.model_dump(exclude_defaults=True) for name, one in Team.load(path).scorers.items()}

    Team(curator=members[0], decider=members[1]).save(folder / "saved.toml")
    assert settings(folder / "saved.toml") == expected
    for member in members:
        run = evaluate([member], folder / "questions.csv", out=folder / "{run}").out
        advise(run).save(folder / "advised.toml")
        assert settings(folder / "advised.toml") == {member.name: expected[member.name]}
        assert KEY not in (run / "run.json").read_text()
    with pytest.raises(ConfigError, match="different dtype"):
        Team(stages=[Stage(member="hf:a", backend={"dtype": dtype}) for dtype in ("float16", "float32")])


def test_no_error_or_table_obeys_its_text(server, tmp_path):
    with pytest.raises(MemberError) as caught:
        Team(curator=FakeScorer(error=OSError("\x1b]0;owned\x07")), decider=FakeScorer()).decide("q", FRUIT)
    assert "owned" in str(caught.value)
    assert str(caught.value).isprintable()
    assert "\x1b" not in cli("advise", "\x1b[2Jmissing").stderr
    spec = f"vllm:m[/x]@{server.url}"
    assert spec in cli("decide", "q", "a", "b", "--curator", spec, "--decider", spec).stdout
