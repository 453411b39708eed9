"""A person as a member."""

from curatedecide.errors import ConfigError
from curatedecide.members.request import Request
from curatedecide.members.scorer import Scorer, Scores

HUMAN = "human"


class Person(Scorer):
    """Holds a person's place in a team. Their pick comes through `Team.record`."""

    name = HUMAN
    picks_only = True

    async def score(self, request: Request) -> Scores:
        raise ConfigError(
            "a person cannot be called; run this team in a LangGraph node, or with Team.begin and Team.step"
        )

    async def fingerprint(self) -> str:
        return HUMAN
