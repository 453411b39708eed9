"""Sentence embeddings from an encoder and a pooling, whichever runtime runs them."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from tokenizers import Tokenizer

from curatedecide.backend import TextKind, give_way, in_pieces, whole_vectors
from curatedecide_transformers.embedding_jobs import Engine
from curatedecide_transformers.recipe import Recipe

# A longer text is tokenised in pieces, so that other calls need not wait for it.
PIECE_CHARACTERS = 100_000


class Encoder(Protocol):
    @property
    def most_tokens(self) -> int: ...

    def run(self, windows: list[list[int]]) -> Iterator[tuple[list[int], Any]]:
        """Yield some of the windows' indices with their pooled vectors, until all are done."""


class TextTokenizer:
    """Reads the names of special tokens as text. It is called as transformers' tokenizers are, for `is_unreadable`."""

    def __init__(self, tokenizer: Tokenizer, unknown_token: str | None) -> None:
        self._tokenizer, self.unk_token_id = tokenizer, tokenizer.token_to_id(unknown_token or "")
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True
        framed = tokenizer.encode("a")
        inner = [place for place, is_special in enumerate(framed.special_tokens_mask) if not is_special]
        self._opening, self._closing = framed.ids[: inner[0]], framed.ids[inner[-1] + 1 :]

    def __call__(self, text: str, **_: object) -> dict[str, Any]:
        encoded = self._tokenizer.encode(text, add_special_tokens=False)
        return {"input_ids": encoded.ids, "offset_mapping": encoded.offsets}

    def windows(self, text: str, most_tokens: int) -> Iterator[list[int]]:
        tokens = self._tokenizer.encode(text, add_special_tokens=False).ids
        room = most_tokens - len(self._opening) - len(self._closing)
        for start in range(0, len(tokens) or 1, room):
            yield [*self._opening, *tokens[start : start + room], *self._closing]


class PooledEngine(Engine):
    tokenizer: TextTokenizer

    def __init__(self, recipe: Recipe, tokenizer: TextTokenizer, encoder: Encoder) -> None:
        self.tokenizer, self.encoder, self._prefixes = tokenizer, encoder, recipe.prefixes
        self._most_tokens = int(min(recipe.most_tokens, encoder.most_tokens))

    def encode(self, texts: list[str], kind: TextKind) -> tuple[Any, list[int]]:
        """A long text is read whole, a window at a time."""
        owners, windows = list[int](), list[list[int]]()
        for owner, piece in zip(
            *in_pieces([self._prefixes[kind] + text for text in texts], PIECE_CHARACTERS), strict=True
        ):
            windows += self.tokenizer.windows(piece, self._most_tokens)
            owners += [owner] * (len(windows) - len(owners))
            if len(piece) == PIECE_CHARACTERS:
                give_way()
        vectors: dict[int, Any] = {}
        for indices, pooled in self.encoder.run(windows):
            vectors.update(zip(indices, pooled, strict=True))
            if len(vectors) < len(windows):
                give_way(len(vectors) / len(windows))
        sizes = list(map(len, windows))
        in_order = [vectors[index] for index in range(len(windows))]
        return whole_vectors(in_order, owners, sizes), np.bincount(owners, sizes).astype(int).tolist()
