import json
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing

import numpy as np
import pyarrow.parquet as pq
import pytest

from curatedecide import FakeScorer, Scores, Team, Usage, advise, evaluate, read_scores, replay, run_sync
from curatedecide.errors import ConfigError, RunError
from curatedecide.members.usage import Price
from tests.helpers import cli, cli_json, write_questions


@pytest.fixture
def questions(tmp_path):
    return write_questions(tmp_path / "questions.csv")


def fakes(*names):
    return [FakeScorer(name=name) for name in names]


class Contrarian(FakeScorer):
    """Reverses its view when it is shown fewer than four options."""

    async def score(self, request):
        scores = await super().score(request)
        return scores if len(request.options) >= 4 else Scores([-value for value in scores.logprobs])


class Skilled(FakeScorer):
    def _score(self, question, option):
        return super()._score(question, option) + 2.5 * (f"'{option}'" in question)


def test_sampled_teams_agree_with_their_predictions(tmp_path):
    models = [Skilled(name=name) for name in "abc"]
    result = evaluate(models, write_questions(tmp_path / "q.csv", 3_000), decider_sees="all")
    paper = [team for team in result.teams if team.kind == "paper"]
    assert len(paper) == 9
    assert min(team.agreement_p for team in paper) > 0.05 / 9
    assert all(team.reasking_effect == 0 and team.observed != team.predicted for team in paper)
    assert result.calls == 9_000


def test_the_effect_of_asking_again_is_what_live_teams_do(tmp_path):
    class Both(Contrarian, Skilled):
        pass

    path, models = write_questions(tmp_path / "q.csv", 60), [Skilled(name="a"), Both(name="b")]
    result = evaluate(models, path)
    steady, contrary = (
        next(t for t in result.teams if (t.kind, t.curator, t.decider) == ("paper", "a", name)) for name in "ab"
    )
    assert steady.reasking_effect == pytest.approx(0, abs=1e-12)
    assert contrary.reasking_effect_interval[1] < -0.2
    assert contrary.observed - contrary.predicted == pytest.approx(contrary.reasking_effect + contrary.sampling_noise)

    live, table = (
        Team(curator=models[0], decider=models[1], k=3, combine="decider", temperature=0.5, seed=0),
        result.table,
    )
    decisions = live.decide_many([table.wording[key] for key in table.question_ids] * 50)
    assert np.mean([decision.index for decision in decisions] == np.tile(table.answers, 50)) == pytest.approx(
        contrary.expected, abs=0.02
    )


def test_many_options_ask_only_the_shortlists_that_are_drawn(tmp_path):
    models = [Skilled(name=name) for name in "ab"]
    result = evaluate(models, write_questions(tmp_path / "q.csv", 40, options=30))
    assert Counter(len(request.options) for request in models[1].requests).keys() == {30, 5, 3}
    assert len(models[1].requests) <= 40 * 5
    default = next(t for t in result.teams if (t.kind, t.curator, t.decider) == ("default", "a", "b"))
    live = Team(curator=models[0], decider=models[1]).decide_many(
        [result.table.wording[key] for key in result.table.question_ids]
    )
    assert default.observed == pytest.approx(np.mean([decision.index for decision in live] == result.table.answers))


def test_a_decider_that_only_picks_is_observed_and_not_predicted(questions):
    result = evaluate([Skilled(name="a"), Skilled(name="picker", picks_only=True)], questions)
    teams = [team for team in result.teams if team.decider == "picker"]
    assert [(team.predicted, team.observed > 0.3) for team in teams] == [(None, True)] * 3
    assert "only picks" in teams[0].undefined["predicted"]
    assert {team.kind for team in result.teams if team.curator == "picker"} == {"default"}
    assert advise(result.table).questions == 30


def test_the_store_is_asked_first_and_covers_what_changes_a_score(questions):
    assert evaluate(fakes("a", "b"), questions).calls == 2 * 30 * 5
    assert evaluate(fakes("a", "b"), questions, temperature=2, seed=1).calls == 0
    assert evaluate(fakes("a", "b", "c"), questions).calls == 30 * 5
    for change in ({"prompt": "plain"}, {"instruction": "Why?"}, {"rotations": 2}, {"shots": 1}, {"store": False}):
        assert evaluate(fakes("a"), questions, **change).calls >= 29


def test_new_example_utterances_are_not_paid_for_again_at_a_language_model(server, tmp_path):
    data, labels = tmp_path / "intents.csv", tmp_path / "labels.json"
    data.write_text("text,label\nlost it,card\nsend 5,transfer\n")

    def calls(model, *utterances):
        labels.write_text(json.dumps([{"name": "card", "examples": utterances}, {"name": "transfer"}]))
        return evaluate([model], data, labels=labels).calls

    assert [calls(f"vllm:m@{server.url}", *utterances) for utterances in ([], ["my card"])] == [2, 0]
    assert [calls(FakeScorer(), *utterances) for utterances in ([], ["my card"])] == [2, 2]


def test_a_folder_takes_more_models_but_no_other_run(questions, tmp_path):
    out = tmp_path / "run"
    evaluate(fakes("a"), questions, out=out)
    evaluate(fakes("a", "b"), questions, out=out)
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    assert before.keys() == {"scores.parquet", "shortlists.parquet", "questions.parquet", "run.json"}
    assert json.loads(before["run.json"]).keys() >= {"format_version", "prompt", "seed", "versions", "failures"}
    for models, change in (
        (fakes("a"), {}),
        (fakes("a", "b"), {"limit": 9}),
        (fakes("a", "b"), {"prompt": "plain"}),
        ([FakeScorer({}, name="a"), *fakes("b")], {}),
    ):
        with pytest.raises(RunError, match="different run"):
            evaluate(models, questions, out=out, **change)
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


def test_shards_merge_into_the_whole_run(questions, tmp_path):
    whole = evaluate(fakes("a", "b"), questions).table
    merged = read_scores(
        [
            evaluate(fakes("a", "b"), questions, shard=f"{n}/3", out=tmp_path / str(n), store=False).out
            for n in (1, 2, 3)
        ]
    )
    assert merged.question_ids == whole.question_ids
    assert np.array_equal(merged.logprobs, whole.logprobs)
    assert np.array_equal(merged.shortlists["a"].logprobs, whole.shortlists["a"].logprobs)


def test_failures_are_shown_and_retried_next_time(questions, server, tmp_path):
    server.script.extend(["400", "null"])
    spec = f"vllm:m@{server.url}"
    first = evaluate([spec], questions, out=tmp_path / "run")
    assert (first.questions, len(first.failures)) == (28, 2)
    assert "2 calls failed" in read_scores(first.out).notes[0]
    second = evaluate([spec], questions, out=first.out)
    assert (second.questions, second.calls, second.failures) == (30, 2, [])
    with pytest.raises(RunError, match="down"):
        evaluate([FakeScorer(error=OSError("down"))], questions)


def test_a_dry_run_calls_nothing_and_a_cap_holds(questions, tmp_path):
    models, costs = fakes("a", "b"), {"a": 1, "b": 2}
    planned = evaluate(models, questions, costs=costs, dry_run=True, out=tmp_path / "run").planned
    assert [(one.calls, one.estimated_cost) for one in planned] == [(150, 150), (150, 300)]
    assert not models[0].requests
    assert not (tmp_path / "run").exists()
    with pytest.raises(RunError, match="spending cap"):
        evaluate(models, questions, costs=costs, max_cost=171)
    assert [len(model.requests) for model in models] == [150, 10]
    assert evaluate(models, questions, costs=costs, max_cost=280).spent == 280
    with pytest.raises(ConfigError, match="needs a price for c"):
        evaluate(fakes("c"), questions, max_cost=1)


def test_costs_follow_the_names_in_a_dict(questions):
    result = evaluate({"cheap": FakeScorer(), "dear": FakeScorer(name="b")}, questions, costs={"cheap": 1, "dear": 4})
    assert ([model.cost for model in result.models], result.spent) == ([1, 4], 750)


def test_numpy_scores_are_scores(questions):
    class Arrays(FakeScorer):
        async def score(self, request):
            values = np.array((await super().score(request)).logprobs, np.float32)
            return Scores(values, np.zeros(len(values), bool), usage=Usage(1, np.int64(7), np.int64(1)))

    first, stored = (evaluate([Arrays()], questions) for _ in range(2))
    assert first.table.logprobs == pytest.approx(
        evaluate([FakeScorer()], questions, store=False).table.logprobs, abs=1e-6
    )
    assert (stored.calls, stored.table.usage[0, 0, 0]) == (0, 7)


@pytest.mark.parametrize("was_used", [True, False])
def test_a_team_never_loads_inside_a_deadline_after_a_run(questions, was_used):
    class Loading(FakeScorer):
        is_local, is_loaded = True, False

        async def prepare(self):
            self.is_loaded = True

        async def aclose(self):
            self.is_loaded = False

        async def score(self, request):
            assert self.is_loaded
            return await super().score(request)

    model = Loading()
    team = Team(curator=model, decider=model)
    if was_used:
        team.decide("q", ["a", "b"])
    evaluate([], questions, team=team)
    assert model.is_loaded == was_used
    run_sync(Team(curator=model, decider=model).aclose())
    assert team.decide("q", ["a", "b"]).usage.calls == 1


def test_a_team_file_is_run_and_replayed_alike(questions, tmp_path):
    members = {"a": Skilled(name="a"), "b": Contrarian(name="b")}
    Team(curator="a", decider="b", k=2, gate=0.8, bind=members).save(tmp_path / "team.toml")
    result = evaluate([], questions, team=tmp_path / "team.toml", bind=members, out=tmp_path / "run")
    replayed = replay(tmp_path / "team.toml", result.out)
    assert [team.kind for team in result.teams] == ["file"]
    assert (replayed.accuracy, replayed.assumed) == (result.teams[0].observed, 0)
    assert replay(tmp_path / "team.toml", evaluate(list(members.values()), questions).table).assumed > 0


def arguments(server, questions, folder):
    models = ["--model", f"vllm:a@{server.url}", "--model", f"vllm:b@{server.url}"]
    return [
        "eval",
        *models,
        "--data",
        questions,
        "--store",
        folder / "store",
        "--out",
        folder / "run",
        "--backend",
        "concurrency=1",
    ]


def hear_ctrl_c():
    """A shell's background jobs ignore it, and pass that on."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start(*given, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "curatedecide", *map(str, given)],
        stdout=subprocess.DEVNULL,
        preexec_fn=hear_ctrl_c,
        **{"stderr": subprocess.DEVNULL} | options,
    )


def tables(folder):
    return [pq.read_table(folder / "run" / f"{name}.parquet") for name in ("scores", "shortlists", "questions")]


def test_twenty_kills_lose_nothing_and_repeat_no_finished_call(serve, tmp_path):
    questions = write_questions(tmp_path / "questions.csv", 70)
    server, generator = serve(delay=0.003), random.Random(0)
    cli_json(*arguments(server, questions, tmp_path / "unbroken"))
    server.calls.clear()

    def asked():
        return set(map(json.dumps, list(server.calls)))

    for kill in range(20):
        goal = len(asked()) + generator.randint(1, 15)
        with start(*arguments(server, questions, tmp_path)) as process:
            while len(asked()) < goal and process.poll() is None:
                time.sleep(generator.random() / 500)
            process.send_signal(signal.SIGKILL if kill % 5 else signal.SIGINT)
        assert process.returncode
        time.sleep(0.05)  # The last request may still be on its way.
    before = len(asked())
    last = cli_json(*arguments(server, questions, tmp_path))
    assert tables(tmp_path) == tables(tmp_path / "unbroken")
    # Checks aside, only the one call that was in flight at the last kill is made again, and none was stored twice.
    assert len(asked()) - before <= last["calls"] <= len(asked()) - before + 1
    with closing(sqlite3.connect(tmp_path / "store" / "scores.sqlite")) as store:
        assert store.execute("SELECT count(*) FROM scores").fetchone() == (len(asked()),)


def test_ctrl_c_says_one_thing(serve, questions, tmp_path):
    server = serve(delay=0.2)
    with start(*arguments(server, questions, tmp_path)[:-2], stderr=subprocess.PIPE, text=True) as process:
        while not server.calls and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        said = [line for line in process.stderr if not line.startswith("vllm:")]
    assert (process.returncode, said) == (130, ["Stopped. Finished calls are stored, and the same command resumes.\n"])


def test_a_full_disk_is_named_and_the_run_resumes(server, questions, tmp_path):
    done = cli(
        *arguments(server, questions, tmp_path),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000,) * 2),
    )
    assert done.returncode == 1
    assert "free some space" in done.stderr.splitlines()[-1]
    assert 0 < cli_json(*arguments(server, questions, tmp_path))["calls"] < 300


def test_two_processes_share_a_store(server, questions, tmp_path):
    processes = [
        start(*arguments(server, questions, tmp_path), "--out", tmp_path / str(n), "--shard", f"{n}/2") for n in (1, 2)
    ]
    assert [process.wait() for process in processes] == [0, 0]
    assert cli_json(*arguments(server, questions, tmp_path))["calls"] == 0


@pytest.mark.parametrize("price", [{"cost": 3}, {"output_price": 2e6}, {"cost": 1, "input_price": 1e6}])
def test_a_price_means_the_same_in_a_costs_file_and_in_a_members_settings(server, questions, price):
    spec = f"vllm:m@{server.url}"
    listed, own = (
        evaluate([spec], questions, store=False, **way)
        for way in ({"costs": {spec: Price(**price)}}, {"backend": price})
    )
    team = Team(stages=[{"member": spec}], backend=price)
    live = team.decide_many([own.table.wording[key] for key in own.table.question_ids])
    assert 0 < listed.spent == own.spent == sum(decision.usage.cost for decision in live)
