"""Curator and decider teams of language models: run them, predict them, and choose them."""

from typing import TYPE_CHECKING

from curatedecide.lazy import lazy_names

if TYPE_CHECKING:
    from curatedecide.advisor.advice import advise
    from curatedecide.advisor.labelling import Sheet, label
    from curatedecide.advisor.results import Advice
    from curatedecide.advisor.unlabelled import UnlabelledAdvice
    from curatedecide.analysis.replay import Replay, replay
    from curatedecide.concurrency.bridge import run_sync
    from curatedecide.errors import CurateDecideError
    from curatedecide.fitting.fit import fit
    from curatedecide.members.embedder import Embedder, Embeddings
    from curatedecide.members.fake import FakeScorer
    from curatedecide.members.registry import load_scorer
    from curatedecide.members.request import Example, Message, Option, PromptSettings, Request, parse_options
    from curatedecide.members.scorer import Scorer, Scores
    from curatedecide.members.settings import BackendSettings
    from curatedecide.members.usage import Usage
    from curatedecide.members.written import Proposal
    from curatedecide.policy.stage import Stage
    from curatedecide.runs.run import Evaluation, aevaluate, evaluate
    from curatedecide.scores.reading import read_scores
    from curatedecide.scores.table import ScoreTable
    from curatedecide.team.decision import Decision
    from curatedecide.team.selection import Selection
    from curatedecide.team.steps import Ask
    from curatedecide.team.team import Team
    from curatedecide.theory.composition import compose, expected_utility
    from curatedecide.theory.mallows import Mallows
    from curatedecide.theory.plackett_luce import PlackettLuce
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "advisor.advice": "advise",
            "advisor.labelling": "Sheet label",
            "advisor.results": "Advice",
            "advisor.unlabelled": "UnlabelledAdvice",
            "analysis.replay": "Replay replay",
            "errors": "CurateDecideError",
            "runs.run": "Evaluation aevaluate evaluate",
            "scores.table": "ScoreTable",
            "scores.reading": "read_scores",
            "concurrency.bridge": "run_sync",
            "team.decision": "Decision",
            "members.fake": "FakeScorer",
            "members.registry": "load_scorer",
            "policy.stage": "Stage",
            "members.request": "Example Message Option PromptSettings Request parse_options",
            "members.scorer": "Scorer Scores",
            "members.settings": "BackendSettings",
            "members.usage": "Usage",
            "members.written": "Proposal",
            "members.embedder": "Embedder Embeddings",
            "team.steps": "Ask",
            "team.selection": "Selection",
            "fitting.fit": "fit",
            "team.team": "Team",
            "theory.composition": "compose expected_utility",
            "theory.mallows": "Mallows",
            "theory.plackett_luce": "PlackettLuce",
        },
    )

__version__ = "0.1.0"
__all__ = [
    "Advice", "Ask", "BackendSettings", "CurateDecideError", "Decision", "Embedder", "Embeddings", "Evaluation",
    "Example", "FakeScorer", "Mallows", "Message", "Option", "PlackettLuce", "PromptSettings", "Proposal", "Replay",
    "Request", "ScoreTable", "Scorer", "Scores", "Selection", "Sheet", "Stage", "Team", "UnlabelledAdvice", "Usage",
    "advise", "aevaluate", "compose", "evaluate", "expected_utility", "fit", "label", "load_scorer", "parse_options",
    "read_scores", "replay", "run_sync",
]  # fmt: skip
