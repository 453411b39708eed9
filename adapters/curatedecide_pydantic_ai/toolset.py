"""Tool selection for an `Agent`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import RetryPromptPart, TextPart, ToolCallPart, ToolReturnPart, UserPromptPart
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from curatedecide import Team
from curatedecide.frameworks import ToolSelector


@dataclass
class TeamToolset(WrapperToolset[Any]):
    """What `team_toolset` returns."""

    selector: ToolSelector

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        turns = list(_turns(ctx))
        asked = ("user", _text(ctx.prompt))
        # On a run's first step, its prompt is not among the messages yet.
        if ctx.prompt and asked not in [turn for turn in turns if turn[0] == "user"][-1:]:
            turns.append(asked)
        descriptions = {name: tool.tool_def.description for name, tool in tools.items()}
        kept = await self.selector.select(turns, descriptions, _pending(ctx), run_key=ctx.run_id)
        return {name: tool for name, tool in tools.items() if name in kept}


def team_toolset(
    team: Team,
    toolset: AbstractToolset[Any],
    *,
    max_tools: int = 3,
    always_include: Iterable[str] = (),
    max_messages: int = 20,
) -> TeamToolset:
    """The toolset, cut down to the team's best `max_tools` and those in `always_include`."""
    return TeamToolset(toolset, ToolSelector(team, max_tools, always_include, max_messages))


def _turns(ctx: RunContext[Any]) -> Iterator[tuple[str, str]]:
    for message in ctx.messages:
        for part in message.parts:
            if isinstance(part, UserPromptPart | TextPart):
                yield "user" if isinstance(part, UserPromptPart) else "assistant", _text(part.content)


def _pending(ctx: RunContext[Any]) -> list[str]:
    """A run that resumes with an approval can carry the call out only if its tool is still there."""
    calls = {}
    for part in (part for message in ctx.messages for part in message.parts):
        if isinstance(part, ToolCallPart):
            calls[part.tool_call_id] = part.tool_name
        elif isinstance(part, ToolReturnPart | RetryPromptPart):
            calls.pop(part.tool_call_id, None)
    return list(calls.values())


def _text(content: Any) -> str:
    parts = [content] if isinstance(content, str) else [getattr(part, "content", part) for part in content or ()]
    return "\n".join(part for part in parts if isinstance(part, str))
