"""The team as MCP tools. No session is kept, so any replica can answer any call."""

from collections.abc import Iterator
from contextlib import contextmanager

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings

from curatedecide.serve import native
from curatedecide.serve.desk import Desk
from curatedecide.serve.refusals import RefusalError


@contextmanager
def _as_tool_error() -> Iterator[None]:
    try:
        yield
    except RefusalError as refusal:
        raise ToolError(refusal.message) from None


def mcp_endpoint(desk: Desk) -> StreamableHTTPSessionManager:
    server, team = MCPServer("curatedecide", log_level=None), desk.team
    own = f" With no options it chooses among: {', '.join(one.name for one in team.options)}." if team.options else ""
    own += " With no options it writes an answer." if team.plan.proposes else ""

    @server.tool(
        description=f"Have a team of models choose among options. If it abstains, do not act on its choice.{own}"
    )
    async def decide(
        question: str,
        options: native.Options | None = None,
        history: native.History | None = None,
        instruction: str = "",
    ) -> native.Decided:
        request = native.DecideRequest(
            question=question, options=options, history=history or [], instruction=instruction
        )
        with _as_tool_error():
            return await native.decide(desk, request)

    # `answer` has no default: a call that leaves it out, or misspells its name, does not mean "no option was right".
    async def feedback(id: str, answer: str | None) -> str:
        with _as_tool_error():
            desk.feedback(id, answer)
        return "Recorded."

    if team.has_log:
        server.tool(description="Record the right answer to an earlier decision, or null if no option was right.")(
            feedback
        )
    # The guard checks Host and Origin for every route.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    server.streamable_http_app(json_response=True, stateless_http=True, transport_security=unchecked)
    return server.session_manager
