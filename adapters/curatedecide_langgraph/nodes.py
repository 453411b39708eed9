"""The decision node and the router node."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Literal

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.constants import END
from langgraph.func import task
from langgraph.types import Command

from curatedecide import Ask, Decision, Option, Team, parse_options, run_sync
from curatedecide.errors import ConfigError
from curatedecide_langgraph import person
from curatedecide_langgraph.channels import has_channel, has_node
from curatedecide_langgraph.proposers import ProposersNode
from curatedecide_langgraph.records import announce_decision, no_decision, to_record
from curatedecide_langgraph.state import Source, as_question, lookup, read, stream_writer

logger = logging.getLogger("curatedecide")

type Options = Iterable[str | Option] | Mapping[str, str | None]


class DecisionNode(Runnable[Any, Any]):
    """A bare Runnable: a RunnableLambda would add a traced run and most of a millisecond."""

    settings: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        team: Team,
        question: Source,
        options: Source | Options,
        output_key: str | None,
        max_messages: int,
    ) -> None:
        self.team, self.question, self.output_key, self.max_messages = (
            team,
            question,
            output_key,
            max_messages,
        )
        self.fixed = () if isinstance(options, str) or callable(options) else parse_options(options)
        self.options: Source = options if isinstance(options, str) or callable(options) else lambda _: self.fixed
        self.has_person = team.scorers[team.members[-1]].name == "human"

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        question, options = self._read(input, config)
        if not question:
            return self._without_text(config)
        if not self.has_person:
            return self._write(run_sync(self._decide(question, options)), config)

        # As a task, the models' work is checkpointed, so resuming does not repeat it.
        def curate() -> dict[str, Any]:
            return run_sync(self._curate(question, options))

        return self._write(person.finish(self.team, task(curate)().result()), config)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        question, options = self._read(input, config)
        if not question:
            return self._without_text(config)
        if not self.has_person:
            return self._write(await self._decide(question, options), config)

        async def curate() -> dict[str, Any]:
            return await self._curate(question, options)

        return self._write(person.finish(self.team, await task(curate)()), config)

    def _read(self, state: Any, config: RunnableConfig | None) -> tuple[Any, tuple[Option, ...]]:
        if self.output_key and not has_channel(config, self.output_key):
            raise ConfigError(
                f"the graph's state has no {self.output_key!r} to hold the decision; declare it, or set output_key="
            )
        options = self.fixed or parse_options(read(state, self.options))
        return as_question(read(state, self.question), self.max_messages), options

    async def _decide(self, question: Any, options: tuple[Option, ...]) -> Decision:
        announced: list[tuple[int, ...]] = []

        def announce(ask: Ask) -> None:
            if ask.probabilities is not None and not self.team.plan.proposes:
                announced.append(ask.shortlist)
                _announce_shortlist(options, ask.shortlist)

        decision = await self.team.adecide(question, options, on_ask=announce, **self.settings)
        if not announced:
            _announce_shortlist(options, decision.shortlist_indices)
        return decision

    async def _curate(self, question: Any, options: tuple[Option, ...]) -> dict[str, Any]:
        progress = await self.team.aadvance(self.team.begin(question, options))
        step = self.team.step(progress)
        _announce_shortlist(options, step.shortlist if isinstance(step, Ask) else step.shortlist_indices)
        return progress

    def _write(self, decision: Decision, config: RunnableConfig | None) -> Any:
        return {self.output_key: announce_decision(to_record(decision))}

    def _without_text(self, config: RunnableConfig | None) -> Any:
        return {self.output_key: announce_decision(no_decision())}


class RouterNode(DecisionNode):
    settings: ClassVar[dict[str, Any]] = {"on_unreadable": "abstain"}
    targets: Mapping[str, str]
    fallback: str | None
    min_confidence: float | None

    def _read(self, state: Any, config: RunnableConfig | None) -> tuple[Any, tuple[Option, ...]]:
        question, options = super()._read(state, config)
        # Fixed routes were checked when the graph was compiled.
        for node in () if self.fixed else {self.targets.get(option.name, option.name) for option in options}:
            self._check(node, config)
        return question, options

    def _write(self, decision: Decision, config: RunnableConfig | None) -> Command[Any]:
        abstained = decision.abstained
        if self.min_confidence is not None and decision.confidence is not None:
            abstained |= decision.confidence < self.min_confidence
        elif self.min_confidence is not None and not (self.has_person or abstained):
            raise ConfigError(f"min_confidence needs probabilities, and {decision.replies[-1].member} only picks")
        node = self._get_fallback() if abstained else self.targets.get(decision.choice, decision.choice)
        return self._go(node, to_record(decision) | {"abstained": abstained}, config)

    def _without_text(self, config: RunnableConfig | None) -> Command[Any]:
        return self._go(self._get_fallback(), no_decision(), config)

    def _get_fallback(self) -> str:
        if not self.fallback:
            logger.warning("the team abstained and router_node has no fallback, so the run ends")
        return self.fallback or END

    def _go(self, node: str, decision: dict[str, Any], config: RunnableConfig | None) -> Command[Any]:
        self._check(node, config)
        record, key = announce_decision(decision | {"route": node}), self.output_key or "decision"
        return Command(goto=node, update={key: record} if has_channel(config, key) else None)

    @staticmethod
    def _check(node: str, config: RunnableConfig | None) -> None:
        if not has_node(config, node):
            raise ConfigError(f"the route {node!r} is not a node of this graph; add it, or map it with targets=")


def _announce_shortlist(options: tuple[Option, ...], indices: Iterable[int]) -> None:
    stream_writer()({"event": "shortlist", "shortlist": [options[index].name for index in indices]})


def decision_node(
    team: Team,
    *,
    question_key: Source = "question",
    options_key: str = "options",
    options: Callable[[Any], Options] | Options | None = None,
    output_key: str = "decision",
    max_messages: int = 20,
) -> Runnable[Any, Any]:
    """A node that writes the team's decision to the state, as plain JSON.

    The question is text or a list of messages. `options` is a fixed list or a function of the state, and
    takes the place of `options_key`. Where the state has none, the team's own are used, and proposers need none.
    """

    def given_or_own(state: Any) -> Any:
        return lookup(state, options_key) or team.options

    if team.plan.proposes:
        fixed = None if options is None or callable(options) else parse_options(options)
        offered = options if callable(options) else lambda state: fixed or given_or_own(state) or None
        return ProposersNode(team, None, question_key, output_key, max_messages, offered)
    source = options if options is not None else given_or_own if team.options else options_key
    return DecisionNode(team, question_key, source, output_key, max_messages)


def router_node(
    team: Team,
    routes: Source | Options | None = None,
    *,
    targets: Mapping[str, str] | None = None,
    min_confidence: float | None = None,
    fallback: str | None = None,
    messages_key: Source = "messages",
    output_key: str | None = None,
    max_messages: int = 20,
) -> Runnable[Any, Any]:
    """A node that reads the conversation and goes to the node of the route that the team chooses.

    `routes` is {name: description}, a list, a state key or a function of the state; by default, the team's own options.
    `targets` maps routes to nodes of other names. Where the team abstains or is below `min_confidence`, and on a turn
    with no text that it can read, it goes to `fallback`, or with none, ends the run. The decision is written to
    `output_key`, or by default to "decision" if the state has that.
    """
    if (min_confidence is not None and fallback is None) or not 0 <= (min_confidence or 0) <= 1:
        raise ConfigError("to abstain, give both min_confidence, from 0 to 1, and a fallback node")
    if team.plan.min_confidence and fallback is None:
        raise ConfigError("this team keeps its error rate by abstaining, so its router needs a fallback node")

    class Router(RouterNode):
        def __call__(self, state: Any) -> Any:
            return self.invoke(state)

    node = Router(team, messages_key, team.options if routes is None else routes, output_key, max_messages)
    node.targets, node.fallback, node.min_confidence = dict(targets or {}), fallback, min_confidence
    names = [option.name for option in node.fixed]
    if names and (unknown := node.targets.keys() - set(names)):
        raise ConfigError(f"targets maps {min(unknown)!r}, which is not one of the routes")
    ends = [
        *(node.targets.get(name, name) for name in names),
        *node.targets.values(),
        *([fallback] if fallback else []),
    ]
    if ends:
        # LangGraph reads a node's destinations from this annotation, to draw them and to check them.
        literal: Any = Literal
        Router.__call__.__annotations__["return"] = Command[literal[tuple(dict.fromkeys(ends))]]  # type: ignore[misc]
    return node
