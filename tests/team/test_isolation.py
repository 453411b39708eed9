"""One caller's data never reaches another, through a merged call or a cache."""

import asyncio
from contextvars import ContextVar

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableLambda
from langgraph.config import get_config
from langgraph.graph import START, MessagesState, StateGraph

from curatedecide import FakeScorer, Scores, Team, load_scorer
from curatedecide.concurrency.backlog import DEADLINE
from curatedecide.errors import MemberError, OverloadedError
from curatedecide.frameworks import ToolSelector
from curatedecide_langchain import TeamToolSelectorMiddleware
from curatedecide_langgraph import proposers_node
from tests.backends.test_remote import every_backend
from tests.fitting.messages import Words
from tests.frameworks.test_langchain import TOOLS, Recording
from tests.helpers import FRUIT

USER = ContextVar("user")
USERS = ["fig", "kiwi"]


async def call_as_each_user(function):
    async def call_as(user):
        USER.set(user)
        return await function()

    return await asyncio.gather(*map(call_as, USERS), return_exceptions=True)


def score_for_user(question, names):
    return [0.0 if name == USER.get() else -9.0 for name in names]


async def score_for_user_async(question, names):
    await asyncio.sleep(0.01)
    return score_for_user(question, names)


class UserScorer(FakeScorer):
    """Its base class is pure, and it is not."""

    async def score(self, request):
        return Scores(await score_for_user_async(request.question, [option.name for option in request.options]))


def build_team(member):
    return Team(stages=[{"member": "member"}], bind={"member": member})


@pytest.mark.parametrize("member", [score_for_user, score_for_user_async, UserScorer()])
async def test_member_that_reads_context_is_called_for_each_caller(member):
    team = build_team(member)
    decisions = await call_as_each_user(lambda: team.adecide("My favourite?", FRUIT))
    assert [decision.choice for decision in decisions] == USERS


@pytest.mark.parametrize("kind", ["function", "runnable", "graph"])
async def test_concurrent_graph_runs_get_their_own_answers(kind):
    async def get_balance(_):
        await asyncio.sleep(0.05)
        return f"Balance of {get_config()['configurable']['user']}"

    async def reply(state):
        return {"messages": [AIMessage(await get_balance(state))]}

    agent = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile()
    proposer = {"function": get_balance, "runnable": RunnableLambda(get_balance), "graph": agent}[kind]
    node = proposers_node(Team(proposers=[proposer, proposer]))
    graph = StateGraph(MessagesState).add_node("answer", node).add_edge(START, "answer").compile()
    results = await asyncio.gather(
        *(graph.ainvoke({"messages": ["My balance?"]}, {"configurable": {"user": user}}) for user in USERS)
    )
    assert [result["messages"][-1].content for result in results] == [f"Balance of {user}" for user in USERS]


async def test_sync_call_inside_a_member_keeps_the_callers_context():
    inner_team = build_team(score_for_user)

    async def delegate(question, names):
        return inner_team.decide(question, names).choice

    team = build_team(delegate)
    decisions = await call_as_each_user(lambda: asyncio.to_thread(team.decide, "My favourite?", FRUIT))
    assert [decision.choice for decision in decisions] == USERS


@every_backend
async def test_model_specs_still_merge_identical_calls(serve, spec):
    async with build_team(spec.format(serve(delay=0.05).url)) as team:
        decisions = await asyncio.gather(*(team.adecide("q", FRUIT) for _ in range(5)))
    assert sum(decision.replies[0].merged for decision in decisions) == 4


@pytest.mark.parametrize("scheme", ["hf", "embed", "rerank", "litellm-embed"])
def test_other_model_specs_are_pure(scheme):
    assert load_scorer(f"{scheme}:openai/model").is_pure


async def test_overload_error_is_not_shared_with_a_caller_that_has_more_time():
    class BusyScorer(FakeScorer):
        is_pure = True

        async def score(self, request):
            await asyncio.sleep(0.01)
            if DEADLINE.get():
                raise OverloadedError(self.name, "is too busy")
            return await super().score(request)

    team = build_team(BusyScorer({"fig": 0}))
    calls = (team.adecide("q", FRUIT, timeout=timeout) for timeout in (5, None))
    refused, decision = await asyncio.gather(*calls, return_exceptions=True)
    assert (type(refused), decision.choice) == (OverloadedError, "fig")


async def test_custom_embedders_error_stays_with_its_caller():
    class TenantEmbedder(Words):
        async def embed(self, texts, kind):
            await asyncio.sleep(0.01)
            if USER.get() == "fig" and "plum" in texts:
                raise PermissionError("the account of fig is suspended")
            return await super().embed(texts, kind)

    team = build_team(TenantEmbedder())
    refused, decision = await call_as_each_user(lambda: team.adecide("plum plum", FRUIT))
    assert (type(refused), decision.choice) == (MemberError, "plum")


async def test_tool_selector_with_no_run_key_reuses_no_impure_ranking():
    selector = ToolSelector(build_team(score_for_user), 1, (), 20)
    for user in USERS:
        USER.set(user)
        assert await selector.select([("user", "My usual")], dict.fromkeys(FRUIT)) == {user}


def test_tool_ranking_of_an_impure_team_is_reused_only_within_its_run():
    callers = []

    def score_for_configured_user(question, names):
        callers.append(user := get_config()["configurable"]["user"])
        return [0.0 if name == user else -9.0 for name in names]

    tool_calls = [AIMessage("", tool_calls=[{"name": user, "args": {}, "id": "1"}]) for user in USERS]
    model = Recording(messages=iter([tool_calls[0], "Done.", tool_calls[1], "Done."]), offered=[])
    middleware = TeamToolSelectorMiddleware(build_team(score_for_configured_user), max_tools=1)
    agent, message = create_agent(model, TOOLS, middleware=[middleware]), HumanMessage("My usual", id="1")
    for user in USERS:
        agent.invoke({"messages": [message]}, {"configurable": {"user": user}})
    assert (model.offered, callers) == ([["fig"], ["fig"], ["kiwi"], ["kiwi"]], USERS)
