import asyncio
import os

import pytest

os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "true"
pytest.importorskip("agents")

from agents import (
    Agent,
    ModelSettings,
    Runner,
    RunState,
    SQLiteSession,
    WebSearchTool,
    function_tool,
    handoff,
)
from agents.testing import ScriptedModel, assistant_message, function_call
from pydantic import BaseModel

from curatedecide import FakeScorer, Team
from curatedecide.errors import ConfigError, MemberError
from curatedecide_openai_agents import TeamHandoffModel, TeamToolsModel
from tests.agent_frameworks.support import LONG_REQUEST, failing_team, reading_team, run_example
from tests.helpers import FRUIT

# The SDK's own warning, from a second `run_sync` on one loop.
pytestmark = pytest.mark.filterwarnings("ignore:asynchronous generator .*_computer_run_scope:ResourceWarning")

IMAGE = [{"role": "user", "content": [{"type": "input_image", "image_url": "data:image/png;base64,AA=="}]}]


@pytest.fixture
def loop():
    """`run_sync` takes the thread's loop, and leaves it open."""
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    yield loop
    loop.close()
    asyncio.set_event_loop(None)


@pytest.fixture(params=["sync", "async", "streamed"])
def run(request, loop):
    async def run_async(*arguments, **options):
        if request.param == "async":
            return await Runner.run(*arguments, **options)
        result = Runner.run_streamed(*arguments, **options)
        async for _ in result.stream_events():
            pass
        return result

    return Runner.run_sync if request.param == "sync" else lambda *a, **o: loop.run_until_complete(run_async(*a, **o))


def script(*steps):
    """A step is a call of the tool of that name, or with a full stop, a reply."""
    return ScriptedModel(
        [assistant_message(step) if step.endswith(".") else function_call(step, {}, call_id=f"{step}{index}")]
        for index, step in enumerate(steps)
    )


def desks():
    return [Agent(name, handoff_description=f"For {name}", model=script("Done.")) for name in ("tech", "billing")]


def fruit(**options):
    return [function_tool(lambda: "bought", name_override=name, **options) for name in FRUIT]


def offered(model):
    return [[tool.name for tool in call.tools] for call in model.calls]


def test_the_docs_example(loop):
    run_example("OpenAI Agents SDK", llm := script("Done."))
    assert offered(llm) == [["refund"]]


def test_the_team_hands_off_with_no_model_call(run):
    (team, requests), unused, (tech, billing), handed = reading_team(), script(), desks(), []
    handoffs = [tech, handoff(billing, on_handoff=handed.append), handoff(Agent("sales"), is_enabled=False)]
    result = run(Agent("triage", model=TeamHandoffModel(team, fallback=unused), handoffs=handoffs), "billing, please")
    assert (result.last_agent, result.final_output, len(handed), unused.calls) == (billing, "Done.", 1, ())
    assert {option[:2] for option in requests[0].options} == {("tech", "For tech"), ("billing", "For billing")}


@pytest.mark.parametrize("message", ["hm", [{"role": "user", "content": "tech"}, *IMAGE]], ids=["abstains", "no text"])
@pytest.mark.parametrize("kind", ["agent", "model"])
def test_the_fallback(run, message, kind):
    agents = desks()
    model = TeamHandoffModel(
        reading_team()[0], fallback=agents[1] if kind == "agent" else script("transfer_to_billing")
    )
    assert run(Agent("triage", model=model, handoffs=agents), message).last_agent is agents[1]


def test_each_turn_of_a_session_is_routed(run):
    (team, requests), agents, session = reading_team(), desks(), SQLiteSession("one")
    triage = Agent("triage", model=TeamHandoffModel(team, fallback=script()), handoffs=agents)
    assert [run(triage, text, session=session).last_agent for text in ("tech", "billing")] == agents
    assert [tuple(message) for message in requests[-1].history] == [("user", "tech"), ("assistant", "Done.")]
    session.close()


def test_a_turn_that_is_handed_back_goes_to_the_fallback(run):
    tech, billing = desks()
    triage = Agent("triage", model=TeamHandoffModel(reading_team()[0], fallback=billing), handoffs=[tech, billing])
    tech.model, tech.handoffs = script("transfer_to_triage"), [triage]
    assert run(triage, "tech").last_agent is billing
    assert len(tech.model.calls) == 1


def test_what_a_team_cannot_hand_off(run):
    class Reason(BaseModel):
        text: str

    (tech, billing), team = desks(), reading_team()[0]
    triage = Agent("triage", model=TeamHandoffModel(team, fallback=tech), handoffs=[tech, billing])
    with_input = handoff(billing, on_handoff=lambda _, reason: None, input_type=Reason)
    for handoffs, options, problem in [
        ([tech, with_input], {}, "takes input"),
        ([tech, handoff(tech, tool_name_override="again")], {}, "two are the same"),
        ([billing], {}, "fallback 'tech'"),
        ([tech, billing], {"previous_response_id": "resp_1"}, "use a session"),
    ]:
        with pytest.raises(ConfigError, match=problem):
            run(triage.clone(handoffs=handoffs), "tech", **options)
    with pytest.raises(MemberError, match="down"):
        run(triage.clone(model=TeamHandoffModel(failing_team(OSError("down")), fallback=tech)), "tech")


def test_a_name_is_not_a_model():
    with pytest.raises(ConfigError, match="an Agent or a Model"):
        TeamHandoffModel(reading_team()[0], fallback="tech")
    with pytest.raises(ConfigError, match="get_model"):
        TeamToolsModel(reading_team()[0], "gpt-5")


def test_tools_are_chosen_once_a_turn_and_kept_for_a_follow_up(run):
    (team, requests), llm = reading_team(), script("fig", "Sure.", "Bought.")
    model = TeamToolsModel(team, llm, max_tools=1, always_include=["apple"])
    agent = Agent("shop", model=model, tools=[*fruit(), WebSearchTool()], handoffs=desks())
    first = run(agent, LONG_REQUEST)
    assert len(requests) == 1
    run(agent, [*first.to_input_list(), {"role": "user", "content": "yes please"}])
    assert offered(llm) == [["apple", "fig", "web_search"]] * 3
    assert len(llm.last_call.handoffs) == 2


@pytest.mark.parametrize("message", ["hm", IMAGE], ids=["abstains", "no text"])
def test_with_no_choice_every_tool_is_offered(run, message):
    llm = script("Done.")
    run(Agent("shop", model=TeamToolsModel(reading_team()[0], llm, max_tools=1), tools=fruit()), message)
    assert offered(llm) == [FRUIT]


def test_a_forced_tool_stays(run):
    llm = script("Done.")
    model, forced = TeamToolsModel(reading_team()[0], llm, max_tools=1), ModelSettings(tool_choice="kiwi")
    run(Agent("shop", model=model, tools=fruit(), model_settings=forced), "fig")
    assert offered(llm) == [["fig", "kiwi"]]


async def test_an_approved_call_is_carried_out_though_the_choice_has_changed():
    def shop(choice, llm):
        team = Team(curator=FakeScorer({choice: 0}), decider=FakeScorer({choice: 0}))
        return Agent("shop", model=TeamToolsModel(team, llm, max_tools=1), tools=fruit(needs_approval=True))

    saved = (await Runner.run(shop("fig", script("fig")), "Fruit")).to_state().to_json()
    agent = shop("kiwi", llm := script("Done."))
    state = await RunState.from_json(agent, saved)
    state.approve(state.get_interruptions()[0])
    await Runner.run(agent, state)
    assert (llm.last_call.input[-1]["output"], offered(llm)) == ("bought", [["kiwi"]])


def test_the_wrapped_model_keeps_its_other_hooks():
    class Queueing(ScriptedModel):
        def get_live_input_mode(self):
            return "queue"

    assert TeamToolsModel(reading_team()[0], Queueing()).get_live_input_mode() == "queue"


def test_impure_teams_ranking_is_not_reused_by_another_run(run):
    favourites, llm = iter(["fig", "kiwi"]), script("Done.", "Done.")
    team = Team(stages=[{"member": "member"}], bind={"member": lambda question, names: next(favourites)})
    agent = Agent("shop", model=TeamToolsModel(team, llm, max_tools=1), tools=fruit())
    for _ in range(2):
        run(agent, "My usual")
    assert offered(llm) == [["fig"], ["kiwi"]]
