import asyncio
import itertools
import multiprocessing
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pyarrow as pa
import pytest

from curatedecide import Decision, FakeScorer, Team
from curatedecide.errors import DeadlineError, InputError, MemberError, UnavailableError
from tests.helpers import FRUIT


def remote(url, **settings):
    return Team(curator=f"vllm:small@{url}", decider=f"vllm:large@{url}", **settings)


def sockets_to(server):
    port = int(server.url.rpartition(":")[2])
    return [one for one in psutil.Process().net_connections() if one.raddr and one.raddr.port == port]


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_sync_calls_work_under_a_running_loop_and_inside_a_member():
    inner = Team(curator=FakeScorer(), decider=FakeScorer({"fig": 0}), k=7)

    async def nested(question, names):
        return inner.decide(question, names).choice

    assert Team(curator=FakeScorer(), decider=nested, k=7).decide("q", FRUIT).choice == "fig"


def test_one_team_serves_threads_and_loops_within_its_limit_and_leaves_no_socket(serve):
    server = serve(delay=0.01)
    team = Team(curator=f"vllm:m@{server.url}", decider=FakeScorer({}), backend={"concurrency": 3})

    def work(thread):
        items = [(f"{thread} {number} '{FRUIT[number % 7]}'", FRUIT) for number in range(14)]
        return [decision.choice for decision in asyncio.run(team.adecide_many(items))]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [FRUIT * 2] * 4
    assert server.most_in_flight == 3
    assert not sockets_to(server)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_team_works_in_a_forked_worker():
    team = Team(curator=FakeScorer(), decider=FakeScorer({"fig": 0}), k=7)
    team.decide("q", FRUIT)
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    worker = context.Process(target=lambda: results.put(team.decide("q", FRUIT).choice), daemon=True)
    worker.start()
    worker.join(20)
    assert (worker.exitcode, results.get()) == (0, "fig")


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_forked_workers_draw_their_own_samples():
    team, context = Team(curator=FakeScorer(), decider=FakeScorer(), temperature=1), multiprocessing.get_context("fork")
    seeds = context.SimpleQueue()
    for _ in range(2):
        context.Process(target=lambda: seeds.put(team.begin("q", FRUIT)["seed"]), daemon=True).start()
    assert seeds.get() != seeds.get()


def first(question, names):
    return names[0]


def test_a_team_can_be_sent_to_another_process():
    team = Team(curator=FakeScorer({"fig": 0}), decider=first, k=1)
    team.decide("q", FRUIT)
    assert pickle.loads(pickle.dumps(team)).decide("q", FRUIT).choice == "fig"


async def test_the_rate_limit_spaces_calls_out(server):
    async with Team(curator=f"vllm:m@{server.url}", decider="human", k=1, backend={"rate": 100}) as team:
        await team.adecide("warm", FRUIT[:2])
        started = time.monotonic()
        await team.adecide_many([(f"q{number}", FRUIT[:2]) for number in range(30)])
    assert time.monotonic() - started > 0.27


async def test_identical_calls_are_merged_and_outlive_the_first_caller():
    curator = FakeScorer(delay=0.05)
    team = Team(curator=curator, decider=FakeScorer(), k=1)
    decisions = await asyncio.gather(*[team.adecide("q", FRUIT) for _ in range(20)])
    assert len(curator.requests) == sum(decision.usage.calls for decision in decisions) == 1

    first, second = (asyncio.create_task(team.adecide("q", FRUIT)) for _ in range(2))
    await asyncio.sleep(0.01)
    first.cancel()
    assert (await second).choice == decisions[0].choice


async def test_a_stream_reads_no_further_than_its_consumer_and_leaves_no_task():
    taken = itertools.count()
    team, before = Team(curator=FakeScorer(), decider=FakeScorer(delay=0.001)), asyncio.all_tasks()
    stream = team.astream(((f"q{next(taken)}", FRUIT) for _ in itertools.count()), concurrency=8)
    for _ in range(50):
        await anext(stream)
    await asyncio.sleep(0.05)
    await stream.aclose()
    assert next(taken) <= 58
    assert asyncio.all_tasks() == before


async def test_a_source_that_breaks_loses_no_result():
    async def source():
        yield "q", FRUIT
        raise OSError("the queue is gone")

    stream = Team(curator=FakeScorer(delay=0.01), decider=FakeScorer()).astream(source())
    assert isinstance((await anext(stream))[1], Decision)
    with pytest.raises(OSError, match="queue"):
        await anext(stream)


def test_one_failure_in_a_batch_loses_no_other_result():
    team = Team(curator=lambda question, names: [1 / len(question.strip("!"))] * len(names), decider=FakeScorer())
    results = team.decide_many([("a", FRUIT), ("!", FRUIT), ("b", []), "oops", ("c", FRUIT)])
    assert list(map(type, results)) == [Decision, MemberError, InputError, InputError, Decision]
    assert str(pickle.loads(pickle.dumps(results[1]))) == str(results[1])


async def test_a_batch_is_not_made_late_by_its_own_queue_at_a_local_model(server):
    local = FakeScorer(delay=1.2)
    local.is_local = True
    async with Team(curator=local, decider=f"vllm:m@{server.url}", k=7, timeout=1) as team:
        with pytest.raises(DeadlineError, match="fewer decisions at once"):
            await team.adecide("q", FRUIT)
        server.script.append("hang")
        results = await team.adecide_many([("a", FRUIT), ("b", FRUIT)])
    (late,) = [result for result in results if not isinstance(result, Decision)]
    assert (type(late), late.model) == (DeadlineError, team.members[1])


async def test_the_deadline_and_cancellation_reach_the_server(server):
    server.script.extend(["hang", "hang"])
    async with remote(server.url, backend={"concurrency": 1}) as team:
        assert team.timeout == 60
        await team.scorers[team.members[1]].fingerprint()
        with pytest.raises(DeadlineError, match="small"):
            await team.adecide("q", FRUIT, timeout=1)
        tasks = [asyncio.create_task(team.adecide(f"q{number}", FRUIT)) for number in range(3)]
        await until(lambda: len(server.calls) == 2)
        for task in tasks:
            task.cancel()
        await until(lambda: server.cancelled == 2)
        assert (await team.adecide("'fig'", FRUIT)).choice == "fig"
    await until(lambda: not sockets_to(server))


@pytest.mark.parametrize("combine", ["pool", "decider", "confidence"])
@pytest.mark.parametrize("trouble", [{"error": UnavailableError("broken", "down")}, {"delay": 30}])
@pytest.mark.parametrize("seats", [("broken", "sound"), ("sound", "broken")])
def test_a_failure_raises_unless_fallback_is_set_and_then_it_shows(seats, trouble, combine):
    members = {"broken": FakeScorer(name="broken", **trouble), "sound": FakeScorer({"kiwi": 0})}
    settings = {"curator": members[seats[0]], "decider": members[seats[1]], "combine": combine, "timeout": 0.3}
    with pytest.raises(MemberError, match="broken"):
        Team(**settings).decide("q", FRUIT)
    decision = Team(**settings, fallback=True).decide("q", FRUIT)
    assert (decision.choice, decision.degraded) == ("kiwi", True)
    assert [reply.member for reply in decision.replies if reply.error] == ["broken"]


def test_a_skipped_curator_is_asked_when_the_decider_fails_and_no_survivor_is_an_error():
    broken = FakeScorer(error=ValueError("down"))
    team = Team(curator=FakeScorer({"pear": 0}), decider=broken, combine="decider", fallback=True)
    assert team.decide("q", FRUIT[:3]).choice == "pear"
    with pytest.raises(MemberError, match="down"):
        Team(curator=broken, decider=FakeScorer(error=ValueError("down")), fallback=True).decide("q", FRUIT)


class DataFrame:
    """Iterates as pandas does, over its column names."""

    @property
    def columns(self):
        return ["text", "label"]

    def __iter__(self):
        return iter(self.columns)


@pytest.mark.parametrize("items", ["ab", b"ab", {"a": 1}, {"a", "b"}, DataFrame(), pa.table({"text": ["a"]}), None])
def test_items_that_are_not_a_list_of_questions_are_refused(items):
    team = Team(curator=FakeScorer(), decider=FakeScorer(), options=FRUIT)
    for method in (team.decide_many, team.astream):
        with pytest.raises(InputError, match="items must be a list"):
            method(items)


def test_table_is_refused_as_options():
    with pytest.raises(InputError, match="options must be a list"):
        Team(curator=FakeScorer(), decider=FakeScorer()).decide("q", DataFrame())
