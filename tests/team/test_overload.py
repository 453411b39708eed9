"""In-process members under more work than they can do. evals.overload has the rates."""

import asyncio
import threading
import time

import numpy as np
import pytest

from curatedecide import Decision, FakeScorer, Scorer, Scores, Team, load_scorer
from curatedecide.backend import Batcher, give_way
from curatedecide.concurrency.backlog import DEADLINE, Backlog
from curatedecide.concurrency.threads import WORKERS
from curatedecide.errors import DeadlineError, OverloadedError
from tests.backends import tiny_models
from tests.helpers import FRUIT, request
from tests.team.test_concurrency import until


class Stepping(Scorer):
    """Takes a step for each hundred characters, and gives way between steps."""

    is_local = True

    def __init__(self, name, step_seconds=0.01):
        self.name, self.step_seconds, self.steps = name, step_seconds, []
        self.batcher = Batcher(name, lambda: self.engine)

    @property
    def backlog(self):
        return self.batcher.backlog

    def engine(self, requests):
        for index, asked in enumerate(requests):
            for step in range(count := 1 + len(asked.question) // 100):
                give_way(step / count)
                time.sleep(self.step_seconds)
                self.steps.append(asked.question[:20])
            yield index, Scores([0.0] * len(asked.options))

    async def score(self, request):
        return await self.batcher.run(request, len(request.question))

    async def fingerprint(self):
        return self.name


def add(backlog, seconds, characters=0):
    token = DEADLINE.set(seconds and time.monotonic() + seconds)
    try:
        return backlog.add(seconds, characters)
    finally:
        DEADLINE.reset(token)


def test_calls_are_served_by_deadline_in_batches_that_leave_time():
    backlog = Backlog("m", largest_batch=256)
    backlog.measured([add(Backlog("other"), 100)], 2)
    for seconds in (None, 103, 101, 102, None, 100):
        add(backlog, seconds)
    assert [[call.job for call in backlog.take()] for _ in range(4)] == [[100, 101], [102, 103], [None, None], []]


def test_a_call_is_refused_only_on_a_pace_measured_under_load():
    backlog = Backlog("m")
    backlog.measured([add(Backlog("other"), 100)], 30)
    calls = [add(backlog, 100) for _ in range(10)]
    backlog.measured(backlog.take(), 30)
    with pytest.raises(OverloadedError, match="would need about"):
        add(backlog, 100)
    time.sleep(0.06)
    assert backlog.take() == calls[1:2]
    assert [call.future.done() for call in calls[1:]] == [False] * 3 + [True] * 6


@pytest.mark.parametrize("kind", ["model", "function"])
async def test_an_overloaded_team_spends_its_work_on_decisions_that_it_finishes(kind):
    curator, decider, lock = Stepping("curator", 0.002), Stepping("decider", 0.02), threading.Lock()

    def function(question, names):
        with lock:
            time.sleep(0.02)
            decider.steps.append(question)
        return [0.0] * len(names)

    team, tasks = Team(curator=curator, decider=decider if kind == "model" else function, timeout=1), []
    for number in range(800):
        tasks.append(asyncio.create_task(team.adecide(f"q{number}", FRUIT)))
        await asyncio.sleep(0.004)
    results = await asyncio.gather(*tasks, return_exceptions=True)
    answered = {f"q{number}" for number, result in enumerate(results) if isinstance(result, Decision)}
    assert all(isinstance(result, Decision | DeadlineError) for result in results)
    assert len(answered) > 0.8 * len(decider.steps)
    # Most of the rest were refused before even the curator saw them.
    assert len(curator.steps) < 400 + len(answered) / 2


async def test_short_calls_pass_a_long_one_which_stops_when_it_is_abandoned():
    model = Stepping("m")
    team = Team(stages=[{"member": "m"}], bind={"m": model})
    long = asyncio.create_task(team.adecide("x" * 300_000, FRUIT))
    await until(lambda: model.steps)
    await team.adecide("short", FRUIT)
    assert not long.done()
    long.cancel()
    await until(lambda: not model.batcher._working)
    assert len(model.steps) < 1_000


async def test_a_long_call_that_cannot_finish_is_refused_early():
    model = Stepping("m")
    with pytest.raises(OverloadedError, match="shorten the text"):
        await Team(stages=[{"member": "m"}], bind={"m": model}).adecide("x" * 1_900_000, FRUIT)
    assert len(model.steps) < 500


@pytest.mark.parametrize("family", ["llama", "t5", "gpt_neox", "embed"])
async def test_a_call_that_was_interrupted_gets_the_same_scores(family, tmp_path, monkeypatch):
    monkeypatch.setattr("curatedecide.backend.replies.LEAST_LABEL_MASS", 0)
    is_embedder = family == "embed"
    spec = "embed:sentence-transformers/all-MiniLM-L6-v2" if is_embedder else f"hf:{tiny_models.save(tmp_path, family)}"
    scorer, reference, order = load_scorer(spec), load_scorer(spec, {"device": "cpu"}), []
    questions = ["Which of these fruits? " * (300 if is_embedder else 80), "Which?"]

    async def ask(question):
        DEADLINE.set(time.monotonic() + 600)
        scores = await scorer.score(request(question))
        order.append(question)
        return scores.logprobs

    await scorer.prepare()
    monkeypatch.setattr("curatedecide.backend.batching.GATHERING_SECONDS", 0.1)
    together = await asyncio.gather(*map(ask, questions))
    assert order == questions[::-1]
    alone = [(await reference.score(request(question))).logprobs for question in questions]
    assert np.array(together) == pytest.approx(np.array(alone), abs=1e-3)


async def test_a_hung_function_starves_no_team_not_even_its_own():
    released = threading.Event()

    def sometimes(question, names):
        return released.wait() if question.startswith("hang") else names[0]

    team, other = (Team(curator=FakeScorer(), decider=one) for one in (sometimes, lambda _, names: names[0]))
    hung = [asyncio.create_task(team.adecide(f"hang {number}", FRUIT)) for number in range(WORKERS + 40)]
    try:
        await asyncio.sleep(0.05)
        assert isinstance(await other.adecide("q", FRUIT, timeout=10), Decision)
        for task in hung:
            task.cancel()
        assert isinstance(await team.adecide("q", FRUIT, timeout=10), Decision)
    finally:
        released.set()
