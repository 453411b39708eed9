"""Cutting a framework's conversation down to what a team is shown."""

from collections.abc import Iterable

from curatedecide.errors import ConfigError
from curatedecide.members.request import Message

LANGCHAIN_ROLES = {"human": "user", "ai": "assistant"}


def recent(turns: Iterable[tuple[str, str]], limit: int, *, up_to_user: bool = False) -> list[Message]:
    """The last `limit` messages that have text, always with the user's last, and if asked, nothing after it.

    There are none if the user's last has no text, as with a lone image: an earlier request must not stand in for it.
    """
    if limit < 1:
        raise ConfigError(f"max_messages must be 1 or more; got {limit}")
    everything = [Message(LANGCHAIN_ROLES.get(role, role), str(text)) for role, text in turns]
    if not next((text.strip() for role, text in reversed(everything) if role == "user"), True):
        return []
    messages = [message for message in everything if message.content.strip()]
    last = max((index for index, message in enumerate(messages) if message.role == "user"), default=None)
    if last is None:
        return messages[-limit:]
    if up_to_user:
        del messages[last + 1 :]
    if last >= len(messages) - limit:
        return messages[-limit:]
    return [messages[last], *messages[len(messages) - limit + 1 :]]
