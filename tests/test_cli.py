import json

import pytest
import typer

from curatedecide.cli.app import app
from curatedecide.runs.settings import EvalSettings
from tests.helpers import FRUIT, cli, cli_json, write_questions


def test_the_main_job(server, tmp_path):
    small, large = (f"vllm:{name}@{server.url}" for name in ("small", "large"))
    questions, run, team = write_questions(tmp_path / "q.csv", 60), tmp_path / "run", tmp_path / "team.toml"
    evaluating = ["eval", "--model", small, "--model", large, "--data", questions, "--store", tmp_path, "--out", run]
    assert [one["calls"] for one in cli_json(*evaluating, "--dry-run")["planned"]] == [300, 300]
    done = cli(*evaluating, "--json")
    assert "300/300" in done.stderr
    evaluation = json.loads(done.stdout)
    assert [model["model"] for model in evaluation["models"]] == [small, large]
    assert evaluation["teams"][0].keys() >= {
        "curator",
        "decider",
        "k",
        "temperature",
        "combine",
        "predicted",
        "observed",
    }
    assert len(evaluation["teams"]) == 8
    assert all(
        words in cli(*evaluating).stdout for words in ("0 new calls", "small → large", "Observed", "ρ* published")
    )

    (costs := tmp_path / "costs.csv").write_text(f"model,cost\n{small},1\n{large},5\n")
    advice = cli_json("advise", run, "--costs", costs, "--budget", 5, "--out", team)
    assert advice["recommended"].keys() >= {"members", "accuracy", "gain", "gain_interval", "cost"}
    assert advice["pairs"][0].keys() >= {
        "curator",
        "decider",
        "diversity_gain",
        "error_correlation",
        "rho_star",
        "rho_star_published",
    }
    assert advice["best_single"]["accuracy"] == max(model["accuracy"] for model in evaluation["models"])
    assert f"Verdict: {advice['verdict']}" in cli("advise", run, "--costs", costs, "--budget", 5).stdout
    assert cli_json("replay", team, run, "--costs", costs)["cost"] == advice["recommended"]["cost"]
    assert "Accuracy" in cli("replay", team, run).stdout
    own = cli(*evaluating, "--team", team, "--out", tmp_path / "own").stdout, cli("advise", tmp_path / "own").stdout
    for output in own:
        places = [output.index(words) for words in ("Your team:", "Answer:", "Cost:", "Next:", "What the papers", "ρ*")]
        assert places == sorted(places)
    assert "Gate" in own[1]
    assert cli_json("decide", "Which is 'fig'?", *FRUIT, "--team", team)["choice"] == "fig"
    assert cli("decide", "'[b]fig'", "[b]fig", "plum", "--curator", small, "--decider", large).stdout.startswith(
        "[b]fig\n"
    )
    assert "can curate and decide" in cli("check", small).stdout
    assert cli_json("report", run, cwd=tmp_path)["verdict"] in ("team", "unproven", "alone")
    assert (tmp_path / "report.html").exists()


def test_eval_first_shows_what_it_read(server, tmp_path):
    rows = "clue,question,A,B,answer,author\nIt is red.,Which?,red,blue,A,x\nIt is blue.,What?,red,blue,B,y\n"
    (tmp_path / "q.csv").write_text(rows)
    command = ["eval", "--model", f"vllm:m@{server.url}", "--data", "q.csv", "--context-column", "clue", "--no-store"]
    for flags in (["--dry-run"], []):
        assert cli(*command, *flags, cwd=tmp_path).stdout.splitlines()[:3] == [
            "Read 2 questions, with 2 options each.",
            "Columns used: a, b as options; question as question; clue as context; answer as answer",
            "Columns not used: author",
        ]
    assert cli_json(*command, cwd=tmp_path)["read"]["example"] in [
        call["messages"][0]["content"] for call in server.calls
    ]


@pytest.mark.parametrize(
    ("arguments", "cause", "status"),
    [
        ("decide q --curator {0} --decider {0}", "no options", 2),
        ("decide q a b --curator {0} --decider {0} --k 0", "greater than or equal to 1", 2),
        ("decide q a b --curator gpt-4 --decider {0}", "not a model spec", 2),
        ("decide q a b --curator {0} --decider {0} --backend retries=0", "is it running?", 1),
        ("decide q a b", "--team FILE", 2),
        ("eval --model {0} --data missing.csv", "does not exist", 2),
        ("eval --model {0} --prompt fancy", "'chat' or 'plain'", 2),
        ("advise missing", "does not exist", 2),
        ("replay missing.toml .", "cannot read missing.toml", 2),
    ],
)
def test_bad_input_is_one_line(arguments, cause, status, server, tmp_path):
    server.kill()
    done = cli(*arguments.format(f"vllm:m@{server.url}").split(), cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout, line[:7]) == (status, "", "error: ")
    assert cause in line


def test_each_setting_of_evaluate_has_a_flag():
    flags = {flag.name for flag in typer.main.get_command(app).commands["eval"].params}
    assert flags - {"model", "team", "no_store", "as_json"} == EvalSettings.model_fields.keys()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("decide q --team a.toml --team b.toml", "--team takes one value"),
        ("eval --team=a.toml --team b.toml", "--team takes one value"),
        ("eval --model hf:a --data a.csv --data b.csv", "--data takes one value"),
        ("fit a.csv --max-error 0.1 --max-error 0.2", "--max-error takes one value"),
        ("decide q --team a.toml --bind m=hf:a --bind m=hf:b", "two different values"),
    ],
)
def test_repeated_flag_is_not_silently_dropped(arguments, cause, tmp_path):
    result = cli(*arguments.split(), cwd=tmp_path)
    assert (result.returncode, cause in result.stderr) == (2, True)
