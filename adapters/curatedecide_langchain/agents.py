"""A chain, a compiled graph or a model with tools as a proposer: what it is given, and what it has answered."""

import json
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, message_to_dict

from curatedecide import Proposal, Request, Scores, Usage
from curatedecide.backend import as_proposal, question_text

_QUESTION_KEYS, _ANSWER_KEYS = ("question", "input", "query"), ("structured_response", "answer", "output")


def signals() -> tuple[type[Exception], ...]:
    """LangGraph's interrupts, which must reach the graph that is running the team."""
    if not find_spec("langgraph"):
        return ()
    from langgraph.errors import GraphBubbleUp

    return (GraphBubbleUp,)


def agent_name(agent: Any) -> str:
    return str(getattr(agent, "name", None) or type(agent).__name__)


def agent_input(agent: Any, request: Request) -> Any:
    """A graph gets the keys that its state has, a model the conversation, and any other runnable the text."""
    text = question_text(request)
    messages = [(role if role in ("system", "assistant") else "user", said) for role, said in request.history]
    messages.append(("user", text))
    inner = getattr(agent, "bound", agent)
    if channels := getattr(inner, "channels", None):
        known = dict.fromkeys(_QUESTION_KEYS, text) | {"messages": messages}
        return {key: value for key, value in known.items() if key in channels}
    return messages if isinstance(inner, BaseChatModel) else text


def agent_proposal(given: Any, result: Any) -> Scores:
    is_state = isinstance(given, dict) and isinstance(result, Mapping)
    said = list(result.get("messages", ()))[len(given.get("messages", ())) :] if is_state else [result]
    replies = [one for one in said if isinstance(one, AIMessage)]
    if is_state:
        stated = (result[key] for key in _ANSWER_KEYS if result.get(key) is not None)
        result = next(stated, said[-1] if said else None)
    proposal = _from_message(result) if isinstance(result, BaseMessage) else as_proposal(result)
    if replies:
        message = json.dumps(message_to_dict(replies[-1]), default=str)
        reasoning = proposal.reasoning or (replies[-1].text if replies[-1].text != proposal.answer else "")
        proposal = proposal._replace(reasoning=reasoning, message=message)
    counts = [one.usage_metadata for one in replies if one.usage_metadata]
    tokens = sum(one["input_tokens"] for one in counts), sum(one["output_tokens"] for one in counts)
    return Scores(usage=Usage(max(len(replies), 1), *tokens), proposal=proposal)


def _from_message(message: BaseMessage) -> Proposal:
    """Calls to tools are one answer if their names and arguments are the same."""
    if calls := getattr(message, "tool_calls", None):
        return as_proposal([{"name": call["name"], "args": call["args"]} for call in calls])
    endings = {str(value).lower() for name, value in message.response_metadata.items() if name.endswith("_reason")}
    if endings & {"length", "max_tokens", "content_filter", "refusal"}:
        return Proposal(None, message.text, "its reply was cut off, or filtered")
    return as_proposal(str(message.text))
