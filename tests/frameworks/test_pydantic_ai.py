import asyncio
from typing import Literal

import pytest
from pydantic import BaseModel, Field
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, FunctionToolset, Tool
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel

from curatedecide import FakeScorer, Team
from curatedecide_pydantic_ai import TeamModel, team_toolset
from tests.helpers import FRUIT


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "async":
        yield lambda agent, prompt, **options: asyncio.run(agent.run(prompt, **options))
        return
    # run_sync takes the thread's loop, and leaves it open.
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    yield lambda agent, prompt, **options: agent.run_sync(prompt, **options)
    loop.close()
    asyncio.set_event_loop(None)


class Ticket(BaseModel):
    desk: Literal["billing", "tech"] = Field(description="Which desk should take it?")
    urgent: bool = Field(description="Is it urgent?")


def test_a_team_is_the_agents_model(run):
    scorer = FakeScorer({"tech": 0, "yes": 0})
    result = run(Agent(TeamModel(Team(curator=scorer, decider=scorer)), output_type=Ticket), "It broke")
    assert result.output == Ticket(desk="tech", urgent=True)
    assert all("It broke" in request.question for request in scorer.requests)
    assert any("Is it urgent?" in request.instruction for request in scorer.requests)


def test_a_failed_team_hands_over_to_a_fallback_model(run):
    broken, sound = FakeScorer(error=OSError("down")), FakeScorer({"billing": 0, "no": 0})
    model = FallbackModel(*(TeamModel(Team(curator=scorer, decider=scorer)) for scorer in (broken, sound)))
    assert run(Agent(model, output_type=Ticket), "Refund me").output == Ticket(desk="billing", urgent=False)


def test_the_toolset_is_narrowed_once_a_turn(run):
    offered, curator = [], FakeScorer({"fig": 0, "kiwi": -1, "plum": -2})

    def model(messages, info):
        offered.append([tool.name for tool in info.function_tools])
        return ModelResponse([ToolCallPart("fig", {}) if len(offered) == 1 else TextPart("Bought.")])

    tools = FunctionToolset([Tool(lambda: "done", name=name, description=f"Buy a {name}") for name in FRUIT])
    toolset = team_toolset(Team(curator=curator, decider=FakeScorer({})), tools, max_tools=2, always_include=["apple"])
    agent = Agent(FunctionModel(model), toolsets=[toolset])
    first = run(agent, "A fig")
    run(agent, "And a kiwi", message_history=first.all_messages())
    assert offered == [["apple", "fig", "kiwi"]] * 3
    assert [(request.question, len(request.history)) for request in curator.requests] == [
        ("A fig", 0),
        ("And a kiwi", 2),
    ]


def test_an_approved_call_runs_when_the_run_resumes_with_a_new_prompt(run):
    bought = []

    def mentions(question, names):
        return [9.0 * (name in question) for name in names]

    def model(messages, info):
        return ModelResponse([ToolCallPart("fig", {}, "call") if len(messages) == 1 else TextPart("Done.")])

    def tool(name):
        return Tool(lambda: bought.append(name), name=name, description="Buy it", requires_approval=name == "fig")

    toolset = team_toolset(
        Team(curator=mentions, decider=mentions), FunctionToolset(list(map(tool, FRUIT))), max_tools=1
    )
    agent = Agent(FunctionModel(model), toolsets=[toolset], output_type=[str, DeferredToolRequests])
    paused = run(agent, "A fig")
    approval = DeferredToolResults(approvals={"call": True})
    run(
        agent,
        "After that I would like to hear all about the kiwi",
        message_history=paused.all_messages(),
        deferred_tool_results=approval,
    )
    assert bought == ["fig"]
