import asyncio
import os
import tempfile
import time
from importlib.util import find_spec

import pytest

# Only where CrewAI is installed: the library's own telemetry tests need OpenTelemetry on.
if find_spec("crewai"):
    STORAGE = tempfile.TemporaryDirectory()
    os.environ.update(
        CREWAI_DISABLE_TELEMETRY="true",
        CREWAI_DISABLE_TRACKING="true",
        CREWAI_DISABLE_VERSION_CHECK="true",
        CREWAI_TRACING_ENABLED="false",
        CREWAI_STORAGE_DIR=STORAGE.name,
        OTEL_SDK_DISABLED="true",
    )
pytest.importorskip("crewai")

from crewai import Agent, BaseLLM, Crew, Process, Task
from crewai.tools import tool
from pydantic import Field

from curatedecide.errors import ConfigError, MemberError
from curatedecide_crewai import TeamTask
from tests.agent_frameworks.support import failing_team, reading_team, run_example
from tests.helpers import FRUIT

# CrewAI reads fields that it has itself deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

DELEGATION = ["delegate_work_to_coworker", "ask_question_to_coworker"]


def teardown_module():
    STORAGE.cleanup()


class Script(BaseLLM):
    """Calls the tools in `steps`, and after those, replies."""

    delay: float = 0.0
    steps: list = Field(default_factory=list)
    offered: list = Field(default_factory=list)
    seen: list = Field(default_factory=list)

    def call(self, messages, tools=None, *_, **__):
        time.sleep(self.delay)
        self.offered.append([one["function"]["name"] for one in tools or ()])
        self.seen.append((list(messages), tools))
        if self.steps:
            return [{"id": "1", "type": "function", "function": {"name": self.steps.pop(0), "arguments": "{}"}}]
        return "Done."

    async def acall(self, *arguments, **options):
        return self.call(*arguments, **options)

    def supports_function_calling(self):
        return True


@pytest.fixture(params=["sync", "async"])
def kickoff(request):
    return lambda crew, **inputs: (
        crew.kickoff(inputs) if request.param == "sync" else asyncio.run(crew.akickoff(inputs))
    )


def fruit(names=FRUIT):
    def buy() -> str:
        """Buy one."""
        return "bought"

    return [tool(name)(buy) for name in names]


def agent(role, **options):
    return Agent(role=role, goal=f"For {role}", backstory="", llm=Script(model="script"), **options)


def task(description="{text}", **options):
    return TeamTask(description=description, expected_output="A reply", **options)


def takers(result):
    return [output.agent for output in result.tasks_output]


def test_the_docs_example():
    run_example("CrewAI", llm := Script(model="script"))
    assert llm.offered == [["refund"]]


@pytest.mark.parametrize("in_background", [False, True])
def test_the_chosen_agent_takes_the_task_with_its_own_tools(kickoff, in_background):
    team, requests = reading_team()
    tech, billing = agent("tech", tools=fruit(["fig"])), agent("billing", tools=fruit(["kiwi"]), allow_delegation=True)
    greet = Task(description="Greet", expected_output="A greeting", agent=tech)
    tasks = [greet, task(agent=tech, agent_team=team, context=[greet], async_execution=in_background)]
    assert takers(kickoff(Crew(agents=[tech, billing], tasks=tasks), text="billing"))[-1] == "billing"
    assert (tech.llm.offered, billing.llm.offered) == ([["fig"]], [["kiwi", *DELEGATION]])
    assert (requests[0].question, [message.content for message in requests[0].history]) == ("billing", ["Done."])
    assert {option[:2] for option in requests[0].options} == {("tech", "For tech"), ("billing", "For billing")}


def test_two_tasks_in_the_background_may_go_to_one_agent(kickoff):
    team, agents = reading_team()[0], [agent("tech"), agent("billing")]
    agents[1].llm.delay = 0.3
    tasks = [task(f"billing {n}", agent=agents[0], agent_team=team, async_execution=True) for n in range(2)]
    kickoff(Crew(agents=agents, tasks=[*tasks, Task(description="Sum up", expected_output="A line", agent=agents[0])]))
    assert [one.output.agent for one in tasks] == ["billing"] * 2


def test_a_role_from_yaml_is_read_without_its_line_break():
    agents = [agent("tech\n"), agent("billing\n")]
    crew = Crew(agents=agents, tasks=[task("billing", agent=agents[0], agent_team=reading_team()[0])])
    assert takers(crew.kickoff()) == ["billing\n"]


def test_the_fallback_is_the_tasks_agent_and_not_the_last_choice(kickoff):
    agents = [agent("tech"), agent("billing")]
    crew = Crew(agents=agents, tasks=[task(agent=agents[0], agent_team=reading_team()[0])])
    assert [takers(kickoff(crew, text=text))[0] for text in ("billing", "hm", "billing", " ")] == [
        "billing",
        "tech",
    ] * 2


def test_copies_of_a_crew_keep_the_teams():
    team, agents = reading_team()[0], [agent("tech", tools=fruit(["yam"])), agent("billing", tools=fruit())]
    crew = Crew(agents=agents, tasks=[task(agent=agents[0], agent_team=team, tool_team=team, max_tools=1)])
    results = crew.kickoff_for_each([{"text": "hm"}, {"text": "billing kiwi"}])
    assert [takers(result) for result in results] == [["tech"], ["billing"]]
    assert [one.llm.offered for one in agents] == [[["yam"]], [["kiwi"]]]


def test_a_copy_made_after_a_run_has_the_first_fallback():
    agents = [agent("tech", tools=fruit(["yam"])), agent("billing", tools=fruit())]
    crew = Crew(agents=agents, tasks=[task("billing", agent=agents[0], agent_team=reading_team()[0])])
    assert takers(crew.kickoff()) == ["billing"]
    crew.tasks[0].description = "hm"
    assert takers(crew.copy().kickoff()) == ["tech"]
    assert agents[0].llm.offered == [["yam"]]


def test_a_manager_may_delegate_only_to_the_chosen_agent(kickoff):
    manager, tasks = agent("manager", allow_delegation=True), [task(agent_team=reading_team()[0])]
    agents = [agent("tech"), agent("billing")]
    crew = Crew(agents=agents, tasks=tasks, process=Process.hierarchical, manager_agent=manager)
    assert [takers(kickoff(crew, text=text)) for text in ("billing", "hm")] == [["manager"]] * 2
    descriptions = [tools[0]["function"]["description"] for _, tools in manager.llm.seen]
    assert [("tech" in text, "billing" in text) for text in descriptions] == [(False, True), (True, True)]


def test_each_task_has_its_tools_for_as_long_as_it_runs(kickoff):
    (team, requests), shop = reading_team(), agent("shop", tools=fruit(), allow_delegation=True)
    shop.llm.steps = ["fig"]
    options = {"agent": shop, "tool_team": team, "max_tools": 1, "always_include": ["apple"]}
    kickoff(Crew(agents=[shop, agent("tech")], tasks=[task(text, **options) for text in ("fig", "kiwi", "hm")]))
    expected = [["apple", "fig"], ["apple", "fig"], ["apple", "kiwi"], FRUIT]
    assert shop.llm.offered == [[*names, *DELEGATION] for names in expected]
    assert len(requests) == 3
    assert any(message["content"] == "bought" for message in shop.llm.seen[1][0])


def test_a_tasks_own_tools_come_before_its_agents():
    shop = agent("shop", tools=fruit(["fig", "kiwi"]))
    task("plum", agent=shop, tools=fruit(["pear", "plum"]), tool_team=reading_team()[0], max_tools=1).execute_sync()
    assert shop.llm.offered == [["plum"]]


def test_a_tool_that_is_always_included_may_be_another_agents(kickoff):
    team, agents = reading_team()[0], [agent("tech", tools=fruit(["yam"])), agent("billing", tools=fruit())]
    one = task("billing fig", agent=agents[0], agent_team=team, tool_team=team, max_tools=1, always_include=["yam"])
    kickoff(Crew(agents=agents, tasks=[one]))
    assert agents[1].llm.offered == [["fig"]]


def test_faults_reach_the_caller(kickoff):
    team, agents = reading_team()[0], [agent("tech"), agent("billing")]
    with pytest.raises(ConfigError, match="run by a crew"):
        task("tech", agent=agents[0], agent_team=team).execute_sync()
    for options, error, problem in [
        ({"tool_team": team, "always_include": ["yam"]}, ConfigError, "names 'yam'"),
        ({"agent_team": failing_team(OSError("down"))}, MemberError, "down"),
    ]:
        with pytest.raises(error, match=problem):
            kickoff(Crew(agents=agents, tasks=[task("tech", agent=agents[0], **options)]))
