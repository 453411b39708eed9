"""A person's turn, through `interrupt()`."""

from collections.abc import Mapping
from typing import Any

from langgraph.types import interrupt

from curatedecide import Ask, Decision, Scores, Team, Usage


def finish(team: Team, progress: dict[str, Any]) -> Decision:
    """Ask until the answer is one of the options shown. Raising instead would spoil the next resume."""
    while isinstance(ask := team.step(progress), Ask):
        shown = {
            "question": ask.request.question,
            "shortlist": [option.name for option in ask.request.options],
            "descriptions": [option.description for option in ask.request.options],
            "indices": list(ask.shown),
            "probabilities": ask.probabilities and [ask.probabilities[index] for index in ask.shown],
        }
        while (pick := _pick(ask, interrupt(shown))) is None:
            shown = {**shown, "error": 'answer with a name from "shortlist", or {"index": one of "indices"}'}
        progress = team.record(progress, Scores(pick=pick, usage=Usage()))
    return ask


def _pick(ask: Ask, answer: object) -> int | None:
    if isinstance(answer, Mapping):
        index = answer.get("index")
        return ask.shown.index(index) if type(index) is int and index in ask.shown else None
    if not isinstance(answer, str):
        return None
    names = [option.name for option in ask.request.options]
    if answer in names:
        return names.index(answer)
    near = [place for place, name in enumerate(names) if name.strip().casefold() == answer.strip().casefold()]
    return near[0] if len(near) == 1 else None
