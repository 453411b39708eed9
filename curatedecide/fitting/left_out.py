"""A score table in which no member has learnt from the message that it scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from curatedecide.data.questions import NONE_APPLIES, LabelledQuestion, Taught
from curatedecide.members.embedding_scorer import EmbeddingScorer
from curatedecide.members.request import Option, PromptSettings, build_request
from curatedecide.members.scorer import Scorer
from curatedecide.members.usage import CHARACTERS_PER_TOKEN
from curatedecide.policy.policy import DEFAULT_K
from curatedecide.runs.scoring import Call, Progress, Scoring
from curatedecide.runs.spending import Budget
from curatedecide.scores.assembly import assemble
from curatedecide.scores.shortlists import assemble_shortlists
from curatedecide.scores.store import Store
from curatedecide.scores.table import ScoreTable, Wording


def embedders_table(
    embedders: Mapping[str, EmbeddingScorer], taught: Taught, tests: Sequence[LabelledQuestion]
) -> ScoreTable:
    """The embedders have learnt from every example, and say what they would have scored without each one."""
    answers, tokens = (
        np.array([one.answer for one in tests]),
        np.array([len(one.question) / CHARACTERS_PER_TOKEN for one in tests]),
    )
    parts = []
    for name, scorer in embedders.items():
        logprobs, in_scope = scorer.left_out(taught.options, taught.out_of_scope, [one.question for one in tests])
        price = scorer.settings.price
        columns = {
            "question_id": [one.id for one in tests],
            "model": [name] * len(tests),
            "answer": pa.array(answers, mask=answers == NONE_APPLIES),
            "out_of_scope": answers == NONE_APPLIES,
            "logprobs": pa.FixedSizeListArray.from_arrays(logprobs.ravel(), len(taught.options)),
            "in_scope": in_scope,
            "input_tokens": tokens,
            "output_tokens": np.zeros(len(tests)),
            "cost": np.broadcast_to(price.of(tokens, 0) if price else np.nan, len(tests)),
        }
        parts.append((name, pa.table(columns)))
    names = [option.text for option in taught.options]
    wording = {one.id: Wording(one.question, names) for one in tests}
    return ScoreTable(**assemble(parts), calibrated=frozenset(embedders), taught=taught, wording=wording)


async def with_deciders(
    table: ScoreTable, deciders: Mapping[str, Scorer], prompt: PromptSettings, store: Store, progress: Progress | None
) -> ScoreTable:
    """The table with each decider's scores for the best embedder's shortlists, less any question that failed."""
    options, curator = table.taught.options, table.models[int(table.correct.mean(1).argmax())]
    size = min(DEFAULT_K, max(len(options) - 1, 2))
    shortlists = np.sort(np.argsort(-table.scores(curator), kind="stable")[:, :size]).tolist()
    questions, requests = [], []
    for key, answer in zip(table.question_ids, table.answers.tolist(), strict=True):
        text = table.wording[key].question
        others = tuple(_without(option, text) if place == answer else option for place, option in enumerate(options))
        questions.append(LabelledQuestion(key, text, others, answer))
        requests.append(replace(build_request(text, options, prompt), options=others))
    fingerprints = {name: await scorer.fingerprint() for name, scorer in deciders.items()}
    scoring = Scoring(questions, requests, deciders, fingerprints, store, Budget(deciders, {}, None), progress)
    for name in deciders:
        await scoring.ask(
            name, await scoring.reuse(name, [Call(row, tuple(shown)) for row, shown in enumerate(shortlists)])
        )

    rows = scoring.rows_of_every_call()
    pickers = frozenset(rows.filter(rows["picks_only"])["model"].to_pylist())
    table = replace(table, shortlists=assemble_shortlists(rows), pickers=pickers)
    if not scoring.failures:
        return table
    failed, first = (
        {failure.question_id for failure in scoring.failures.values()},
        next(iter(scoring.failures.values())),
    )
    table = table.take([key not in failed for key in table.question_ids])
    return table.noting(f"{len(failed):,} messages were not used to test, as a call failed. The first: {first.error}")


def _without(option: Option, text: str) -> Option:
    return option._replace(examples=tuple(example for example in option.examples if example != text))
