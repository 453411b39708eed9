"""Choosing which tools an agent's model is offered, and which agent it hands off to."""

import hashlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from curatedecide.concurrency.recent import Recent
from curatedecide.concurrency.streaming import all_or_none
from curatedecide.errors import ConfigError
from curatedecide.frameworks.conversation import recent
from curatedecide.members.request import Message
from curatedecide.team.team import Team

REMEMBERED_TURNS = 1_024
# In characters. A turn as short as an assent may give up first place to the request before it.
LONGEST_FOLLOW_UP, LONGEST_ASSENT = 40, 15
MOST_FOLLOW_UPS = 3


class _Ranking(NamedTuple):
    names: list[str] | None
    confidence: float
    abstained: bool = False


class ToolSelector:
    """Decides once for each user turn, so that the tools stay the same while the agent works on it."""

    def __init__(self, team: Team, max_tools: int, always_include: Iterable[str], max_messages: int) -> None:
        if max_tools < 1:
            raise ConfigError(f"max_tools must be 1 or more; got {max_tools}")
        self.team, self.max_tools, self.max_messages = team, max_tools, max_messages
        self.always_include = frozenset(always_include)
        self._rankings: Recent[tuple[Hashable, bytes], _Ranking] = Recent(REMEMBERED_TURNS)

    async def select(
        self,
        turns: Iterable[tuple[str, str]],
        tools: Mapping[str, str | None],
        pending: Iterable[str] = (),
        *,
        run_key: Hashable = None,
    ) -> set[str]:
        """The names to keep, from (role, text) turns and {name: description}. A tool with a `pending` call is kept.

        `run_key` identifies the agent's run. Unless every member `is_pure`, a ranking is reused only within that run,
        and with no `run_key` it is never reused.
        """
        if unknown := self.always_include - tools.keys():
            raise ConfigError(f"always_include names {min(unknown)!r}, which is not one of the agent's tools")
        candidates = {name: description for name, description in tools.items() if name not in self.always_include}
        conversation = self._conversation(turns)
        if len(candidates) <= self.max_tools or not conversation:
            return set(tools)
        endings = [len(conversation), *_request_followed_up(conversation)]
        rankings = await all_or_none([self._get_ranking(conversation[:end], candidates, run_key) for end in endings])
        if any(ranking.names is None for ranking in rankings) or all(ranking.abstained for ranking in rankings):
            return set(tools)
        # Whether a short turn follows up or changes the topic, its tool is first in one of the rankings.
        if len(conversation[-1].content.strip()) <= LONGEST_ASSENT:
            rankings.sort(key=lambda ranking: -ranking.confidence)
        merged = dict.fromkeys(
            name for names in zip(*(one.names or () for one in rankings), strict=False) for name in names
        )
        return set(list(merged)[: self.max_tools]) | self.always_include | (tools.keys() & set(pending))

    async def handoff(
        self, turns: Iterable[tuple[str, str]], agents: Mapping[str, str | None], fallback: str | None = None
    ) -> str | None:
        """The agent to take the turn. It is `fallback` if the team abstains, or has no text that it can read."""
        if fallback is not None and fallback not in agents:
            raise ConfigError(f"the fallback {fallback!r} is not one of the agents that can take over")
        if not (agents and (conversation := self._conversation(turns))):
            return fallback
        decision = await self.team.adecide(conversation, agents, on_unreadable="abstain")
        return fallback if decision.abstained else list(agents)[decision.index]

    def _conversation(self, turns: Iterable[tuple[str, str]]) -> list[Message]:
        """With no words from the user, such as a lone image, there is nothing to choose by."""
        conversation = recent(turns, self.max_messages, up_to_user=True)
        return conversation if conversation and conversation[-1].role == "user" else []

    async def _get_ranking(
        self, conversation: Sequence[Message], tools: Mapping[str, str | None], run_key: Hashable
    ) -> _Ranking:
        is_pure = all(scorer.is_pure for scorer in self.team.scorers.values())
        key = None if is_pure else run_key, hashlib.sha256(repr((conversation, tools)).encode()).digest()
        if (ranking := self._rankings.get(key)) is None:
            selected = await self.team.aselect(conversation, tools, most=self.max_tools, on_unreadable="abstain")
            # A lone pick says nothing about which tools come next.
            decision = selected.decisions[0]
            is_ranked = self.max_tools == 1 or any(reply.logprobs for reply in decision.replies)
            best = selected.choices if is_ranked and not decision.is_unanswered else None
            ranking = _Ranking(best, decision.confidence or 0.0, selected.abstained)
            if is_pure or run_key is not None:
                self._rankings.put(key, ranking)
        return ranking


def _request_followed_up(conversation: Sequence[Message]) -> list[int]:
    """Where the conversation stood at the request that a short last turn, such as "yes please", may belong to."""
    asked = [(len(text.strip()), end) for end, (role, text) in enumerate(conversation, 1) if role == "user"]
    longest = asked[-1]
    for length, end in reversed(asked[-1 - MOST_FOLLOW_UPS :]):
        longest = (length, end) if length > longest[0] else longest
        if length > LONGEST_FOLLOW_UP:
            break
    return [] if longest == asked[-1] else [longest[1]]
