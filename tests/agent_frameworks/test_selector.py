"""The part that the adapters share, which needs no framework."""

import pytest

from curatedecide.errors import ConfigError, MemberError, UnreadableTextError
from curatedecide.frameworks import ToolSelector
from tests.agent_frameworks.support import LONG_REQUEST, failing_team, reading_team
from tests.helpers import FRUIT

AGENTS = {"tech": "Faults", "billing": "Charges", "person": None}


def selector(team=None):
    return ToolSelector(team or reading_team()[0], 1, (), 20)


@pytest.mark.parametrize("fallback", [None, "person"])
async def test_a_handoff_goes_to_the_choice_or_else_the_fallback(fallback):
    assert await selector().handoff([("user", "billing")], AGENTS, fallback) == "billing"
    for turns in ([("user", "hm")], [("user", "tech"), ("user", " ")], [("assistant", "tech")], []):
        assert await selector().handoff(turns, AGENTS, fallback) == fallback


async def test_only_an_unreadable_message_is_for_the_fallback():
    error = UnreadableTextError("fake", "cannot read it")
    with pytest.raises(MemberError, match="cannot read it"):
        await selector(failing_team(error)).handoff([("user", "tech")], AGENTS, "person")
    error.is_question = True
    assert await selector(failing_team(error)).handoff([("user", "tech")], AGENTS, "person") == "person"


async def test_an_unknown_fallback_is_an_error_before_it_is_needed():
    with pytest.raises(ConfigError, match="'sales' is not one of the agents"):
        await selector().handoff([("user", "tech")], AGENTS, "sales")


async def test_abstaining_offers_every_tool_unless_the_turn_follows_up_a_clear_request():
    tools = dict.fromkeys(FRUIT)
    assert await selector().select([("user", "yes please")], tools) == set(FRUIT)
    assert await selector().select([("user", LONG_REQUEST), ("user", "yes please")], tools) == {"fig"}
