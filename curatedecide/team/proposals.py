"""One question's walk through a team of proposers, from the replies so far. No member is called here."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from curatedecide.errors import MemberError, NoAnswerError
from curatedecide.members.request import Option, Request
from curatedecide.members.scorer import Scores, log_scores, normalised
from curatedecide.members.usage import Usage
from curatedecide.members.written import Matcher
from curatedecide.policy.cuts import Cut
from curatedecide.policy.paths import Paths
from curatedecide.policy.program import Program
from curatedecide.policy.rule_kinds import Stopper
from curatedecide.policy.votes import NONE
from curatedecide.policy.walk import Answer, Turn, advance, walk
from curatedecide.stats.arrays import Flags, Integers
from curatedecide.stats.hashing import Keys
from curatedecide.team.decision import Decision, Reply
from curatedecide.team.steps import Ask

# In characters. The end of the reasoning is kept, since that is where it concludes.
LONGEST_REASONING = 1_500
# In words, and in characters. A judge of longer texts is swayed by which comes first.
LONGEST_SHORT_ANSWER, LONGEST_SHORT_TEXT = 8, 120


class ProposalSteps:
    """Ask all of `asks`, side by side, and add their replies, until there are none. Then there is a `decision`."""

    draw: int | None = 0

    def __init__(self, program: Program, request: Request, replies: list[Reply], same: Matcher) -> None:
        self._program, self.request, self.replies = program, request, replies
        self._same = Matcher("verbatim", str) if request.options else same
        # The first reply with each distinct answer, in the order of the stages. Answer n is option n + 1.
        self._answers: dict[Hashable, Reply] = {}
        self._used: list[Reply] = []
        self._walk = walk(
            program, self, Paths.start(np.zeros(1, np.int64), np.ones((1, len(program.stages) + 1), bool))
        )
        self._step = advance(self._walk)

    def asks(self) -> list[Ask]:
        while isinstance(turn := self._step, Turn) and (reply := self._reply_to(turn.stage)):
            if reply.error is not None and not self._program.stages[turn.stage].proposes:
                self._used.append(reply)
                self._step = [turn.paths]
            else:
                self._step = advance(self._walk, self._answer(turn, reply))
        if not isinstance(turn := self._step, Turn):
            return []
        stages = self._program.stages
        if not stages[turn.stage].proposes:
            return [self._ask_the_decider(turn)]
        waiting = []
        for index, stage in list(enumerate(stages))[turn.stage :]:
            if stage.proposes and not self._reply_to(index):
                waiting.append(Ask(stage.member, self.request, (), (), None))
            if stage.rules_of(Stopper):
                break
        return waiting

    def _reply_to(self, index: int) -> Reply | None:
        """One member may both propose and decide. Only in the second role is it shown anything."""
        stage = self._program.stages[index]
        return next(
            (one for one in self.replies if one.member == stage.member and bool(one.shown) != stage.proposes), None
        )

    def _answer(self, turn: Turn, reply: Reply) -> Answer:
        scores = np.full(turn.shown.shape, -np.inf)
        if reply.shown:
            scores[turn.shown] = log_scores(reply.logprobs, reply.pick, len(reply.shown))
        elif reply.answer is None:
            scores[0, NONE] = 0.0
        else:
            key, reply = (
                self._same.key(reply.answer),
                reply.model_copy(update={"answer": self._same.tidy(reply.answer)}),
            )
            self._answers.setdefault(key, reply)
            reply = reply.model_copy(update={"pick": (place := list(self._answers).index(key))})
            scores[0, place + 1] = 0.0
        self._used.append(reply)
        return Answer(scores)

    def _ask_the_decider(self, turn: Turn) -> Ask:
        options = tuple(Option(one.answer or "", _ending(one.reasoning)) for one in self._answers.values())
        shown, request = (
            tuple(range(len(options))),
            replace(self.request, options=options, proposes=False, own_labels=False, style="chat", examples=()),
        )
        chances = np.exp(turn.paths.belief[0, 1 : len(options) + 1]).tolist()
        return Ask(self._program.stages[turn.stage].member, request, shown, shown, chances)

    def decision(self, latency: float, identifier: str) -> Decision:
        paths = self._step.paths if isinstance(self._step, Turn) else self._step[0]
        if not self._answers:
            raise NoAnswerError("team", f"no proposer answered: {'; '.join(one.error or '' for one in self._used)}")
        names = [reply.answer or "" for reply in self._answers.values()]
        chosen = int(paths.finalists.argmax()) - 1
        chances = np.exp(paths.belief[0, 1 : len(names) + 1]).tolist()
        is_known = self._program.gives_probabilities(paths.scores)
        confidence = chances[chosen] * paths.inside.item() if is_known else math.nan
        # Where the question has options of its own, numbers refer to those.
        listed = [option.name for option in self.request.options] or names
        places = [listed.index(name) for name in names]
        by_place = dict(zip(places, chances, strict=True))
        return Decision(
            id=identifier,
            choice=names[chosen],
            index=places[chosen],
            shortlist=names,
            shortlist_indices=places,
            probabilities=[by_place.get(place, 0.0) for place in range(len(listed))] if is_known else None,
            confidence=confidence if is_known else None,
            abstained=self._program.abstains(confidence, math.nan),
            replies=[_renumbered(reply, places) for reply in self._used],
            usage=Usage.total([reply.usage for reply in self.replies]),
            latency=latency,
            degraded=any(reply.error is not None for reply in self._used),
        )

    def keys(self, rows: Integers) -> Keys:
        return np.zeros(1, np.uint64)

    def refer_to_others(self, rows: Integers) -> Flags:
        return np.zeros(1, bool)

    def settle(self, index: int, paths: Paths, cut: Cut) -> Paths:
        raise MemberError("team", "a team of proposers makes no cuts")

    def observe(self, index: int, paths: Paths) -> None:
        pass


def _ending(reasoning: str) -> str:
    return reasoning if len(reasoning) <= LONGEST_REASONING else f"…{reasoning[-LONGEST_REASONING:]}"


def _renumbered(reply: Reply, places: Sequence[int]) -> Reply:
    pick = None if reply.pick is None else places[reply.pick]
    return reply.model_copy(update={"pick": pick, "shown": [places[one] for one in reply.shown]})


def orders(request: Request) -> list[Request]:
    """What the decider is asked: long answers in both orders, and short ones once."""
    names = [option.name for option in request.options]
    is_long = any(len(name.split()) > LONGEST_SHORT_ANSWER or len(name) > LONGEST_SHORT_TEXT for name in names)
    return [request, request.showing(reversed(range(len(names))))] if is_long else [request]


def over_orders(verdicts: Sequence[Scores], count: int) -> Scores:
    """The mean of the probabilities. A judge that picks by place alone thus prefers neither answer."""
    if len(verdicts) == 1:
        return verdicts[0]
    forward, backward = (log_scores(one.logprobs, one.pick, count) for one in verdicts)
    return Scores(
        normalised(np.logaddexp(forward, backward[::-1]).tolist()), usage=Usage.total(one.usage for one in verdicts)
    )
