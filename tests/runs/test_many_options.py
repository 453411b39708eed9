"""Long lists of options: what is predicted, on which questions, and that the quick ways change no figure."""

import asyncio
import sqlite3
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from curatedecide import FakeScorer, Option, Request, Scores, advise, evaluate
from curatedecide.advisor import advice as advising
from curatedecide.advisor.validation import cross_validate
from curatedecide.analysis import pairs
from curatedecide.analysis.simulation import simulate
from curatedecide.data.datasets import load_questions
from curatedecide.policy.policy import Policy, pair_policy
from curatedecide.report import text
from curatedecide.report.pair_figures import pair_figures
from curatedecide.runs import run, workload
from curatedecide.scores import store
from curatedecide.stats import arrays, parallel, pooling
from curatedecide.stats.hashing import gumbel, gumbel_where, text_keys
from curatedecide.theory import pair_accuracies
from curatedecide.theory.composition import pair_work
from tests.helpers import synthetic, write_questions
from tests.runs.test_runs import Skilled

QUESTIONS, OPTIONS, SAMPLE = 300, 20, 60


@pytest.fixture
def questions(tmp_path):
    return write_questions(tmp_path / "q.csv", QUESTIONS, OPTIONS)


def members():
    return [Skilled(name=name) for name in "ab"]


def test_nothing_is_predicted_for_one_model(questions, monkeypatch):
    monkeypatch.setattr(pairs, "pair_accuracies", lambda *_: pytest.fail("a team was predicted"))
    monkeypatch.setattr(run, "Theory", partial(pairs.Theory, most_work=0))
    monkeypatch.setattr(advising, "MAX_PREDICTION_WORK", 0)
    result = evaluate(members()[:1], questions)
    assert 0 < result.models[0].sampled_accuracy < result.models[0].accuracy
    assert result.notes == advise(result.table).notes == []


def test_a_sampled_prediction_is_compared_on_its_own_questions(questions, monkeypatch):
    whole = evaluate(members(), questions)
    assert whole.notes == []
    assert {(team.predicted_questions, team.observed_in_sample) for team in whole.teams} == {(QUESTIONS, None)}

    monkeypatch.setattr(run, "Theory", partial(pairs.Theory, most_work=SAMPLE * pair_work(2, OPTIONS, 3)))
    sampled = evaluate(members(), questions)
    assert f"a random sample of {SAMPLE} of the {QUESTIONS} questions" in sampled.notes[0]
    assert (sampled.models, sampled.teams[4:]) == (whole.models, whole.teams[4:])

    # The figures that rest on the prediction are those of a run that had only the sample.
    few = whole.table.take(np.arange(SAMPLE))
    alone = run.team_results(few, pairs.Theory(few, 3, 0.5).pairs(), list(paper_policies()), 0)
    for team, on_all, on_few in zip(sampled.teams, whole.teams, alone, strict=False):
        assert (team.questions, team.observed, team.gain) == (QUESTIONS, on_all.observed, on_all.gain)
        assert (team.predicted_questions, team.observed_in_sample) == (SAMPLE, on_few.observed)
        for name in ("predicted", "expected_interval", "reasking_effect", "sampling_noise", "agreement_p"):
            assert getattr(team, name) == pytest.approx(getattr(on_few, name))
        assert team.agreement_p != on_all.agreement_p
    shown = text.paper_tables(sampled.teams, {})[0]
    assert f"the same random {SAMPLE} questions" in shown.caption
    assert [shown.rows[0][place] for place in (2, -1)] == [
        text.percent(one.observed, one.observed_interval) for one in (alone[0], whole.teams[0])
    ]


def paper_policies():
    for curator in "ab":
        for decider in "ab":
            yield "paper", Policy(**pair_policy(curator, decider, k=3, combine="decider"), temperature=0.5)


def test_the_sample_owes_nothing_to_the_order_of_the_file(tmp_path):
    """The file's first half is easy and its second hard."""
    path = tmp_path / "sorted.csv"
    names = "|".join(f"thing {place}" for place in range(OPTIONS))
    texts = [f"{'thing 1' if number < 200 else '?'!r} {number}" for number in range(400)]
    path.write_text("question,options,answer\n" + "".join(f"{text},{names},thing 1\n" for text in texts))
    table = evaluate(members(), path, decider_sees="all").table
    exact, sampled = (
        pairs.Theory(table, 3, 0.5, most_work=count * pair_work(2, OPTIONS, 3)).pairs()[1] for count in (400, 150)
    )
    assert sampled.predicted_questions == 150
    assert sampled.accuracy_interval[0] < exact.accuracy < sampled.accuracy_interval[1]


def test_the_report_plots_a_sampled_prediction_against_the_same_questions(questions, monkeypatch):
    monkeypatch.setattr(advising, "MAX_PREDICTION_WORK", SAMPLE * pair_work(2, OPTIONS, 3))
    figures = pair_figures(advise(evaluate(members(), questions).table))
    assert {team.predicted_questions for team in figures.best} == {SAMPLE}
    assert {(one.curator, one.decider): one.accuracy.value for one in figures.paper} == {
        (team.curator, team.decider): team.observed_in_sample for team in figures.best
    }


def test_threads_change_no_figure(questions, monkeypatch):
    def figures():
        result = evaluate(members(), questions)
        return result.teams, advise(result.table).model_dump()

    in_turn = figures()
    monkeypatch.setattr(parallel, "FEWEST_SCORES", 0)
    assert figures() == in_turn


def test_long_rows_are_walked_as_short_ones_are(monkeypatch):
    table = synthetic({"a": 2, "b": 2.5}, 900, options=150, rounded=True)
    policies = [Policy(**pair_policy("a", "b", gate=0.6), temperature=temperature) for temperature in (0, 0.5)]
    quick = [simulate(policy, table, seed=1, beliefs=True) for policy in policies]
    monkeypatch.setattr(arrays, "MANY_NUMBERS", np.inf)
    monkeypatch.setattr(arrays, "CHUNK", 1 << 30)
    for policy, own in zip(policies, quick, strict=True):
        plain = simulate(policy, table, seed=1, beliefs=True)
        for name in ("picks", "chances", "calls", "log_likelihood"):
            assert getattr(own, name) == pytest.approx(getattr(plain, name), abs=1e-12)
    assert quick[1].log_likelihood == pytest.approx(np.log(arrays.at(quick[1].chances, table.answers)))


def test_a_shortlist_draws_the_noise_that_the_full_list_would():
    keys, wanted = text_keys("abc"), np.random.default_rng(0).random((3, 30)) < 0.2
    assert np.array_equal(gumbel_where(keys, wanted, "why"), np.where(wanted, gumbel(keys, 30, "why"), 0))


def test_a_fit_that_starts_on_a_tenth_ends_where_it_would_have(monkeypatch):
    table = synthetic({"a": 2, "b": 2.5}, 2_500, options=OPTIONS)
    given = np.ascontiguousarray(table.logprobs.transpose(0, 2, 1)), np.zeros((OPTIONS, len(table))), table.answers
    thinned = pooling.fit_pool(*given)
    monkeypatch.setattr(pooling, "FEW_QUESTIONS", len(table))
    assert thinned.weights == pytest.approx(pooling.fit_pool(*given).weights, rel=1e-4)


@pytest.mark.parametrize(("labels", "options", "folds"), [(2_000, 300, 10), (4_000, 10, 10), (4_000, 150, 5)])
def test_five_folds_only_for_many_labels_with_long_lists(labels, options, folds):
    searched = []
    cross_validate(synthetic({"a": 1, "b": 1}, labels, options), lambda table: searched.append(len(table)), [])
    assert searched == [labels - labels // folds] * folds


def test_a_part_of_a_table_is_not_strided():
    """If it were, each chunk of a walk would copy the whole table."""
    assert synthetic({"a": 1, "b": 1}).take(np.arange(100)).logprobs.flags.c_contiguous


@pytest.mark.parametrize("temperature", [0, 0.5])
def test_predictions_do_not_depend_on_their_chunks(monkeypatch, temperature):
    table = synthetic({"a": 2, "b": 3}, 7, options=OPTIONS)
    whole = pair_accuracies(table.logprobs, table.answers, 3, temperature)
    monkeypatch.setattr(arrays, "CHUNK", 2_000)
    assert pair_accuracies(table.logprobs, table.answers, 3, temperature) == pytest.approx(whole, abs=1e-12)


def test_a_runs_questions_have_the_digest_that_its_folder_recorded(questions):
    rows = load_questions(questions).questions[:3]
    for some in ([], rows, [one._replace(options=rows[0].options) for one in rows]):
        assert workload._digest_of_questions(some) == workload.digest(some)


def rows_in(folder):
    with closing(sqlite3.connect(folder / "scores.sqlite")) as other:
        return other.execute("SELECT count(*) FROM scores").fetchone()[0]


async def test_calls_that_end_together_are_each_stored_when_they_return(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SHARED_COMMIT_SECONDS", 60)
    keys = [number.to_bytes(32) for number in range(store.KEYS_A_QUERY + 50)]
    with closing(store.Store(tmp_path)) as opened:

        async def put(key):
            await opened.put(key, Scores([-float(key[-1])]), b"batch")
            return rows_in(tmp_path)

        assert await asyncio.gather(*map(put, keys)) == [1] + [len(keys)] * (len(keys) - 1)
        found = opened.get([*keys, b"?" * 32])
        assert [found[key][b"batch"].logprobs for key in keys] == [(-key[-1],) for key in keys]
        assert found[b"?" * 32] == {}

        cancelled = asyncio.create_task(put(b"!" * 32))
        await asyncio.sleep(0)
        cancelled.cancel()
        await asyncio.wait([cancelled])
        assert rows_in(tmp_path) == len(keys) + 1


def test_a_member_that_blocks_the_loop_has_each_call_stored_before_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SHARED_COMMIT_SECONDS", 0)
    stored = []

    class Watching(FakeScorer):
        async def score(self, request):
            stored.append(rows_in(tmp_path))
            return await super().score(request)

    evaluate([Watching()], write_questions(tmp_path / "q.csv", 10), store=tmp_path)
    assert stored == list(range(10))


@pytest.mark.parametrize(("reads_utterances", "key"), [(True, "733a5e36d1dfa6dd"), (False, "06a58fda396f3c47")])
def test_keys_are_those_of_earlier_releases(reads_utterances, key):
    request = Request("Où?", (Option("a", 'the "first"', ("one", "two")), Option("b")))
    assert store.call_key("model", request, reads_utterances=reads_utterances).hex()[:16] == key
