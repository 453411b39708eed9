"""For many decisions at once: embedding their questions together, so that no decision has to queue for its own."""

import re
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from curatedecide.errors import CurateDecideError
from curatedecide.members.embedding_scorer import EmbeddingScorer
from curatedecide.team.runner import Runner

MOST_AT_A_TIME = 256
# Any other question is left to its own decision, which checks it.
_SHORT_AND_VALID = re.compile(r"[^\ud800-\udfff]{1,2000}")


def reading_ahead[Item](
    runner: Runner, items: Iterable[Item], concurrency: int
) -> Iterable[Item] | AsyncIterator[Item]:
    """The items. Half as many are read as may run, so that one half is embedded while the other is decided."""
    scorers = [runner.members[name].scorer for name in dict.fromkeys(runner.plan.first_members)]
    embedders = [one for one in scorers if isinstance(one, EmbeddingScorer) and one.embedder.reads_ahead]

    async def read(source: Iterator[Item]) -> AsyncIterator[Item]:
        while some := list(islice(source, min(concurrency // 2 or 1, MOST_AT_A_TIME))):
            questions = [one[0] if isinstance(one, tuple | list) and one else one for one in some]
            if texts := [one for one in questions if isinstance(one, str) and _SHORT_AND_VALID.fullmatch(one)]:
                # Each decision then meets the error for itself.
                with suppress(CurateDecideError):
                    await runner.prepare()
                    for embedder in embedders:
                        await embedder.read_ahead(texts)
            for item in some:
                yield item

    return read(iter(items)) if embedders and isinstance(items, Iterable) else items
