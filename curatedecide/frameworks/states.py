"""The `state` of a decision request as a question: a conversation in any common format, or else JSON text."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeGuard

from curatedecide.errors import InputError
from curatedecide.frameworks.conversation import LANGCHAIN_ROLES
from curatedecide.members.request import Message

_ROLES = LANGCHAIN_ROLES | {"model": "assistant", "developer": "system", "function": "tool"}
_CONTENT_KEYS = ("content", "parts", "tool_calls", "function_call", "refusal")
_MEDIA_TYPES = frozenset(
    ("audio", "document", "file", "image", "image_url", "input_audio", "input_file", "input_image", "video")
)
# Items with no role, in OpenAI's Responses API.
_TOOL_ITEM_SUFFIXES = ("_call", "_call_output", "reasoning")
_PYDANTIC_AI_KEYS = frozenset(("history", "text", "done"))


def as_text(value: object) -> str:
    """Text as it is, None as nothing, and anything else as JSON."""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def parse_state(state: object) -> str | list[Message]:
    """Return the messages of a JSON `state` that is a conversation with a user turn, and any other as text.

    It reads the messages of OpenAI, Anthropic, Gemini and LangChain, alone, in a list or under `messages`, and Pydantic
    AI's `history`, `text` and `done`. Tool calls and results get the role "tool". Raises `InputError` for media.
    """
    messages = _find_messages(state)
    if _is_message_list(messages) and "user" in map(_get_role, messages):
        turns = [turn for message in messages for turn in _convert_message(message)]
        # A user's message that holds only tool results gives no user turn.
        if any(turn.role == "user" for turn in turns):
            return turns
    return as_text(state)


def _find_messages(state: object) -> Any:
    if not isinstance(state, Mapping):
        return state
    if isinstance(state.get("messages"), list):
        context = {key: value for key, value in state.items() if key != "messages"}
        return [*([{"role": "system", "content": as_text(context)}] if context else []), *state["messages"]]
    if state.keys() <= _PYDANTIC_AI_KEYS and state.keys() & {"history", "done"}:
        history, done = (_convert_entries(state.get(key, [])) for key in ("history", "done"))
        prompt = [{"role": "user", "content": state["text"]}] if "text" in state else []
        return None if history is None or done is None else [*history, *prompt, *done]
    return [state]


def _convert_entries(entries: object) -> list[Any] | None:
    """Each of Pydantic AI's entries has one key, which is a role or a kind of step. Messages pass through."""
    if _is_message_list(entries):
        return entries
    if not (isinstance(entries, list) and all(isinstance(entry, Mapping) and len(entry) == 1 for entry in entries)):
        return None
    return [
        {"role": kind, "content": as_text(value)}
        if kind in ("user", "assistant", "system")
        else {"role": "tool", "content": f"{kind}: {as_text(value)}"}
        for entry in entries
        for kind, value in entry.items()
    ]


def _is_message_list(items: object) -> TypeGuard[list[Any]]:
    return isinstance(items, list) and all(isinstance(item, Mapping) and _get_role(item) for item in items)


def _get_role(message: Mapping[str, Any]) -> str | None:
    """None for a record that is no message, such as an account with a `role` and no content."""
    role = message.get("role", message.get("type"))
    if not isinstance(role, str):
        return None
    if "role" not in message and role.endswith(_TOOL_ITEM_SUFFIXES):
        return "tool"
    return _ROLES.get(role.lower(), role.lower()) if any(key in message for key in _CONTENT_KEYS) else None


def _convert_message(message: Mapping[str, Any]) -> Iterator[Message]:
    role = _get_role(message) or ""
    if role == "tool" and not message.get("content"):
        yield Message(role, as_text(message))
        return
    content = message.get("content", message.get("parts")) or message.get("refusal")
    texts, tool_parts = _split_parts(content) if isinstance(content, list) else ([as_text(content)], [])
    tool_parts += [message[key] for key in ("tool_calls", "function_call") if message.get(key)]
    # Anthropic and Gemini send a tool's result in the user's role, and that is not the user's request.
    if any(texts) or not tool_parts:
        yield Message(role, "\n".join(texts))
    yield from (Message("tool", as_text(part)) for part in tool_parts)


def _split_parts(parts: Sequence[Any]) -> tuple[list[str], list[Any]]:
    """Return the texts of the content parts, and the parts that are tool calls, tool results or reasoning."""
    texts, tool_parts = [], []
    for part in parts:
        if not isinstance(part, Mapping):
            texts.append(as_text(part))
        elif str(part.get("type")) in _MEDIA_TYPES or part.keys() & {"inline_data", "inlineData", "file_data"}:
            raise InputError("a team reads only text, and the state holds media")
        elif "text" in part:
            texts.append(as_text(part["text"]))
        else:
            tool_parts.append(part)
    return texts, tool_parts
