"""Scoring a batch of prompts with an in-process model that gives the next token's scores by id."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from curatedecide.backend.prompt import Prompt
from curatedecide.backend.replies import PRONOUN, answer_tokens, pronoun_error, with_label_mass
from curatedecide.backend.tokens import LabelTokens, PromptEncoder, Tokens
from curatedecide.backend.writing import Writing, Written
from curatedecide.errors import MemberError
from curatedecide.members.scorer import Scores, log_sum
from curatedecide.members.usage import Usage

_LOG_HALF = -0.693


class Read(NamedTuple):
    """The logprobs of the `wanted` tokens after a prompt and the start of a reply."""

    prompt: list[int]
    reply: Tokens
    wanted: list[int]


def run_jobs(
    encoder: PromptEncoder,
    jobs: Sequence[Prompt | Writing],
    read: Callable[[Sequence[Read]], Iterable[tuple[int, list[float]]]],
    generate: Callable[[Sequence[tuple[Writing, list[int], int]]], Iterable[tuple[int, Written]]],
) -> Iterator[tuple[int, Scores | Written | Exception]]:
    """A batch of both kinds, the quick ones first. `generate` gets each writing with its ids and its room in tokens."""
    prompts = {index: job for index, job in enumerate(jobs) if isinstance(job, Prompt)}
    places = list(prompts)
    yield from ((places[place], outcome) for place, outcome in score_reads(encoder, list(prompts.values()), read))
    writings = {}
    for index, job in enumerate(jobs):
        if isinstance(job, Writing):
            try:
                writings[index] = job, *encoder.encode_writing(job)
            except MemberError as error:
                yield index, error
    places = list(writings)
    yield from ((places[place], written) for place, written in (generate(list(writings.values())) if writings else ()))


def score_reads(
    encoder: PromptEncoder,
    prompts: Sequence[Prompt],
    run: Callable[[Sequence[Read]], Iterable[tuple[int, list[float]]]],
) -> Iterator[tuple[int, Scores | Exception]]:
    """`run` yields each read's index and values, in any order. A prompt that fails takes no other with it."""
    reads: list[Read] = []
    owners: list[int] = []
    labels: dict[int, LabelTokens] = {}
    for index, prompt in enumerate(prompts):
        try:
            ids, labels[index] = encoder.encode(prompt)
        except MemberError as error:
            yield index, error
            continue
        reads += [Read(ids, prefix, tokens) for prefix, tokens in labels[index].reads.items()]
        owners += [index] * len(labels[index].reads)

    found: dict[int, dict[Tokens, dict[int, float]]] = {index: {} for index in labels}
    doubtful: list[tuple[int, Scores, Read]] = []
    for number, values in run(reads) if reads else ():
        read, index = reads[number], owners[number]
        found[index][read.reply] = dict(zip(read.wanted, values, strict=True))
        if len(found[index]) < len(labels[index].reads):
            continue
        logprobs = labels[index].combine(found[index])
        try:
            scores = with_label_mass(
                encoder.model, Scores(logprobs, usage=Usage(1, len(read.prompt), 1)), labels[index]
            )
        except MemberError as error:
            yield index, error
            continue
        best = logprobs.index(max(logprobs))
        if answer_tokens(prompts[index]) > 1 and prompts[index].labels[best] == PRONOUN:
            spelling = max(labels[index].spellings[best], key=lambda tokens: found[index][()][tokens[0]])
            doubtful.append((index, scores, Read(read.prompt, spelling, encoder.after_pronoun)))
        else:
            yield index, scores

    for number, values in run([read for *_, read in doubtful]) if doubtful else ():
        index, scores, _ = doubtful[number]
        yield index, pronoun_error(encoder.model) if log_sum(values) > _LOG_HALF else scores
