"""What users stored with a release must open whole in every later one. Never regenerate a fixture: add another."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from scipy.special import softmax

from curatedecide import FakeScorer, Option, Proposal, Scores, Team, evaluate, read_scores, replay
from curatedecide.errors import InputError, RunError
from curatedecide.policy import plan
from curatedecide.scores import run_folder, store
from evals.stand_in import word_counts
from tests.conftest import ROOT

every_format = pytest.mark.parametrize("stored", [1, 2], indirect=True)
format_2 = pytest.mark.parametrize("stored", [2], indirect=True)


@pytest.fixture
def stored(request, tmp_path):
    name = f"format_{getattr(request, 'param', 1)}"
    return shutil.copytree(ROOT / "tests" / "fixtures" / name, tmp_path / name)


def models():
    return [FakeScorer(name="a"), FakeScorer(name="b")]


class Adder(FakeScorer):
    """Writes the answer to "Add 1 and 2". It is wrong if the first number is a multiple of its name's length."""

    can_propose = True

    async def propose(self, request):
        first, second = map(int, request.question.split()[1::2])
        return Scores(proposal=Proposal(str(first + second + (not first % len(self.name))), "I added them."))


def adders():
    return [Adder(name=name) for name in ("one", "four", "three")]


def test_each_format_has_fixtures():
    kept = {path.name for path in (ROOT / "tests" / "fixtures").glob("format_*")}
    newest = max(plan.FORMAT_VERSION, run_folder.FORMAT_VERSION, store.FORMAT_VERSION)
    assert kept == {f"format_{version}" for version in range(1, newest + 1)}


@every_format
def test_the_store_still_answers_every_call_and_the_run_still_resumes(stored):
    result = evaluate(models(), stored / "questions.csv", store=stored / "store", out=stored / "run")
    assert (result.questions, result.calls) == (12, 0)


@every_format
def test_the_run_folder_opens_whole(stored):
    old, fresh = read_scores(stored / "run"), evaluate(models(), stored / "questions.csv").table
    assert (old.question_ids, old.wording, old.subjects, old.prompt) == (
        fresh.question_ids,
        fresh.wording,
        fresh.subjects,
        fresh.prompt,
    )
    assert old.logprobs == pytest.approx(fresh.logprobs)
    assert old.shortlists["b"].logprobs == pytest.approx(fresh.shortlists["b"].logprobs)


@every_format
def test_the_team_file_keeps_its_meaning(stored):
    team = Team.load(stored / "team.toml", bind=dict(zip("ab", models(), strict=True)))
    assert (team.plan.weights, team.stages[0].k, team.stages[0].gate, team.plan.timeout) == (
        [[1], [0.5, 1]],
        3,
        0.8,
        30,
    )
    assert replay(team, stored / "run").assumed == 0


@format_2
def test_written_answers_and_a_team_of_proposers_open_whole(stored):
    result = evaluate(adders(), stored / "sums.csv", store=stored / "store", out=stored / "written")
    assert (result.questions, result.calls) == (30, 0)
    # Two of the three are wrong at 0, 12, 15, 20 and 24.
    assert replay(stored / "proposers.toml", stored / "written").accuracy == pytest.approx(25 / 30)
    team = Team.load(stored / "proposers.toml", bind={one.name: one for one in adders()})
    assert (team.plan.same_answer, team.decide("Add 3 and 4").choice) == ("loose", "7")


@format_2
def test_a_fitted_router_opens_whole_and_its_model_still_takes_its_vectors(stored):
    team, expected = Team.load(stored / "router.toml"), json.loads((stored / "routed.json").read_text())
    assert [len(one.keys) for one in team.plan.vectors.values()] == [48]
    for question, (choice, abstained, confidence) in expected.items():
        decision = team.decide(question)
        assert (decision.choice, decision.abstained) == (choice, abstained)
        assert decision.confidence == pytest.approx(confidence, abs=0.02)


def test_a_later_format_is_refused_untouched(stored):
    with closing(sqlite3.connect(stored / "store" / "scores.sqlite")) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(RunError, match="upgrade"):
        evaluate(models(), stored / "questions.csv", store=stored / "store")
    (stored / "run" / "run.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(InputError, match="upgrade"):
        read_scores(stored / "run")


def test_an_embedding_model_in_a_format_1_team_or_run_keeps_its_scale(stored, server):
    spec, options = f"embed:m@{server.url}", [Option("red", examples=("rose",)), Option("blue")]
    (stored / "old.toml").write_text(f'format_version = 1\n[[stages]]\nmember = "{spec}"\nweight = 0.1')
    red, rose, blue, asked = (
        np.divide(one := word_counts(text), np.linalg.norm(one)) for text in ("red", "rose", "blue", "a rose")
    )
    expected = softmax(0.1 * 40 * np.array([(red + rose) / np.linalg.norm(red + rose), blue]) @ asked)
    Team.load(stored / "old.toml").save(stored / "new.toml")
    for name in ("old.toml", "new.toml"):
        assert Team.load(stored / name).decide("a rose", options).probabilities == pytest.approx(expected, abs=1e-5)
    record = json.loads((stored / "run" / "run.json").read_text())
    (stored / "run" / "run.json").write_text(json.dumps(record | {"models": {spec: "digest"}}))
    assert read_scores(stored / "run").backend(spec).scale == 40
