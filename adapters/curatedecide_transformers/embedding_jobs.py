"""Serving a batch of embedding jobs, whichever library runs the model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from curatedecide import Embeddings, Usage
from curatedecide.backend import TextKind, is_unreadable


class Engine(ABC):
    tokenizer: Any = None

    @abstractmethod
    def encode(self, texts: list[str], kind: TextKind) -> tuple[Any, list[int]]:
        """An array of vectors, and each text's number of tokens."""

    def __call__(self, jobs: Sequence[tuple[Sequence[str], TextKind]]) -> Iterator[tuple[int, Embeddings]]:
        for kind in sorted({kind for _, kind in jobs}):
            own = {index: texts for index, (texts, of_kind) in enumerate(jobs) if of_kind == kind}
            vectors, tokens = self.encode([text for texts in own.values() for text in texts], kind)
            start = 0
            for index, texts in own.items():
                rows = slice(start, start := start + len(texts))
                lost = [
                    place for place, text in enumerate(texts) if self.tokenizer and is_unreadable(self.tokenizer, text)
                ]
                yield index, Embeddings(vectors[rows], Usage(1, sum(tokens[rows])), lost, tokens[rows])
