"""A used team in a forked child, and in a pickle."""

import multiprocessing
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from curatedecide import FakeScorer, Team, fit
from tests.backends.test_remote import SPECS
from tests.conftest import ROOT
from tests.helpers import FRUIT

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")

MINILM = "embed:sentence-transformers/all-MiniLM-L6-v2"
LATE, FIG = "My parcel has not come", "Which is 'fig'?"
LOCAL_SPECS = [MINILM, "hf:google/flan-t5-small", "rerank:cross-encoder/ms-marco-MiniLM-L6-v2"]
ALL_SPECS = [*LOCAL_SPECS, *SPECS, "embed:m@{}", "litellm-embed:hosted_vllm/m@{}/v1"]


@pytest.fixture(scope="module")
def router():
    return fit(ROOT / "examples" / "tickets.csv", models=[MINILM]).team()


def run_in_fork(function):
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    child = context.Process(target=lambda: results.put(function()))
    child.start()
    child.join(60)
    exit_code = child.exitcode
    child.kill()
    assert exit_code == 0
    return results.get()


def test_fork_straight_after_a_decision(router):
    for _ in range(20):
        expected = router.decide(LATE).probabilities
        assert run_in_fork(lambda: router.decide(LATE, timeout=10).probabilities) == pytest.approx(expected)


def test_fork_while_another_thread_is_deciding(router):
    stop = threading.Event()

    def decide_until_stopped():
        while not stop.is_set():
            router.decide_many([f"{LATE} {number}" for number in range(50)])

    with ThreadPoolExecutor() as pool:
        load = pool.submit(decide_until_stopped)
        try:
            assert [run_in_fork(lambda: router.decide(LATE).choice) for _ in range(4)] == ["delivery"] * 4
        finally:
            stop.set()
        load.result()


def test_child_does_not_inherit_the_parents_calls_in_flight(serve):
    server = serve(delay=1.0)
    team = Team(stages=[{"member": f"vllm:m@{server.url}"}], backend={"concurrency": 1}, timeout=10)
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(team.decide, FIG, FRUIT)
        while not server.calls:
            time.sleep(0.01)
        assert run_in_fork(lambda: team.decide(FIG, FRUIT).choice) == pending.result().choice == "fig"


@pytest.mark.parametrize("spec", ALL_SPECS)
def test_each_backend_survives_fork_and_pickle(server, spec):
    team = Team(stages=[{"member": spec.format(server.url)}])
    expected = pytest.approx(team.decide(FIG, FRUIT).probabilities, abs=1e-5)
    assert run_in_fork(lambda: team.decide(FIG, FRUIT).probabilities) == expected
    assert pickle.loads(pickle.dumps(team)).decide(FIG, FRUIT).probabilities == expected


def answer_42(question):
    return 42


def test_proposers_and_their_log_survive_pickle(tmp_path):
    team = Team(proposers=[answer_42, answer_42], decider=FakeScorer(), log=tmp_path / "log.jsonl")
    team.decide("q")
    assert pickle.loads(pickle.dumps(team)).decide("q").choice == "42"
    assert len((tmp_path / "log.jsonl").read_text().splitlines()) == 2


def test_used_router_works_in_a_spawned_pool(router):
    expected = router.decide(LATE)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        decision = pool.apply_async(router.decide, [LATE]).get(120)
    assert (decision.probabilities, decision.in_scope) == (
        pytest.approx(expected.probabilities, abs=1e-5),
        pytest.approx(expected.in_scope, abs=1e-5),
    )


class SlottedScorer(FakeScorer):
    __slots__ = ("threshold",)


def test_copy_of_a_scorer_keeps_its_slots_and_is_prepared_again():
    scorer = SlottedScorer()
    scorer.threshold, scorer.is_prepared = 0.5, True
    copy = pickle.loads(pickle.dumps(scorer))
    assert (copy.threshold, copy.name, copy.is_prepared) == (0.5, "fake", False)
