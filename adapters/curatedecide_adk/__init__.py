"""Google ADK: callbacks by which a team picks the sub-agent, or the tools that an agent's model is offered."""

from curatedecide.errors import require_extra

# Looking for a submodule fails outright if its parent is missing.
require_extra("adk", "google", "google.adk")

import re  # noqa: E402
from collections.abc import Awaitable, Callable, Iterable, Iterator  # noqa: E402

from google.adk.agents.callback_context import CallbackContext  # noqa: E402
from google.adk.models.llm_request import LlmRequest  # noqa: E402
from google.adk.models.llm_response import LlmResponse  # noqa: E402
from google.adk.utils.content_utils import SKIP_THOUGHT_SIGNATURE_VALIDATOR  # noqa: E402
from google.genai import types  # noqa: E402

from curatedecide import Team  # noqa: E402
from curatedecide.frameworks import ToolSelector  # noqa: E402

__all__ = ["team_tools", "team_transfer"]

type Callback = Callable[[CallbackContext, LlmRequest], Awaitable[LlmResponse | None]]
_TRANSFER = "transfer_to_agent"
# An agent needs these to pass on or end its turn, whatever the request is about.
_CONTROL_TOOLS = frozenset({_TRANSFER, "exit_loop", "finish_task", "set_model_response", "task_completed"})
# ADK shows a model what other agents did as a user's message, in which their words are quoted between two markers.
_RELAYED = "For context:"
_SAID = re.compile(r"\[[^\n]+\] said:\n[^\n]+\n(.*)\n[^\n]+", re.DOTALL)


def team_transfer(team: Team, *, fallback: str | None = None, max_messages: int = 20) -> Callback:
    """A `before_model_callback` that transfers to the sub-agent that the team chooses, with no call to the model.

    Where the team does not choose, the sub-agent named `fallback` takes the turn, or with none, the model decides.
    """
    selector = ToolSelector(team, 1, (), max_messages)

    async def transfer(callback_context: CallbackContext, llm_request: LlmRequest) -> LlmResponse | None:
        # Once the agent is at work on a turn, or is handed it back, the team would only repeat itself.
        this_turn = (callback_context.invocation_id, callback_context.agent_name)
        if any(
            event.content and (event.invocation_id, event.author) == this_turn
            for event in callback_context.session.events
        ):
            return None
        agent = callback_context.get_invocation_context().agent
        # ADK calls sub-agents of these modes as tools, and does not transfer to them.
        agents = {
            one.name: one.description
            for one in getattr(agent, "sub_agents", ())
            if getattr(one, "mode", None) not in ("task", "single_turn")
        }
        if (name := await selector.handoff(_turns(llm_request), agents, fallback)) is None:
            return None
        call = types.Part.from_function_call(name=_TRANSFER, args={"agent_name": name})
        # Gemini refuses a turn that holds a call it has not signed, unless the call is marked so.
        call.thought_signature = SKIP_THOUGHT_SIGNATURE_VALIDATOR
        return LlmResponse(content=types.Content(role="model", parts=[call]))

    return transfer


def team_tools(
    team: Team, *, max_tools: int = 3, always_include: Iterable[str] = (), max_messages: int = 20
) -> Callback:
    """A `before_model_callback` that offers the team's best `max_tools`, those in `always_include`, and ADK's own."""
    selector = ToolSelector(team, max_tools, always_include, max_messages)

    async def narrow(callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        config = llm_request.config
        groups = [group for group in config.tools or () if isinstance(group, types.Tool)]
        candidates = {
            tool.name: tool.description
            for group in groups
            for tool in group.function_declarations or ()
            if tool.name and (tool.name not in _CONTROL_TOOLS or tool.name in selector.always_include)
        }
        calling = config.tool_config and config.tool_config.function_calling_config
        forced = (calling.allowed_function_names if calling else None) or ()
        kept = await selector.select(_turns(llm_request), candidates, forced, run_key=callback_context.invocation_id)
        cut = candidates.keys() - kept
        # `tools_dict` stays whole, so a call that waits for confirmation can still be carried out.
        for group in groups:
            if group.function_declarations:
                group.function_declarations = [tool for tool in group.function_declarations if tool.name not in cut]

    return narrow


def _turns(request: LlmRequest) -> Iterator[tuple[str, str]]:
    for content in request.contents:
        parts = content.parts or []
        texts = [part.text for part in parts if part.text and not part.thought]
        if content.role != "user":
            yield "assistant", "\n".join(texts)
        elif len(texts) > 1 and texts[0].startswith(_RELAYED):
            yield "assistant", "\n".join(said[1] for text in texts if (said := _SAID.fullmatch(text)))
        elif not any(part.function_response for part in parts):
            yield "user", "\n".join(texts)
