"""One call from labelled messages to a team."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from curatedecide.advisor.advice import advise_labelled
from curatedecide.advisor.limits import FEWEST_QUESTIONS, Limits
from curatedecide.advisor.next_steps import Commands
from curatedecide.advisor.results import Advice
from curatedecide.analysis.rounds import Labels
from curatedecide.concurrency.bridge import run_sync
from curatedecide.data.layout import Layout
from curatedecide.errors import ConfigError, InputError, reported_as
from curatedecide.fitting.left_out import embedders_table, with_deciders
from curatedecide.fitting.messages import Messages, read_messages
from curatedecide.members.embedding_scorer import EmbeddingScorer
from curatedecide.members.member import Member
from curatedecide.members.request import PromptSettings
from curatedecide.members.scorer import Scorer
from curatedecide.members.settings import BackendSettings
from curatedecide.members.text_vectors import StoredVectors
from curatedecide.members.usage import Price
from curatedecide.runs.scoring import Progress
from curatedecide.runs.settings import check_scorers, named_scorers
from curatedecide.scores.costs import CostSource, price_for, read_costs
from curatedecide.scores.store import Store, store_folder
from curatedecide.scores.table import ScoreTable

DEFAULT_MODELS = (
    "embed:sentence-transformers/all-MiniLM-L6-v2",
    "embed:sentence-transformers/all-mpnet-base-v2",
    "embed:intfloat/e5-small-v2",
)
PROMPT = PromptSettings(instruction="Which option is this message about?", nearest=2)
# Every message is an example. This many are also tests, and fewer where each takes a call to a language model.
MOST_TESTS, MOST_PAID_TESTS = 3_000, 1_000


def fit(
    *data: str | Path | Iterable[str | Path],
    models: Sequence[object] | Mapping[str, object] = DEFAULT_MODELS,
    labels: str | Path | None = None,
    max_error: float | None = None,
    costs: CostSource = None,
    budget: float | None = None,
    token_budget: float | None = None,
    question_column: str | None = None,
    answer_column: str | None = None,
    context_column: Sequence[str] | None = None,
    answer_format: str | None = None,
    backend: BackendSettings | Mapping[str, Any] | None = None,
    store: str | Path | bool = True,
    progress: Progress | None = None,
) -> Advice:
    """Learn a router from files of labelled messages, and from decision logs that have corrections.

    Embedding models learn from the messages. Any other model is tried as a decider on their shortlists, and is kept
    only if it pays. If `models` has no embedding model, the default ones are added. The limits are as in `advise`.
    """
    limits = Limits(costs, budget, token_budget, max_error=max_error)
    prices = read_costs(costs)
    files = [file for given in data for file in ([given] if isinstance(given, str | Path) else given)]
    context = [context_column] if isinstance(context_column, str) else context_column or None
    messages = read_messages(
        files, Layout(question_column, answer_column, answer_format, Path(labels) if labels else None, context)
    )
    if (usable := sum(one.answer >= 0 for one in messages.tests)) < FEWEST_QUESTIONS:
        raise InputError(
            f"fit needs at least {FEWEST_QUESTIONS} labelled messages beside any corrections, and has {usable}; with a "
            "log, give the files that the team was first fitted on too"
        )
    with reported_as(ConfigError, "backend settings"):
        shared = BackendSettings.model_validate(backend or {})
    scorers = named_scorers([models] if isinstance(models, str) else models, shared)
    if not any(isinstance(scorer, EmbeddingScorer) for scorer in scorers.values()):
        scorers = named_scorers(DEFAULT_MODELS, shared) | scorers
    check_scorers(scorers, shared)
    table, vectors = run_sync(_score(messages, scorers, store, progress))
    # A model in this process is free unless it is given a price, and with no price at all, calls are counted.
    free = {
        name: Price()
        for name, one in scorers.items()
        if one.is_local and not (one.settings.price or price_for(name, prices))
    }
    listed = free | prices if prices or budget is not None else None
    limits = replace(limits, costs=listed, max_members=len(scorers))
    advice = advise_labelled(Labels(table, {}), limits, Commands(table, (), limits))
    plan = advice.recommended.plan
    advice.recommended.plan = plan.model_copy(
        update={"vectors": {name: vectors[name] for name in plan.members if name in vectors}}
    )
    advice.reasons += [
        f"{name} was left out: it did not add enough for its cost."
        for name in table.deciders_only
        if name not in plan.members
    ]
    advice.scorers = scorers
    return advice


async def _score(
    messages: Messages, scorers: Mapping[str, Scorer], store: str | Path | bool, progress: Progress | None
) -> tuple[ScoreTable, dict[str, StoredVectors]]:
    taught, tests, notes = messages
    embedders = {name: scorer for name, scorer in scorers.items() if isinstance(scorer, EmbeddingScorer)}
    deciders = {name: scorer for name, scorer in scorers.items() if name not in embedders}
    if len(tests) > (most := MOST_PAID_TESTS if deciders else MOST_TESTS):
        notes = [*notes, f"A random {most:,} of the {len(tests):,} messages are tests; all are examples."]
        tests = [tests[place] for place in np.random.default_rng(0).permutation(len(tests))[:most]]
    to_close = [Member(scorer) for scorer in scorers.values() if not scorer.is_prepared]
    try:
        vectors = {}
        for name, scorer in embedders.items():
            await Member(scorer).prepare()
            vectors[name] = await scorer.vectors(*taught, partial(progress, name) if progress else None)
            await scorer.learn(*taught, vectors[name])
        table = embedders_table(embedders, taught, tests)
        if deciders:
            with closing(Store(store_folder(store))) as opened:
                table = await with_deciders(table, deciders, PROMPT, opened, progress)
    finally:
        for member in to_close:
            await member.aclose()
    backends = {name: scorer.settings.storable() for name, scorer in scorers.items()}
    return replace(table, prompt=PROMPT, backends=backends, notes=(*notes, *table.notes)), vectors
