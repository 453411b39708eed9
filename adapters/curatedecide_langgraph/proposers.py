"""The node that puts several agents to one question."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, messages_from_dict
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.func import task

from curatedecide import Decision, Team, run_sync
from curatedecide.errors import ConfigError
from curatedecide_langgraph import person
from curatedecide_langgraph.channels import has_channel, is_in_a_graph
from curatedecide_langgraph.records import announce_decision, no_decision
from curatedecide_langgraph.state import Source, as_question, read, stream_writer

type Json = dict[str, Any]


class ProposersNode(Runnable[Any, Any]):
    """Each call to a member is a task, and so is checkpointed as it ends. A resumed run repeats none."""

    def __init__(
        self,
        team: Team,
        messages_key: str | None,
        question: Source,
        output_key: str,
        max_messages: int,
        options: Callable[[Any], Any] = lambda _: None,
    ) -> None:
        self.team, self.messages_key, self.question = team, messages_key, question
        self.output_key, self.max_messages, self.options = output_key, max_messages, options

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        if not (question := self._read(input, config)):
            return self._update(None, config)
        if not is_in_a_graph(config):
            return self._update(self.team.decide(question, self.options(input)), config)

        def ask(progress: Json, member: str) -> Json:
            return _announced(run_sync(self.team.areply(progress, member)))

        progress = task(self._begin)(question, self.options(input)).result()
        while members := self._models_to_ask(progress):
            for reply in [task(ask)(progress, member) for member in members]:
                progress = self.team.record(progress, reply.result())
        return self._update(person.finish(self.team, progress), config)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        if not (question := self._read(input, config)):
            return self._update(None, config)
        if not is_in_a_graph(config):
            return self._update(await self.team.adecide(question, self.options(input)), config)

        async def begin() -> Json:
            return self._begin(question, self.options(input))

        async def ask(progress: Json, member: str) -> Json:
            return _announced(await self.team.areply(progress, member))

        progress = await task(begin)()
        while members := self._models_to_ask(progress):
            # All are waited for, so that one's interrupt loses no other's reply.
            replies = await asyncio.gather(*(task(ask)(progress, member) for member in members), return_exceptions=True)
            for reply in replies:
                if isinstance(reply, BaseException):
                    raise reply
                progress = self.team.record(progress, reply)
        return self._update(person.finish(self.team, progress), config)

    def _read(self, state: Any, config: RunnableConfig | None) -> Any:
        keys = [key for key in (self.messages_key, self.output_key) if key]
        if not any(has_channel(config, key) for key in keys):
            raise ConfigError(f"the graph's state has no {' or '.join(map(repr, keys))} to write to; declare it")
        return as_question(read(state, self.question), self.max_messages)

    def _begin(self, question: Any, options: Any) -> Json:
        """In a task, so that the decision keeps its id when the run is resumed."""
        return self.team.begin(question, options)

    def _models_to_ask(self, progress: Json) -> list[str]:
        return [ask.member for ask in self.team.asks(progress) if ask.member != "human"]

    def _update(self, decision: Decision | None, config: RunnableConfig | None) -> Json:
        record = announce_decision(decision.model_dump() if decision else no_decision())
        update: Json = {self.output_key: record}
        if self.messages_key and decision and not decision.abstained:
            update[self.messages_key] = [_winning_message(decision)]
        return {key: value for key, value in update.items() if has_channel(config, key)}


def _announced(reply: Json) -> Json:
    if not reply["shown"]:
        stream_writer()({"event": "proposal", **{name: reply[name] for name in ("member", "answer", "error")}})
    return reply


def _winning_message(decision: Decision) -> BaseMessage:
    """An agent's own last message, with any calls to tools. For a model or a function, the answer."""
    winner = next(reply for reply in decision.replies if reply.answer == decision.choice)
    message = messages_from_dict([json.loads(winner.message)])[0] if winner.message else AIMessage(decision.choice)
    return message.model_copy(update={"id": f"curatedecide-{decision.id}"})


def proposers_node(
    team: Team,
    *,
    messages_key: str = "messages",
    question_key: Source | None = None,
    output_key: str = "decision",
    max_messages: int = 20,
) -> Runnable[Any, Any]:
    """A node that puts the conversation to a team of proposers, and adds the winning message to it.

    `question_key` reads the question from elsewhere. The decision is written too, if the state has `output_key`. Where
    the team abstains, or the turn has no text, no message is added.
    """
    if not team.plan.proposes:
        raise ConfigError("proposers_node needs a Team(proposers=[...]); for options, use decision_node")
    return ProposersNode(team, messages_key, question_key or messages_key, output_key, max_messages)
