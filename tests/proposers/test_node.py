from collections import Counter

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from curatedecide import Team, run_sync
from curatedecide_langgraph import decision_node, proposers_node

THREAD, ASKED = {"configurable": {"thread_id": "1"}}, {"messages": ["What is 6 times 7?"]}
both_ways = pytest.mark.parametrize("is_async", [False, True])


class State(MessagesState, total=False):
    decision: dict


def graph_of(node, state=State, **options):
    return StateGraph(state).add_node("node", node).add_edge(START, "node").compile(**options)


def agent(reply, calls, name):
    def answer(state):
        calls[name] += 1
        return {"messages": [reply() if callable(reply) else reply]}

    return graph_of(answer, MessagesState)


async def run(graph, given, is_async):
    return await graph.ainvoke(given, THREAD) if is_async else graph.invoke(given, THREAD)


def test_graphs_chains_models_and_functions_propose_and_the_winner_is_streamed(server):
    winner = AIMessage("Six sevens.\nFinal answer: 13")
    proposers = [
        RunnableLambda(lambda question: len(question)),
        agent(winner, Counter(), "graph"),
        model := ChatOpenAI(model="m", base_url=f"{server.url}/v1", api_key="none", disable_streaming=True),
        lambda question: "13.0",
    ]
    graph = graph_of(proposers_node(Team(proposers=proposers)))
    events = list(graph.stream(ASKED, stream_mode=["custom", "messages", "values"]))
    run_sync(model.root_async_client.close())
    custom = [event for mode, event in events if mode == "custom"]
    assert ({event["answer"] for event in custom[:-1]} >= {"13", "13.0", "18"}, len(custom)) == (True, 5)
    assert [event[0].content for mode, event in events if mode == "messages"] == [winner.content]
    assert events[-1][1]["decision"] == custom[-1]["decision"]
    assert custom[-1]["decision"]["replies"][2]["reasoning"] == "I added them."


def test_the_same_tool_call_is_one_answer():
    def calling(identifier, **arguments):
        return agent(AIMessage("", tool_calls=[{"name": "add", "args": arguments, "id": identifier}]), Counter(), "")

    team = Team(proposers=[calling("1", a=9), calling("2", a=1, b=2), calling("3", b=2.0, a=1)])
    assert graph_of(proposers_node(team)).invoke(ASKED)["messages"][-1].tool_calls[0]["id"] == "2"


@both_ways
async def test_a_run_that_waits_for_a_person_asks_no_proposer_twice(is_async, tmp_path):
    calls = Counter()
    proposers = {name: agent(AIMessage(name), calls, name) for name in ("41", "42")}
    team = Team(proposers=proposers, decider="human", log=tmp_path / "log.jsonl")
    graph = graph_of(proposers_node(team), checkpointer=InMemorySaver())
    assert (await run(graph, ASKED, is_async))["__interrupt__"][0].value["shortlist"] == ["41", "42"]
    state = await run(graph, Command(resume="42"), is_async)
    assert (state["messages"][-1].content, calls) == ("42", {"41": 1, "42": 1})
    assert len((tmp_path / "log.jsonl").read_text().splitlines()) == 1


@both_ways
async def test_a_run_that_broke_asks_no_proposer_twice(is_async):
    calls = Counter()

    def judge(question, names):
        calls["judge"] += 1
        return names[1 // (calls["judge"] - 1)]

    team = Team(proposers={name: agent(AIMessage(name), calls, name) for name in "ab"}, decider=judge)
    graph = graph_of(proposers_node(team), checkpointer=InMemorySaver())
    with pytest.raises(Exception, match="ZeroDivisionError"):
        await run(graph, ASKED, is_async)
    assert (await run(graph, None, is_async))["decision"]["choice"] == "b"
    assert calls == {"a": 1, "b": 1, "judge": 2}


@both_ways
async def test_an_agents_own_interrupt_reaches_the_caller(is_async):
    calls = Counter()
    careful = agent(lambda: AIMessage(interrupt("May I?")), calls, "careful")
    team = Team(proposers=[careful, agent(AIMessage("42"), calls, "quick")])
    graph = graph_of(proposers_node(team), checkpointer=InMemorySaver())
    assert (await run(graph, ASKED, is_async))["__interrupt__"][0].value == "May I?"
    state = await run(graph, Command(resume="42"), is_async)
    assert (state["decision"]["shortlist"], state["decision"]["degraded"], calls["quick"]) == (["42"], False, 1)


def test_the_decision_node_takes_proposers_with_or_without_options():
    node = decision_node(Team(proposers=[lambda _: "B"]))
    states = {"question": "q"}, {"question": "q", "options": ["yes", "no"]}
    assert [node.invoke(state)["decision"]["choice"] for state in states] == ["B", "no"]


def test_a_team_that_abstains_adds_no_message():
    node = proposers_node(Team(proposers=[lambda _: 1, lambda _: 2], min_confidence=0.8))
    state = graph_of(node).invoke(ASKED)
    assert (len(state["messages"]), state["decision"]["abstained"]) == (1, True)
    assert node.invoke(ASKED)["decision"]["choice"] == "1"
