"""CrewAI: a task whose agent and tools a team chooses when the task's turn comes."""

from curatedecide.errors import require_extra

require_extra("crewai", "crewai")

from collections.abc import Sequence  # noqa: E402
from concurrent.futures import Future  # noqa: E402
from typing import Self, cast  # noqa: E402

from crewai import Crew, Task, TaskOutput  # noqa: E402
from crewai.agents.agent_builder.base_agent import BaseAgent  # noqa: E402
from crewai.crews.utils import prepare_task_execution  # noqa: E402
from crewai.tools import BaseTool  # noqa: E402
from pydantic import Field, InstanceOf, PrivateAttr  # noqa: E402

from curatedecide import Team, run_sync  # noqa: E402
from curatedecide.errors import ConfigError  # noqa: E402
from curatedecide.frameworks import ToolSelector  # noqa: E402

__all__ = ["TeamTask"]

# The team reads the earlier tasks' output, and this task's description.
_MESSAGES = 2


class TeamTask(Task):
    """A task that goes to the crew's agent that `agent_team` chooses, with the `max_tools` that `tool_team` chooses.

    Either team may be left out. Where `agent_team` does not choose, the task's own `agent` takes it.
    """

    # A team is no part of what CrewAI saves of a task.
    agent_team: InstanceOf[Team] | None = Field(default=None, exclude=True)
    tool_team: InstanceOf[Team] | None = Field(default=None, exclude=True)
    max_tools: int = Field(default=3, ge=1)
    always_include: list[str] = Field(default_factory=list)
    _fallback: BaseAgent | None = PrivateAttr(default=None)
    _has_run: bool = PrivateAttr(default=False)

    def execute_sync(
        self, agent: BaseAgent | None = None, context: str | None = None, tools: list[BaseTool] | None = None
    ) -> TaskOutput:
        return super().execute_sync(*run_sync(self._choose(agent, context, tools)))

    def execute_async(
        self, agent: BaseAgent | None = None, context: str | None = None, tools: list[BaseTool] | None = None
    ) -> Future[TaskOutput]:
        return super().execute_async(*run_sync(self._choose(agent, context, tools)))

    async def aexecute_sync(
        self, agent: BaseAgent | None = None, context: str | None = None, tools: list[BaseTool] | None = None
    ) -> TaskOutput:
        return await super().aexecute_sync(*await self._choose(agent, context, tools))

    def copy(self, agents: Sequence[BaseAgent], task_mapping: dict[str, Task]) -> Task:  # type: ignore[override]
        self._drop_inherited_tools()
        copied = cast("Self", super().copy(agents, task_mapping))
        copied.agent_team, copied.tool_team = self.agent_team, self.tool_team
        copied._drop_inherited_tools()
        if self._has_run:
            role = self._fallback and self._fallback.role
            copied.agent = next((agent for agent in agents if agent.role == role), None)
        return copied

    def _drop_inherited_tools(self) -> None:
        """A task with no tools takes its agent's list as its own, and would pass it to whichever agent is chosen."""
        if self.agent_team and self.agent and self.tools is self.agent.tools:
            self.tools = []

    async def _choose(
        self, agent: BaseAgent | None, context: str | None, tools: list[BaseTool] | None
    ) -> tuple[BaseAgent | None, str | None, list[BaseTool] | None]:
        turns = [("assistant", context or ""), ("user", self.description)]
        agent = agent or self.agent
        crew = agent.crew if agent else None
        if self.agent_team:
            if not isinstance(crew, Crew):
                raise ConfigError("agent_team chooses among a crew's agents, so the task must be run by a crew")
            self._drop_inherited_tools()
            # Running a task overwrites its agent, and one run's choice must not become the next one's fallback.
            if not self._has_run:
                self._fallback, self._has_run = self.agent, True
            # Text from a crew's YAML ends in a line break.
            agents = {one.role.strip(): one for one in crew.agents}
            goals = {role: one.goal.strip() for role, one in agents.items()}
            role = await ToolSelector(self.agent_team, 1, (), _MESSAGES).handoff(turns, goals)
            self.agent = self._fallback if role is None else agents[role]
            # The crew fitted the tools to the agent that it expected: delegation, memory, MCP and the agent's own.
            prepared, *_ = prepare_task_execution(crew, self, 0, None, [], None)
            agent, tools = prepared.agent, prepared.tools
        if self.tool_team and agent:
            own = self.tools or agent.tools or []
            # A tool that is always included may be another agent's.
            others = [tool for one in getattr(crew, "agents", ()) for tool in one.tools or ()]
            known = [*own, *(tool for tool in [*others, *(tools or ())] if tool.name in self.always_include)]
            selector = ToolSelector(self.tool_team, self.max_tools, self.always_include, _MESSAGES)
            candidates = {tool.name: tool.description for tool in known}
            cut = candidates.keys() - await selector.select(turns, candidates)
            tools = [tool for tool in tools or own if tool.name not in cut]
        return agent, context, tools
