"""Whether the running graph has a state key or a node. LangGraph drops a write or a jump to an unknown one.

It has no public way to ask, so this file alone uses its private names. If they change, the answer is always yes:
the check is lost, and no graph that is right is refused.
"""

from collections.abc import Callable

from langchain_core.runnables import RunnableConfig
from langgraph.constants import END

READER = "__pregel_read"
NODE_CHANNEL = "branch:to:{}"


def has_channel(config: RunnableConfig | None, name: str) -> bool:
    read = (config or {}).get("configurable", {}).get(READER)
    if read is None or _can_read(read, name):
        return True
    # A no counts only if the same question about the node that is running gets a yes.
    return not _can_read(read, NODE_CHANNEL.format((config or {}).get("metadata", {}).get("langgraph_node")))


def is_in_a_graph(config: RunnableConfig | None) -> bool:
    return "langgraph_node" in (config or {}).get("metadata", {})


def has_node(config: RunnableConfig | None, name: str) -> bool:
    return name == END or has_channel(config, NODE_CHANNEL.format(name))


def _can_read(read: Callable[[str], object], name: str) -> bool:
    try:
        read(name)
    except KeyError, TypeError:
        return False
    return True
