import asyncio

import pytest

# ADK exports no telemetry unless it is given an exporter.
pytest.importorskip("google.adk")

from google.adk import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool, exit_loop
from google.adk.tools.base_toolset import BaseToolset
from google.genai import types
from pydantic import Field

from curatedecide.errors import ConfigError, MemberError
from curatedecide_adk import team_tools, team_transfer
from tests.agent_frameworks.support import LONG_REQUEST, failing_team, reading_team, run_example
from tests.helpers import FRUIT
from tests.serve.conftest import in_a_thread

pytestmark = pytest.mark.filterwarnings(r"ignore:\[EXPERIMENTAL\]:UserWarning")

IMAGE = types.Part.from_bytes(data=b"0", mime_type="image/png")


class Script(BaseLlm):
    """Makes the calls in `steps`, and after those, replies."""

    model: str = "script"
    steps: list = Field(default_factory=list)
    offered: list = Field(default_factory=list)

    async def generate_content_async(self, llm_request, stream=False):
        groups = llm_request.config.tools or ()
        self.offered.append([tool.name for group in groups for tool in group.function_declarations or ()])
        part = self.steps.pop(0) if self.steps else types.Part(text="Done.\nAnything else?")
        yield LlmResponse(content=types.Content(role="model", parts=[part]))


def call(name, **arguments):
    return types.Part.from_function_call(name=name, args=arguments)


@pytest.fixture(params=["sync", "async"])
def chat(request):
    """Gives a function that sends an agent one turn after another, and returns each turn's events."""

    def start(agent):
        runner = InMemoryRunner(agent)
        session = asyncio.run(runner.session_service.create_session(app_name=runner.app_name, user_id="u"))

        async def gather(**turn):
            return [event async for event in runner.run_async(**turn)]

        def say(part):
            message = types.Content(role="user", parts=[types.Part(text=part) if isinstance(part, str) else part])
            turn = {"user_id": "u", "session_id": session.id, "new_message": message}
            return list(runner.run(**turn)) if request.param == "sync" else asyncio.run(gather(**turn))

        return say

    return start


def triage(callback, llm=None, **options):
    desks = [Agent(name=name, description=f"For {name}", model=Script(), **options) for name in ("tech", "billing")]
    return Agent(name="triage", model=llm or Script(), sub_agents=desks, before_model_callback=callback)


def fruit(**options):
    def tool(name):
        def buy() -> str:
            """Buy one."""
            return "bought"

        buy.__name__ = name
        return FunctionTool(buy, **options)

    return [tool(name) for name in FRUIT]


def test_the_docs_example():
    run_example("Google ADK", llm := Script())
    assert [set(names) for names in llm.offered] == [{"transfer_to_agent", "refund"}]


def test_the_docs_workflow_on_a_served_team():
    with in_a_thread(reading_team()[0]) as client:
        names = run_example("Google ADK", Script(), 1, ("http://localhost:8000", str(client.base_url)))
        runner = InMemoryRunner(node=names["workflow"])
        turns = [asyncio.run(runner.run_debug(text, session_id=text, quiet=True)) for text in ("billing", "tech", "hm")]
    assert [events[-1].author for events in turns] == ["billing", "tech", "person"]


def test_each_turn_is_routed_with_no_model_call(chat):
    team, requests = reading_team()
    say = chat(root := triage(team_transfer(team), disallow_transfer_to_parent=True))
    assert [say(text)[-1].author for text in ("billing", "tech")] == ["billing", "tech"]
    assert root.model.offered == []
    assert {option[:2] for option in requests[0].options} == {("tech", "For tech"), ("billing", "For billing")}
    history = [tuple(message) for message in requests[-1].history]
    assert history == [("user", "billing"), ("assistant", "Done.\nAnything else?")]


@pytest.mark.parametrize("message", ["hm", IMAGE], ids=["abstains", "no text"])
@pytest.mark.parametrize("fallback", ["billing", None])
def test_the_fallback(chat, message, fallback):
    say = chat(triage(team_transfer(reading_team()[0], fallback=fallback), disallow_transfer_to_parent=True))
    assert [say(one)[-1].author for one in ("tech", message)] == ["tech", fallback or "triage"]


def test_a_turn_that_is_handed_back_goes_to_the_model(chat):
    root = triage(team_transfer(reading_team()[0]))
    root.sub_agents[0].model.steps = [call("transfer_to_agent", agent_name="triage")]
    assert chat(root)("tech")[-1].author == "triage"
    assert len(root.sub_agents[0].model.offered) == 1


def test_a_sub_agent_that_is_called_as_a_tool_is_no_option(chat):
    team, requests = reading_team()
    agents = [Agent(name="tech"), Agent(name="billing"), Agent(name="sums", mode="single_turn")]
    root = Agent(name="triage", model=Script(), sub_agents=agents, before_model_callback=team_transfer(team))
    assert chat(root)("sums")[-1].author == "triage"
    assert {option.name for option in requests[0].options} == {"tech", "billing"}


async def test_faults_reach_the_caller():
    for callback, error, problem in [
        (team_transfer(reading_team()[0], fallback="sales"), ConfigError, "fallback 'sales'"),
        (team_tools(reading_team()[0], always_include=["yam"]), ConfigError, "names 'yam'"),
        (team_transfer(failing_team(OSError("down"))), MemberError, "down"),
    ]:
        with pytest.raises(error, match=problem):
            await InMemoryRunner(triage(callback)).run_debug("tech", quiet=True)


def test_tools_are_chosen_once_a_turn_and_kept_for_a_follow_up(chat):
    class Stall(BaseToolset):
        async def get_tools(self, readonly_context=None):
            return fruit()

    (team, requests), llm = reading_team(), Script(steps=[call("fig")])
    callback = team_tools(team, max_tools=1, always_include=["apple"])
    say = chat(Agent(name="shop", model=llm, tools=[Stall(), exit_loop], before_model_callback=callback))
    say(LONG_REQUEST)
    assert len(requests) == 1
    say("yes please")
    say("Leave that for now, I would much rather have a kiwi")
    assert llm.offered == [["apple", "fig", "exit_loop"]] * 3 + [["apple", "kiwi", "exit_loop"]]


@pytest.mark.parametrize("message", ["hm", IMAGE], ids=["abstains", "no text"])
def test_with_no_choice_every_tool_is_offered(chat, message):
    team, llm = reading_team()[0], Script()
    callbacks = [team_transfer(team), team_tools(team, max_tools=1)]
    chat(Agent(name="shop", model=llm, tools=fruit(), before_model_callback=callbacks))(message)
    assert llm.offered == [FRUIT]


def test_a_forced_tool_stays(chat):
    calling = types.FunctionCallingConfig(mode="ANY", allowed_function_names=["kiwi"])
    config = types.GenerateContentConfig(tool_config=types.ToolConfig(function_calling_config=calling))
    callback, llm = team_tools(reading_team()[0], max_tools=1), Script()
    agent = Agent(name="shop", model=llm, tools=fruit(), generate_content_config=config, before_model_callback=callback)
    chat(agent)("fig")
    assert llm.offered == [["fig", "kiwi"]]


def test_a_confirmed_call_is_carried_out(chat):
    callback, llm = team_tools(reading_team()[0], max_tools=1), Script(steps=[call("fig")])
    say = chat(Agent(name="shop", model=llm, tools=fruit(require_confirmation=True), before_model_callback=callback))
    asked = [one for event in say("fig") for one in event.get_function_calls()][-1]
    answer = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": True})
    events = say(types.Part(function_response=answer))
    assert [one.response for event in events for one in event.get_function_responses()] == [{"result": "bought"}]
    assert llm.offered == [["fig"]] * 2
