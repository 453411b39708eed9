"""LangChain: its chat models as members, and a team as a tool selector or a decision model."""

from typing import TYPE_CHECKING

from curatedecide.errors import require_extra
from curatedecide.lazy import lazy_names

require_extra("langchain", "langchain_core")

if TYPE_CHECKING:
    from curatedecide_langchain.chat_model import ChatModelScorer
    from curatedecide_langchain.decision_model import TeamDecisionModel
    from curatedecide_langchain.middleware import TeamToolSelectorMiddleware
else:
    # A LangGraph user has chat models, but perhaps not the `langchain` package that the middleware needs.
    __getattr__ = lazy_names(
        __name__,
        {
            "chat_model": "ChatModelScorer",
            "decision_model": "TeamDecisionModel",
            "middleware": "TeamToolSelectorMiddleware",
        },
    )

__all__ = ["ChatModelScorer", "TeamDecisionModel", "TeamToolSelectorMiddleware"]
