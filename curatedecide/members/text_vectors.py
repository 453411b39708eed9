"""An embedder's checked unit vectors, and a cache of those that will be wanted again."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curatedecide.concurrency.recent import Recent
from curatedecide.errors import LogprobsError
from curatedecide.members.embedder import Embedder, Embeddings, TextKind
from curatedecide.members.usage import Usage
from curatedecide.stats.hashing import Keys, text_keys

type Vectors = NDArray[np.float32]
type Text = tuple[TextKind, str]

MOST_CACHED_BYTES = 1 << 29
TEXTS_AT_A_TIME, MOST_READ_AHEAD = 64, 4_096
# Stored vectors are used if this many of their texts, embedded again, agree as closely as half precision does.
CHECKED_TEXTS, SAME_VECTOR = 4, 0.99
_KINDS: tuple[TextKind, ...] = ("document", "query")


class Embedded(NamedTuple):
    vector: Vectors
    is_readable: bool


def unit(vectors: Vectors) -> Vectors:
    scaled: Vectors = vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors))[..., None], 1e-12)
    return scaled


@dataclass(frozen=True, eq=False)
class StoredVectors:
    """Unit vectors of texts that could be read, each under a hash of its text."""

    keys: Keys
    vectors: Vectors

    def __post_init__(self) -> None:
        is_table = (
            self.vectors.ndim == 2 and self.keys.shape == self.vectors.shape[:1] and self.vectors.dtype == np.float32
        )
        if not (is_table and np.isfinite(self.vectors).all()):
            raise ValueError("there must be a vector of finite numbers for each key")

    @classmethod
    def of(cls, found: Mapping[Text, Embedded]) -> StoredVectors:
        readable = {text: one.vector for text, one in found.items() if one.is_readable}
        return cls(_keys(readable), np.array(list(readable.values()), np.float32).reshape(len(readable), -1))


def _keys(texts: Iterable[Text]) -> Keys:
    return text_keys(f"{kind} {text}" for kind, text in texts)


class TextVectors:
    """Any thread may use it."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._cached: Recent[Text, Embedded] = Recent(MOST_CACHED_BYTES)
        self._ahead: Recent[str, tuple[list[Embedded], Usage]] = Recent(MOST_READ_AHEAD)

    async def read_ahead(self, questions: Sequence[str]) -> None:
        """Embed in one call what is about to be asked."""
        reply = await self._embedder.embed(questions, "query")
        for text, one, tokens in zip(questions, self._checked(reply, questions), reply.tokens, strict=True):
            self._ahead.put(text, ([one], Usage(1, tokens)))

    async def fresh(self, texts: Sequence[str], kind: TextKind) -> tuple[list[Embedded], Usage]:
        if kind == "query" and len(texts) == 1 and (known := self._ahead.get(texts[0])):
            return known
        reply = await self._embedder.embed(texts, kind)
        return self._checked(reply, texts), reply.usage

    def _checked(self, reply: Embeddings, texts: Sequence[str]) -> list[Embedded]:
        vectors = np.asarray(reply.vectors, np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise LogprobsError(
                self._embedder.name, f"must give a vector of finite numbers for each of {len(texts)} texts"
            )
        return [Embedded(one, index not in reply.unreadable) for index, one in enumerate(unit(vectors))]

    async def adopt(self, stored: StoredVectors, texts: Sequence[Text]) -> bool:
        """Take these texts' stored vectors into the cache, unless they are from another model."""
        rows = dict(zip(stored.keys.tolist(), stored.vectors, strict=True))
        known = {text: rows[key] for text, key in zip(texts, _keys(texts).tolist(), strict=True) if key in rows}
        live, _ = await self.cached(list(known)[:: len(known) // CHECKED_TEXTS or 1][:CHECKED_TEXTS])
        if any(
            one.vector.shape != known[text].shape or one.vector @ known[text] < SAME_VECTOR
            for text, one in live.items()
        ):
            return False
        for text, vector in known.items():
            self._keep(text, Embedded(vector, True))
        return True

    def _keep(self, text: Text, embedded: Embedded) -> None:
        self._cached.put(text, embedded, embedded.vector.nbytes + len(text[1]))

    async def cached(
        self, texts: Iterable[Text], progress: Callable[[int, int], None] | None = None
    ) -> tuple[dict[Text, Embedded], Usage]:
        known = {text: self._cached.get(text) for text in texts}
        found = {text: embedded for text, embedded in known.items() if embedded}
        usages, report = [], progress or (lambda *_: None)
        report(0, len(known))
        for kind in _KINDS:
            new = sorted(
                (text for own, text in known.keys() - found.keys() if own == kind), key=lambda one: (len(one), one)
            )
            # They are kept as they come, so that a list which outlasts one deadline is ready for a later call.
            for start in range(0, len(new), TEXTS_AT_A_TIME):
                some = new[start : start + TEXTS_AT_A_TIME]
                embedded, usage = await self.fresh(some, kind)
                for text, one in zip(some, embedded, strict=True):
                    self._keep((kind, text), one)
                    found[kind, text] = one
                usages.append(usage)
                report(len(found), len(known))
        return found, Usage.total(usages)
