"""Choosing several options: each clause of a request is decided as well as the whole."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from curatedecide.concurrency.streaming import all_or_none
from curatedecide.errors import UnreadableTextError
from curatedecide.members.request import Request, parse_options
from curatedecide.members.usage import Usage
from curatedecide.team.decision import Decision

MOST_CLAUSES = 6
# A longer text is a document, and its clauses are not a list of wishes.
LONGEST_SPLIT = 2_000
SHORTEST_CLAUSE = 2
CONTEXT_WEIGHT = 0.2
_BREAK = re.compile(
    r"(?<=[.!?。])\s+|\s*[;\n]\s*|,?\s+(?:and(?: also| then)?|then|also|plus|as well as|along with)\s+|,\s+",
    re.IGNORECASE,
)


class Selection(BaseModel):
    """`choices` are best first, and `scores` are their shares of all that the request asks for.

    `decisions` has the one about the whole request, and then its clauses'. The team has `abstained` if all did.
    """

    choices: list[str]
    indices: list[int]
    scores: list[float] | None
    abstained: bool
    usage: Usage
    decisions: list[Decision]


def clauses(text: str) -> list[str]:
    """None if there is only one. Where there are too many, neighbours are joined."""
    pieces = (
        [piece for piece in _BREAK.split(text) if len(piece.split()) >= SHORTEST_CLAUSE]
        if len(text) <= LONGEST_SPLIT
        else []
    )
    while len(pieces) > MOST_CLAUSES:
        place = min(range(len(pieces) - 1), key=lambda place: len(pieces[place]) + len(pieces[place + 1]))
        pieces[place : place + 2] = [", ".join(pieces[place : place + 2])]
    return list(dict.fromkeys(pieces)) if len(pieces) > 1 else []


async def select(request: Request, decide: Callable[[Request], Awaitable[Decision]], most: int) -> Selection:
    async def unless_unreadable(part: Request) -> Decision | None:
        try:
            decision = await decide(part)
        except UnreadableTextError:
            # One clause in another script must not cost the rest.
            if part is request:
                raise
            return None
        return None if decision.is_unanswered and part is not request else decision

    parts = [request, *(replace(request, question=clause, history=()) for clause in clauses(request.question))]
    decisions = await all_or_none([unless_unreadable(part) for part in parts])
    return _combined(parse_options(request.options).names, [one for one in decisions if one], most)


def _combined(names: Sequence[str], decisions: Sequence[Decision], most: int) -> Selection:
    """From the whole request's decision, and its clauses'."""
    whole, *parts = (np.array(one.chances() or np.arange(len(names)) == one.index, float) for one in decisions)
    # A clause is read in the light of the whole, and counts for less if no option fits it.
    context = (whole + 1e-12) ** CONTEXT_WEIGHT if decisions[0].probabilities else 0.5
    total = whole + sum(
        (1.0 if decision.in_scope is None else decision.in_scope) * part ** (1 - CONTEXT_WEIGHT) * context
        for decision, part in zip(decisions[1:], parts, strict=True)
    )
    scores = (total / total.sum()).tolist()
    # The sort is stable, so the whole request's ranking settles ties.
    order = dict.fromkeys([*decisions[0].ranking(), *range(len(names))])
    best = sorted(order, key=lambda index: -scores[index])[:most]
    return Selection(
        choices=[names[index] for index in best],
        indices=best,
        scores=None if decisions[0].probabilities is None else [scores[index] for index in best],
        abstained=all(decision.abstained for decision in decisions),
        usage=Usage.total(decision.usage for decision in decisions),
        decisions=list(decisions),
    )
