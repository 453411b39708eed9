"""Stored scores come back only for the model that gave them."""

import random

import numpy as np
import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableLambda

from curatedecide import FakeScorer, Scores, evaluate, read_scores
from curatedecide.errors import RunError
from tests.helpers import write_questions


@pytest.fixture
def questions(tmp_path):
    return write_questions(tmp_path / "questions.csv")


@pytest.mark.parametrize("backend", [{}, {"logprobs": False}], ids=["scores", "picks"])
@pytest.mark.parametrize("spec", ["vllm:m@{}", "litellm:openai/m@{}/v1"])
def test_new_weights_behind_a_name_are_asked_afresh_and_the_old_scores_are_kept(spec, backend, server, questions):
    def run(weights, **settings):
        server.weights = weights
        return evaluate([spec.format(server.url)], questions, backend=backend, **settings)

    old, again, new = run("old"), run("old"), run("new")
    assert [one.calls for one in (old, again, new)] == [30, 0, 30]
    assert (old.checks, again.checks) == (0, 20 if backend else 5)
    assert np.array_equal(new.table.logprobs, run("new", store=False).table.logprobs)
    assert not np.array_equal(new.table.logprobs, old.table.logprobs)
    assert "asked afresh" in new.notes[0]
    back = run("old")
    assert (back.calls, np.array_equal(back.table.logprobs, old.table.logprobs)) == (0, True)


def test_two_models_that_scored_different_questions_are_not_mixed(server, questions):
    def run(weights, **settings):
        server.weights = weights
        return evaluate([f"vllm:m@{server.url}"], questions, **settings)

    run("old", shard="1/10")
    run("new", shard="2/2")
    whole = run("new")
    assert whole.calls == 15
    assert np.array_equal(whole.table.logprobs, run("new", store=False).table.logprobs)


def test_new_weights_do_not_replace_a_finished_run(server, questions, tmp_path):
    spec, template = f"vllm:m@{server.url}", tmp_path / "{run}"
    first = evaluate([spec], questions, out=template)
    server.weights = "new"
    with pytest.raises(RunError, match="the weights behind"):
        evaluate([spec], questions, out=first.out)
    second = evaluate([spec], questions, out=template)
    assert evaluate([spec], questions, out=template).out == second.out != first.out
    assert np.array_equal(read_scores(first.out).logprobs, first.table.logprobs)


class Noisy(FakeScorer):
    weights_can_change = True

    def __init__(self, wobble):
        super().__init__()
        self.wobble = wobble

    async def score(self, request):
        return Scores(list(map(self.wobble, (await super().score(request)).logprobs)))


def test_half_precision_and_a_models_own_noise_cost_no_new_calls(questions):
    generator = random.Random(0)
    evaluate([Noisy(float)], questions)
    assert evaluate([Noisy(lambda value: round(value * 4) / 4)], questions).calls == 0
    assert evaluate([Noisy(lambda value: value + generator.gauss(0, 1))], questions).calls == 0
    assert evaluate([Noisy(lambda value: value * 0.6)], questions).calls == 30


def test_urls_that_differ_in_their_query_are_different_models(server, questions):
    specs = [f"vllm:m@{server.url}?{query}" for query in ("model=a", "model=b", "tenant=north", "tenant=south")]
    result = evaluate(specs, questions, decider_sees="all")
    assert (len(result.models), result.calls) == (4, 120)
    assert "north" not in result.model_dump_json()


def test_two_langchain_chains_or_models_share_no_scores(questions):
    def picks(model):
        return set(evaluate([model], questions).table.logprobs[0].argmax(1).tolist())

    chains = [RunnableLambda(lambda turns: turns) | FakeListChatModel(responses=[letter]) for letter in "AB"]
    models = [FakeListChatModel(responses=[letter]) for letter in "CD"]
    assert list(map(picks, [*chains, *models])) == [{0}, {1}, {2}, {3}]
