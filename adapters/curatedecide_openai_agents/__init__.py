"""The OpenAI Agents SDK: a team as a triage agent's model, or as a filter on the tools that a model is offered."""

from curatedecide.errors import ConfigError, require_extra

require_extra("openai-agents", "agents")

import time  # noqa: E402
from collections.abc import AsyncIterator, Hashable, Iterable, Iterator, Sequence  # noqa: E402
from itertools import takewhile  # noqa: E402
from typing import Any, cast  # noqa: E402
from uuid import uuid4  # noqa: E402

from agents import Agent, FunctionTool, Handoff, Model, ModelResponse, Tool, Usage  # noqa: E402
from agents.items import TResponseInputItem, TResponseStreamEvent  # noqa: E402
from agents.models.fake_id import FAKE_RESPONSES_ID  # noqa: E402
from openai.types.responses import Response, ResponseCompletedEvent, ResponseFunctionToolCall  # noqa: E402

from curatedecide import Team  # noqa: E402
from curatedecide.frameworks import ToolSelector  # noqa: E402

__all__ = ["TeamHandoffModel", "TeamToolsModel"]

type Input = str | list[TResponseInputItem]
# The runner gives these to `get_response` by name, and to `stream_response` by place.
_ARGUMENTS = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")


class TeamHandoffModel(Model):
    """`Agent(model=TeamHandoffModel(team, fallback=...), handoffs=[...])` hands off to the agent that the team chooses.

    Where the team does not choose, `fallback` is either one of those agents, or a model that is asked in its place.
    """

    def __init__(self, team: Team, *, fallback: Agent[Any] | Model, max_messages: int = 20) -> None:
        if not isinstance(fallback, Agent | Model):
            raise ConfigError(f"fallback must be an Agent or a Model, not {type(fallback).__name__}")
        self.selector, self.fallback = ToolSelector(team, 1, (), max_messages), fallback

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        choice = await self._choose(**_named(args, kwargs))
        if isinstance(choice, Model):
            return await choice.get_response(*args, **kwargs)
        return ModelResponse(output=[choice], usage=Usage(), response_id=None)

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[TResponseStreamEvent]:
        choice = await self._choose(**_named(args, kwargs))
        if isinstance(choice, Model):
            async for event in choice.stream_response(*args, **kwargs):
                yield event
            return
        response = Response(
            id=FAKE_RESPONSES_ID,
            created_at=time.time(),
            model="curatedecide",
            object="response",
            output=[choice],
            parallel_tool_calls=False,
            status="completed",
            tool_choice="auto",
            tools=[],
        )
        yield ResponseCompletedEvent(type="response.completed", response=response, sequence_number=0)

    async def _choose(
        self, input: Input, handoffs: Sequence[Handoff[Any, Any]], **request: Any
    ) -> ResponseFunctionToolCall | Model:
        if request.get("previous_response_id") or request.get("conversation_id"):
            raise ConfigError("OpenAI's stored conversations would lack the team's handoff; use a session instead")
        by_agent = {handoff.agent_name: handoff for handoff in handoffs}
        if len(by_agent) < len(handoffs):
            raise ConfigError("the team tells handoffs apart by their agents' names, and two are the same")
        for handoff in handoffs:
            if handoff.input_json_schema.get("properties"):
                raise ConfigError(f"the handoff to {handoff.agent_name!r} takes input, which a team cannot write")
        # An agent that hands the turn back would only be chosen again.
        is_back = not _called_this_turn(input).isdisjoint(handoff.tool_name for handoff in handoffs)
        name = await self.selector.handoff(
            [] if is_back else _turns(input),
            {name: _description(handoff) for name, handoff in by_agent.items()},
            self.fallback.name if isinstance(self.fallback, Agent) else None,
        )
        if name is None:
            return cast("Model", self.fallback)
        return ResponseFunctionToolCall(
            type="function_call", call_id=f"call_{uuid4().hex}", name=by_agent[name].tool_name, arguments="{}"
        )


class TeamToolsModel(Model):
    """`model`, offered only the team's best `max_tools` function tools and those in `always_include`.

    Handoffs, hosted tools and tools that load on demand are all still offered.
    """

    def __init__(
        self,
        team: Team,
        model: Model,
        *,
        max_tools: int = 3,
        always_include: Iterable[str] = (),
        max_messages: int = 20,
    ) -> None:
        if not isinstance(model, Model):
            raise ConfigError("model must be a Model; for a name, use OpenAIProvider().get_model(name)")
        self.selector, self.wrapped = ToolSelector(team, max_tools, always_include, max_messages), model
        # Settings, retry advice and clean-up stay the wrapped model's.
        for hook in vars(Model).keys() - vars(TeamToolsModel).keys():
            if not hook.startswith("__"):
                setattr(self, hook, getattr(model, hook))

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        return await self.wrapped.get_response(**await self._narrowed(_named(args, kwargs)))

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[TResponseStreamEvent]:
        async for event in self.wrapped.stream_response(**await self._narrowed(_named(args, kwargs))):
            yield event

    async def _narrowed(self, request: dict[str, Any]) -> dict[str, Any]:
        """The runner keeps every tool, so a call that waits for approval can still be carried out."""
        tools: list[Tool] = request["tools"]
        candidates = {
            tool.qualified_name: tool.description
            for tool in tools
            if isinstance(tool, FunctionTool) and not tool.defer_loading
        }
        forced = request["model_settings"].tool_choice
        kept = await self.selector.select(
            _turns(request["input"]), candidates, [forced] if isinstance(forced, str) else [], run_key=_get_run_key()
        )
        cut = candidates.keys() - kept
        return request | {"tools": [tool for tool in tools if getattr(tool, "qualified_name", None) not in cut]}


def _get_run_key() -> Hashable:
    """The SDK has no public way for a model to identify its run. If the private one goes, no ranking is reused."""
    try:
        from agents.models._run_context import get_model_run_owner
    except ImportError:
        return None
    return get_model_run_owner()


def _named(args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(_ARGUMENTS, args, strict=False)) | kwargs


def _items(input: Input) -> list[Any]:
    return [{"role": "user", "content": input}] if isinstance(input, str) else input


def _turns(input: Input) -> Iterator[tuple[str, str]]:
    for item in _items(input):
        if item.get("role") in ("user", "assistant"):
            parts = [{"text": item["content"]}] if isinstance(item["content"], str) else item["content"]
            yield item["role"], "\n".join(part["text"] for part in parts if "text" in part)


def _called_this_turn(input: Input) -> set[str]:
    since_user = takewhile(lambda item: item.get("role") != "user", reversed(_items(input)))
    return {item["name"] for item in since_user if item.get("type") == "function_call"}


def _description(handoff: Handoff[Any, Any]) -> str:
    """Without the SDK's opening sentence, which makes all agents look alike to an embedder."""
    return handoff.tool_description.removeprefix(f"Handoff to the {handoff.agent_name} agent to handle the request. ")
