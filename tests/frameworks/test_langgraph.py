import asyncio
import json
import subprocess
import sys
from dataclasses import dataclass, field
from typing import TypedDict

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy
from pydantic import BaseModel

from curatedecide import FakeScorer, Team
from curatedecide.errors import ConfigError, InputError, RejectedError
from curatedecide_langgraph import decision_node, router_node
from tests.helpers import FRUIT


class DictState(TypedDict, total=False):
    question: str
    options: list[str]
    decision: dict


class ModelState(BaseModel):
    question: str
    options: list[str]
    decision: dict | None = None


@dataclass
class DataState:
    question: str
    options: list[str]
    decision: dict = field(default_factory=dict)


def mentions(question, names):
    return [3.0 * (name in question) for name in names]


def one_node(node, state=DictState, checkpointer=None, **options):
    return StateGraph(state).add_node("choose", node, **options).add_edge(START, "choose").compile(checkpointer)


@pytest.fixture(params=["sync", "async"])
def run(request):
    return lambda graph, *given: graph.invoke(*given) if request.param == "sync" else asyncio.run(graph.ainvoke(*given))


@pytest.mark.parametrize("state", [DictState, ModelState, DataState])
def test_the_decision_is_checkpointed_as_plain_json(state, run):
    graph = one_node(decision_node(Team(curator=mentions, decider=mentions)), state, InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    decision = run(graph, {"question": "a kiwi", "options": FRUIT}, config)["decision"]
    assert decision["choice"] == "kiwi"
    assert graph.get_state(config).values["decision"] == decision == json.loads(json.dumps(decision))


def test_batches():
    graph = one_node(decision_node(Team(curator=mentions, decider=mentions)))
    states = [{"question": name, "options": FRUIT} for name in FRUIT]
    for results in (graph.batch(states), asyncio.run(graph.abatch(states))):
        assert [result["decision"]["choice"] for result in results] == FRUIT


def test_keys_can_be_renamed_and_options_computed(run):
    class State(TypedDict):
        text: str
        stock: int
        pick: dict

    node = decision_node(
        Team(curator=mentions, decider=mentions),
        question_key="text",
        options=lambda state: FRUIT[: state["stock"]],
        output_key="pick",
    )
    assert run(one_node(node, State), {"text": "pear or kiwi", "stock": 3})["pick"]["choice"] == "pear"


def test_a_missing_key_is_an_error_before_any_model_is_paid(run):
    model = FakeScorer()
    team = Team(curator=model, decider=model)
    with pytest.raises(ConfigError, match="no 'verdict'"):
        run(one_node(decision_node(team, output_key="verdict")), {"question": "q", "options": FRUIT})
    with pytest.raises(InputError, match="no 'options'"):
        run(one_node(decision_node(team)), {"question": "q"})
    assert not model.requests


def test_the_graphs_retry_policy_adds_no_second_layer():
    model = FakeScorer(error=RejectedError("m", "401"))
    with pytest.raises(RejectedError):
        one_node(decision_node(Team(curator=model, decider=model)), retry_policy=RetryPolicy()).invoke(
            {"question": "q", "options": FRUIT}
        )
    assert len(model.requests) == 1


def desks(node, state=MessagesState, names=("billing", "tech", "person")):
    graph = StateGraph(state).add_node("route", node).add_edge(START, "route")
    for name in names:
        graph.add_node(name, lambda _, name=name: {"messages": [("ai", name)]})
    return graph.compile()


def test_the_router_reads_the_conversation_and_draws_its_routes(run):
    decider = FakeScorer({"billing": 0, "tech": 0})
    graph = desks(
        router_node(
            Team(curator=mentions, decider=decider),
            {"billing": "Charges", "tech": "Faults"},
            min_confidence=0.7,
            fallback="person",
        )
    )
    assert {edge.target for edge in graph.get_graph().edges if edge.source == "route"} == {"billing", "tech", "person"}
    said = [("user", "billing"), ("ai", "Anything else?"), ("user", [{"type": "text", "text": "tech"}])]
    assert run(graph, {"messages": said})["messages"][-1].content == "tech"
    assert decider.requests[0].history == (("user", "billing"), ("assistant", "Anything else?"))
    assert run(graph, {"messages": [("user", "hm")]})["messages"][-1].content == "person"


IMAGE = ("user", [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}])


@pytest.mark.parametrize("said", [[IMAGE], [("user", "billing"), ("ai", "Done."), IMAGE], [("user", " ")]])
def test_a_turn_with_no_text_abstains(run, said):
    class State(MessagesState):
        decision: dict

    model = FakeScorer()
    team = Team(curator=model, decider=model)
    for fallback in ("person", None):
        result = run(desks(router_node(team, ["billing", "tech"], fallback=fallback), State), {"messages": said})
        assert (result["decision"]["route"], result["decision"]["abstained"]) == (fallback or END, True)
        assert len(result["messages"]) == len(said) + bool(fallback)
    written = decision_node(team).invoke({"question": said, "options": FRUIT})["decision"]
    assert (written["abstained"], written["choice"]) == (True, None)
    assert not model.requests


def test_a_message_that_the_team_cannot_read_goes_to_the_fallback(run):
    team = Team(stages=[{"member": "embed:sentence-transformers/all-MiniLM-L6-v2"}])
    graph = desks(router_node(team, ["billing", "tech"], fallback="person"))
    assert run(graph, {"messages": ["我想退款，订单迟迟没有送达"]})["messages"][-1].content == "person"


def test_routes_can_come_from_the_state_and_an_unknown_one_is_an_error(run):
    class State(MessagesState):
        routes: list[str]
        decision: dict

    team = Team(curator=mentions, decider=mentions)
    graph = desks(router_node(team, "routes", targets={"refund": "billing", "bye": END}), State)
    result = run(graph, {"messages": [("user", "refund")], "routes": ["refund", "tech", "bye"]})
    assert (result["messages"][-1].content, result["decision"]["route"]) == ("billing", "billing")
    with pytest.raises(ConfigError, match="'sales' is not a node"):
        run(graph, {"messages": [("user", "tech")], "routes": ["tech", "sales"]})
    with pytest.raises(ValueError, match="sales"):
        desks(router_node(team, ["tech", "sales"]))


@pytest.mark.parametrize("is_async", [False, True])
def test_events_are_streamed_and_inner_model_calls_are_not(is_async):
    team = Team(curator=mentions, decider=GenericFakeChatModel(messages=iter(["B"])), k=2)
    graph, state = one_node(decision_node(team)), {"question": "pear or fig", "options": FRUIT}

    async def collect():
        return [event async for event in graph.astream(state, stream_mode=["custom", "messages"])]

    events = asyncio.run(collect()) if is_async else list(graph.stream(state, stream_mode=["custom", "messages"]))
    assert [mode for mode, _ in events] == ["custom", "custom"]
    assert events[0][1] == {"event": "shortlist", "shortlist": ["pear", "fig"]}
    assert events[1][1]["decision"]["choice"] == "fig"


def test_a_person_decides_and_a_bad_answer_asks_again(run):
    curator = FakeScorer({"pear": 0, "fig": -1})
    graph = one_node(decision_node(Team(curator=curator, decider="human", k=2)), checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    (asked,) = run(graph, {"question": "q", "options": FRUIT}, config)["__interrupt__"]
    assert (asked.value["shortlist"], asked.value["probabilities"]) == (
        ["pear", "fig"],
        pytest.approx([0.731, 0.269], abs=1e-3),
    )
    for bad in ("apple", 1, {"index": 0}):
        assert "error" in run(graph, Command(resume=bad), config)["__interrupt__"][0].value
    assert run(graph, Command(resume=" Fig"), config)["decision"]["choice"] == "fig"
    assert len(curator.requests) == 1


RESTARTING = """
import sys
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from tests.frameworks.test_langgraph import *

curator = FakeScorer({"pear": 0, "fig": -1})
with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    graph = one_node(decision_node(Team(curator=curator, decider="human", k=2)), checkpointer=saver)
    given = Command(resume=sys.argv[2]) if sys.argv[2] else {"question": "q", "options": FRUIT}
    result = graph.invoke(given, {"configurable": {"thread_id": "1"}})
print(len(curator.requests), result.get("decision", {}).get("choice"))
"""


def test_a_person_can_answer_after_a_restart(tmp_path):
    def process(answer):
        return subprocess.check_output(
            [sys.executable, "-c", RESTARTING, tmp_path / "graph.db", answer], text=True
        ).strip()

    assert [process(answer) for answer in ("", "durian", "fig")] == ["1 None", "0 None", "0 fig"]


@pytest.mark.parametrize("name", ["READER", "NODE_CHANNEL"])
def test_a_change_to_langgraphs_private_names_refuses_no_graph(name, run, monkeypatch):
    graph = desks(router_node(Team(curator=mentions, decider=mentions), lambda _: ["billing", "tech", "nowhere"]))
    with pytest.raises(ConfigError, match="'nowhere' is not a node"):
        run(graph, {"messages": ["tech"]})
    monkeypatch.setattr(f"curatedecide_langgraph.channels.{name}", "renamed {}")
    assert run(graph, {"messages": ["tech"]})["messages"][-1].content == "tech"
