"""The yes/no, choice and score questions of the decision-model protocol, which LangChain and Pydantic AI share."""

from collections.abc import Mapping, Sequence
from typing import Any

from curatedecide.concurrency.streaming import all_or_none
from curatedecide.errors import AbstainedError, ConfigError, InputError
from curatedecide.frameworks.states import as_text
from curatedecide.members.request import Option, Question
from curatedecide.members.usage import Usage
from curatedecide.team.decision import Decision
from curatedecide.team.team import Team

type Wire = Mapping[str, Any]


async def answer_questions(team: Team, state: Question, questions: Mapping[str, Wire]) -> tuple[dict[str, Wire], Usage]:
    """An answer for each question, both in the protocol's JSON shape, and the usage of them all."""
    asked = [(options_of(question), as_text(question.get("instructions"))) for question in questions.values()]
    decisions = await all_or_none([team.adecide(state, options, instruction=text) for options, text in asked])
    answers = {name: _answer(questions[name], decision) for name, decision in zip(questions, decisions, strict=True)}
    return answers, Usage.total(decision.usage for decision in decisions)


def options_of(question: Wire) -> list[Option]:
    criteria = question.get("criteria") or {}
    match question["type"]:
        case "noul":
            return [
                Option("yes", as_text(criteria.get("true"))),
                Option("no", as_text(criteria.get("false"))),
            ]
        case "choice":
            return [Option(name, as_text(meaning)) for name, meaning in criteria.items()]
        case "score":
            return [Option(as_text(meaning) or str(level)) for level, meaning in enumerate(criteria)]
    raise InputError(f"a team answers yes/no, choice and score questions, not {question['type']!r}")


def _answer(question: Wire, decision: Decision) -> Wire:
    if decision.abstained:
        raise AbstainedError("team", f"abstained; its best guess was {decision.choice!r}")
    chances = decision.probabilities
    if chances is None:
        member = decision.replies[-1].member
        raise ConfigError(f"this interface needs probabilities, and {member} only picks; use a decider with logprobs")
    return answer_from(question, chances, decision.choice, decision.confidence)


def answer_from(question: Wire, chances: Sequence[float], choice: str, confidence: float | None) -> Wire:
    if question["type"] == "noul":
        return {"type": "noul", "noul": chances[0]}
    shared = {"type": question["type"], "confidence": confidence}
    if question["type"] == "choice":
        return {
            **shared,
            "choice": choice,
            "probabilities": dict(zip(question["criteria"], chances, strict=True)),
        }
    score = sum(level * chance for level, chance in enumerate(chances))
    legend = dict(enumerate(question["criteria"]))
    return {
        **shared,
        "score": min(score, len(chances) - 1),
        "probabilities": dict(enumerate(chances)),
        "legend": legend,
    }
