"""A team as a LangGraph node."""

from curatedecide.errors import require_extra

require_extra("langgraph", "langgraph")

from curatedecide_langgraph.nodes import decision_node, router_node  # noqa: E402
from curatedecide_langgraph.proposers import proposers_node  # noqa: E402

__all__ = ["decision_node", "proposers_node", "router_node"]
