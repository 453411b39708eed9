"""Reading a graph's state, and writing to its stream."""

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.messages import convert_to_messages
from langgraph.config import get_stream_writer

from curatedecide import Message
from curatedecide.errors import InputError
from curatedecide.frameworks import recent

type Source = str | Callable[[Any], Any]


def lookup(state: Any, key: str) -> Any:
    return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)


def read(state: Any, source: Source) -> Any:
    """A key of a TypedDict, pydantic or dataclass state, or a function of it."""
    if callable(source):
        return source(state)
    if (value := lookup(state, source)) is None:
        raise InputError(f"the graph's state has no {source!r}; declare it and give it a value, or name another key")
    return value


def as_question(value: Any, max_messages: int) -> str | list[Message]:
    if isinstance(value, str):
        return value if value.strip() else ""
    try:
        messages = convert_to_messages(value)
    except NotImplementedError, TypeError, ValueError:
        raise InputError("the question must be text or a list of messages") from None
    return recent([(getattr(one, "role", one.type), one.text) for one in messages], max_messages)


def stream_writer() -> Callable[[Any], None]:
    try:
        return get_stream_writer()
    except KeyError, RuntimeError:  # The node was called outside a graph.
        return lambda _: None
