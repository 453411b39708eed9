"""Pydantic AI: a team as its decision model, or as a filter on a toolset."""

from curatedecide.errors import require_extra

require_extra("pydantic-ai", "pydantic_ai")

from curatedecide_pydantic_ai.model import TeamModel  # noqa: E402
from curatedecide_pydantic_ai.toolset import TeamToolset, team_toolset  # noqa: E402

__all__ = ["TeamModel", "TeamToolset", "team_toolset"]
