"""The live team."""

import asyncio
import logging
import os
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack, cast

from curatedecide.concurrency.bridge import run_sync
from curatedecide.concurrency.streaming import as_finished
from curatedecide.errors import ConfigError, CurateDecideError, InputError, reported_as
from curatedecide.members.own_options import plain_name, with_known_examples
from curatedecide.members.request import (
    Example,
    Option,
    Options,
    PromptSettings,
    Question,
    Request,
    build_request,
    is_item_sequence,
    parse_options,
)
from curatedecide.members.scorer import Scorer, Scores, checked_proposal, checked_scores
from curatedecide.members.settings import WRITING_SECONDS, BackendSettings
from curatedecide.members.text_vectors import StoredVectors
from curatedecide.members.written import SameAnswer, matcher
from curatedecide.policy.plan import USUAL_SECONDS, Plan
from curatedecide.policy.policy import DEFAULT_K, pair_policy, vote_stages
from curatedecide.policy.stage import Stage
from curatedecide.team.binding import find_members, name_pair, name_proposers
from curatedecide.team.decision import Decision, Reply
from curatedecide.team.decision_log import NO_OPTION, DecisionLog, check_feedback
from curatedecide.team.proposer_runner import ProposerRunner
from curatedecide.team.reading_ahead import reading_ahead
from curatedecide.team.runner import OnUnreadable, Runner
from curatedecide.team.selection import Selection, select
from curatedecide.team.state import State
from curatedecide.team.steps import Ask, as_reply

logger = logging.getLogger("curatedecide")

type Item = tuple[Question, Options | None] | str
USUAL_CONCURRENCY, LOCAL_CONCURRENCY = 64, 512


class CallSettings(TypedDict, total=False):
    """What one decision may set. `on_ask` is called before each member is asked.

    `on_unreadable` says what happens if no member can read the question. By default a team with options or a threshold
    of its own abstains, and any other raises `UnreadableTextError`.
    """

    examples: Iterable[Example]
    subject: str
    instruction: str
    seed: int
    timeout: float | None
    on_ask: Callable[[Ask], object] | None
    on_unreadable: OnUnreadable


class Fitted(TypedDict, total=False):
    """The rest of a plan, which comes from a team file or from advice."""

    uncalibrated_weights: tuple[float, float] | None
    out_of_scope: Sequence[str]
    vectors: Mapping[str, StoredVectors]


class Team:
    """A `plan` whose members can be called. One team serves any number of tasks, threads and event loops.

    Give `curator` and `decider`, or `stages`. A member is a model spec, a `Scorer`, a function, a LangChain
    chat model or "human". `bind` maps stages' member names to members, `backend` sets how every spec is run,
    and `log` is a JSON Lines file that gets each decision. `options` are used when a call gives none. The team abstains
    below `min_confidence` or `min_in_scope`.

    Or give `proposers`, who write their own answers, with or without a `decider`. `same_answer` says which answers are
    one: "verbatim", "exact", "loose", or a function that gives them equal values.
    The usual `timeout` is 60 s, or 600 s with proposers or a member that is set to think.
    """

    def __init__(
        self,
        *,
        curator: object = None,
        decider: object = None,
        proposers: Sequence[object] | Mapping[str, object] | None = None,
        same_answer: SameAnswer | None = None,
        k: int | None = DEFAULT_K,
        combine: str = "pool",
        temperature: float = 0.0,
        seed: int | None = None,
        decider_sees: Literal["shortlist", "all"] = "shortlist",
        gate: float | None = None,
        stages: Sequence[Stage | Mapping[str, Any]] | None = None,
        prompt: PromptSettings | Mapping[str, Any] | None = None,
        timeout: float | Literal["usual"] | None = "usual",
        fallback: bool = False,
        backend: BackendSettings | Mapping[str, Any] | None = None,
        bind: Mapping[str, object] | None = None,
        log: str | Path | None = None,
        options: Options = (),
        min_confidence: float | None = None,
        min_in_scope: float | None = None,
        **fitted: Unpack[Fitted],
    ) -> None:
        bound, paired = dict(bind or {}), {}
        with reported_as(ConfigError, ""):
            shared = BackendSettings.model_validate(backend or {})
            if proposers is not None:
                if (curator, stages, k, decider_sees) != (None, None, DEFAULT_K, "shortlist"):
                    raise ConfigError("proposers are the curators, so give no curator, stages, k or decider_sees")
                stages = vote_stages(*name_proposers(proposers, decider, shared, bound), gate)
            elif stages is None:
                names = name_pair(curator, decider, shared, bound)
                paired = pair_policy(*names, k=k, combine=combine, decider_sees=decider_sees, gate=gate)
                stages = paired["stages"]
            elif (curator, decider, k, decider_sees, gate) != (None, None, DEFAULT_K, "shortlist", None):
                raise ConfigError("with stages=, give each stage its own member, k, sees and gate")
            named, scorers = find_members([Stage.model_validate(stage) for stage in stages], shared, bound)
            proposes, same = bool(named) and named[0].proposes, matcher(same_answer)
            writes = proposes or any(scorer.settings.thinking for scorer in scorers.values())
            if same_answer is not None and not proposes:
                raise ConfigError("same_answer is for a team of proposers")
            self.plan = Plan.model_validate(
                {
                    **paired,
                    **fitted,
                    "options": parse_options(options) if options else (),
                    "min_confidence": min_confidence,
                    "min_in_scope": min_in_scope,
                    "stages": named,
                    "combine": combine,
                    "temperature": temperature,
                    "prompt": prompt or PromptSettings(),
                    "seed": seed,
                    "timeout": (WRITING_SECONDS if writes else USUAL_SECONDS) if timeout == "usual" else timeout,
                    "same_answer": same.name if proposes else None,
                    "fallback": fallback,
                }
            )
        parts = self.plan, scorers, DecisionLog(Path(log).expanduser().absolute()) if log else None
        self._runner = ProposerRunner(*parts, same) if proposes else Runner(*parts)
        self.same_answer = same_answer

    def __repr__(self) -> str:
        return f"Team({' → '.join(self.members)})"

    @classmethod
    def load(cls, path: str | Path, bind: Mapping[str, object] | None = None, **changes: Any) -> Self:
        """Load a team file. `bind` says what each name that is not a model spec stands for."""
        return cls.from_plan(Plan.read(path), bind, **changes)

    @classmethod
    def from_plan(cls, plan: Plan, bind: Mapping[str, object] | None = None, **changes: Any) -> Self:
        if bind:
            changes["bind"] = bind
        return cls(**plan.field_values() | changes)

    def save(self, path: str | Path) -> None:
        """Write the team file. It holds no keys or passwords, and replaces only another team file."""
        self.plan.save(path)

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.plan.stages

    @property
    def options(self) -> tuple[Option, ...]:
        """The team's own, with their examples. Empty if it has none."""
        return self.plan.options

    @property
    def prompt(self) -> PromptSettings:
        return self.plan.prompt

    @property
    def timeout(self) -> float | None:
        return self.plan.timeout

    @property
    def has_log(self) -> bool:
        return self._runner.log is not None

    @property
    def members(self) -> list[str]:
        """Each stage's member, by name."""
        return self.plan.members

    @property
    def scorers(self) -> dict[str, Scorer]:
        return {name: member.scorer for name, member in self._runner.members.items()}

    async def __aenter__(self) -> Self:
        await self._runner.prepare()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Release connections and weights. The team can still be used, and takes them again."""
        await self._runner.aclose()

    async def adecide(
        self, question: Question, options: Options | None = None, **settings: Unpack[CallSettings]
    ) -> Decision:
        """Choose among `options`, a list or {name: description}, for a question or a conversation.

        With none, the team's own are used. Options that have the names of its own get their examples. Proposers
        need no options.
        """
        return await self._decide(question, options, settings, in_batch=False)

    def decide(self, question: Question, options: Options | None = None, **settings: Unpack[CallSettings]) -> Decision:
        """As `adecide`, from sync code."""
        return run_sync(self.adecide(question, options, **settings))

    async def aselect(
        self, question: Question, options: Options | None = None, *, most: int = 5, **settings: Unpack[CallSettings]
    ) -> Selection:
        """The `most` options that a request needs, best first. It may ask for several things. It is not logged."""
        if self.plan.proposes:
            raise ConfigError("a team of proposers gives one answer; use decide")
        if most < 1:
            raise ConfigError(f"most must be 1 or more; got {most}")
        request, seed = self._start(question, options, settings)
        return await select(request, lambda part: self._run(part, seed, settings), most)

    def select(
        self, question: Question, options: Options | None = None, *, most: int = 5, **settings: Unpack[CallSettings]
    ) -> Selection:
        """As `aselect`, from sync code."""
        return run_sync(self.aselect(question, options, most=most, **settings))

    def feedback(self, decision_id: str, answer: str | None) -> None:
        """Put a decision's right answer into the log, for `fit`. None says that no option was right."""
        if not self._runner.log:
            raise ConfigError("feedback goes into the decision log; give the team one with log=")
        check_feedback(decision_id, answer)
        # A slip is cheapest to mend now. An option that is new has to be fitted in from a file.
        if answer and self.options and plain_name(answer) not in [plain_name(one.name) for one in self.options]:
            raise InputError(f"{answer[:60]!r} is not one of the team's options")
        self._runner.log.add_feedback(decision_id, NO_OPTION if answer is None else answer)

    def astream(
        self, items: Iterable[Item] | AsyncIterable[Item], *, concurrency: int = 64
    ) -> AsyncGenerator[tuple[int, Decision | CurateDecideError]]:
        """Yield (index, decision or error) for each (question, options) as it ends, reading no further ahead."""
        _check_items(items)
        return as_finished(self._decide_item, items, concurrency)

    async def adecide_many(
        self, items: Iterable[Item], *, concurrency: int | None = None
    ) -> list[Decision | CurateDecideError]:
        """A decision or a typed error for each (question, options), in order. With its own options, text will do.

        By default 64 run at once, or 512 if every member is a model in this process, which fills its batches.
        """
        _check_items(items)
        if concurrency is None:
            is_local = all(scorer.is_local for scorer in self.scorers.values())
            concurrency = LOCAL_CONCURRENCY if is_local else USUAL_CONCURRENCY
        stream = self.astream(reading_ahead(self._runner, items, concurrency), concurrency=concurrency)
        results = {index: result async for index, result in stream}
        return [results[index] for index in range(len(results))]

    def decide_many(
        self, items: Iterable[Item], *, concurrency: int | None = None
    ) -> list[Decision | CurateDecideError]:
        """As `adecide_many`, from sync code."""
        return run_sync(self.adecide_many(items, concurrency=concurrency))

    def begin(
        self, question: Question, options: Options | None = None, **settings: Unpack[CallSettings]
    ) -> dict[str, Any]:
        """Start a decision that is taken a step at a time. Its state is plain JSON, and can be checkpointed."""
        request, seed = self._start(question, options, settings)
        return State(request=request, seed=seed, replies=[], id=_new_id()).model_dump(mode="json")

    def step(self, state: Mapping[str, Any]) -> Ask | Decision:
        """Whom to ask next about which options, or the decision. No member is called."""
        now = State.read(state)
        asks = self._runner.asks(now.request, now.seed, now.replies)
        return asks[0] if asks else self._runner.decision(now.request, now.seed, now.replies, now.id)

    def asks(self, state: Mapping[str, Any]) -> list[Ask]:
        """All who can be asked now, side by side. Only proposers come several at a time."""
        now = State.read(state)
        return self._runner.asks(now.request, now.seed, now.replies)

    async def areply(self, state: Mapping[str, Any], member: str) -> dict[str, Any]:
        """Ask one of those members. Its reply is plain JSON, for `record`."""
        ask, timeout = self._waiting(state, member), self.plan.timeout
        await self._runner.prepare()
        deadline = timeout and asyncio.get_running_loop().time() + timeout
        reply = await self._runner.reply(ask, State.read(state).replies, deadline, is_traced=True)
        return reply.model_dump(mode="json")

    def _waiting(self, state: Mapping[str, Any], member: str | None) -> Ask:
        if not (asks := [ask for ask in self.asks(state) if member in (None, ask.member)]):
            raise InputError(f"it is not the turn of {member}" if self.asks(state) else "this decision is already made")
        return asks[0]

    def record(self, state: Mapping[str, Any], scores: Scores | Mapping[str, Any]) -> dict[str, Any]:
        """The state once the member named by `step` has given these scores, this pick or this proposal.

        It also takes a reply from `areply`.
        """
        now = State.read(state)
        if isinstance(scores, Mapping):
            with reported_as(InputError, "not a reply from Team.areply"):
                now.replies.append(Reply.model_validate(scores))
            self._waiting(state, now.replies[-1].member)
        elif (ask := self._waiting(state, None)).request.proposes:
            now.replies.append(as_reply(ask, checked_proposal(ask.member, scores, ask.request)))
        else:
            now.replies.append(as_reply(ask, checked_scores(ask.member, scores, len(ask.shown))))
        after = now.model_dump(mode="json")
        if self._runner.log and isinstance(decision := self.step(after), Decision):
            self._runner.log.add(now.request, decision)
        return after

    async def aadvance(self, state: Mapping[str, Any]) -> dict[str, Any]:
        """The state once every model has been asked, up to the decision or to a person's turn."""
        now = State.read(state)
        await self._runner.run(
            now.request,
            now.seed,
            now.replies,
            timeout=self.plan.timeout,
            on_ask=None,
            wait_for_person=True,
            identifier=now.id or _new_id(),
        )
        return now.model_dump(mode="json")

    async def _decide_item(self, item: Item) -> Decision:
        if isinstance(item, str) and (self.options or self.plan.proposes):
            item = item, None
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise InputError("each item must be a pair: (question, options)")
        return await self._decide(*item, {}, in_batch=True)

    async def _decide(
        self, question: Question, options: Options | None, settings: CallSettings, *, in_batch: bool
    ) -> Decision:
        return await self._run(*self._start(question, options, settings), settings, _new_id(), in_batch=in_batch)

    async def _run(
        self, request: Request, seed: int, settings: CallSettings, identifier: str = "", *, in_batch: bool = False
    ) -> Decision:
        timeout, on_ask = settings.get("timeout", self.plan.timeout), settings.get("on_ask")
        decision = await self._runner.run(
            request,
            seed,
            [],
            timeout=timeout,
            on_ask=on_ask,
            in_batch=in_batch,
            identifier=identifier,
            on_unreadable=settings.get("on_unreadable"),
        )
        return cast("Decision", decision)

    def _start(self, question: Question, options: Options | None, settings: CallSettings) -> tuple[Request, int]:
        if options is None or options is self.options:
            options = self.options
        elif self.options:
            options = with_known_examples(parse_options(options), parse_options(self.options))
        if unknown := settings.keys() - CallSettings.__optional_keys__:
            raise ConfigError(f"a decision has no setting {min(unknown)!r}")
        if settings.get("on_unreadable", "raise") not in ("abstain", "raise"):
            raise ConfigError("on_unreadable must be 'abstain' or 'raise'")
        request = build_request(
            question,
            options,
            self.plan.prompt,
            examples=settings.get("examples", ()),
            subject=settings.get("subject", ""),
            instruction=settings.get("instruction", ""),
            out_of_scope=self.plan.out_of_scope,
            # In a conversation, or to a router, a turn may be a lone image. Elsewhere no text is a slip.
            may_be_empty=bool(self.options) or not (isinstance(question, str) or self.plan.proposes),
            proposes=self.plan.proposes,
        )
        if self.plan.prompt.shots and not request.examples:
            _warn_once_about_shots(self.plan.prompt.shots)
        return request, settings["seed"] if "seed" in settings else self._runner.next_seed()


def _check_items(items: object) -> None:
    if not (isinstance(items, AsyncIterable) or is_item_sequence(items)):
        raise InputError(
            f"items must be a list of questions or of (question, options) pairs, not a {type(items).__name__}; "
            "for a table, pass one column, such as table['text'].to_list(), and for one question, use decide"
        )


def _new_id() -> str:
    return os.urandom(8).hex()


@cache
def _warn_once_about_shots(shots: int) -> None:
    logger.warning("a team that was fitted with %d worked examples is running with none; pass examples=", shots)
