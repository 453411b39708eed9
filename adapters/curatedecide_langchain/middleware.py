"""Tool selection for `create_agent`."""

from curatedecide.errors import require_extra

require_extra("langchain", "langchain")

from collections.abc import Awaitable, Callable, Hashable, Iterable  # noqa: E402
from typing import Any  # noqa: E402

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse  # noqa: E402

from curatedecide import Team, run_sync  # noqa: E402
from curatedecide.frameworks import ToolSelector  # noqa: E402


class TeamToolSelectorMiddleware(AgentMiddleware[Any, Any, Any]):
    """Offers the agent's model only the team's best `max_tools`, those in `always_include`, and providers' own."""

    def __init__(
        self, team: Team, *, max_tools: int = 3, always_include: Iterable[str] = (), max_messages: int = 20
    ) -> None:
        super().__init__()
        self.selector = ToolSelector(team, max_tools, always_include, max_messages)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(run_sync(self._narrowed(request)))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(await self._narrowed(request))

    async def _narrowed(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        tools = {tool.name: tool.description for tool in request.tools if not isinstance(tool, dict)}
        answered = {getattr(message, "tool_call_id", None) for message in request.messages}
        calls = [call for message in request.messages for call in getattr(message, "tool_calls", ())]
        turns = [(message.type, message.text) for message in request.messages]
        pending = [call["name"] for call in calls if call["id"] not in answered]
        kept = await self.selector.select(turns, tools, pending, run_key=_get_run_key(request))
        if isinstance(request.tool_choice, str):
            kept.add(request.tool_choice)
        return request.override(tools=[tool for tool in request.tools if isinstance(tool, dict) or tool.name in kept])


def _get_run_key(request: ModelRequest[Any]) -> Hashable:
    """LangGraph makes a `RunControl` for each run. Subgraphs share their parent's, and differ in their namespace."""
    control, execution = (getattr(request.runtime, name, None) for name in ("control", "execution_info"))
    if control is None or execution is None:
        return None
    # The last segment of the namespace is this step's task.
    return control, execution.thread_id, execution.checkpoint_ns.rpartition("|")[0]
