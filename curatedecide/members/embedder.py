"""The embedder protocol: all that an embedding model must do, whether it is local or remote."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike
from pydantic import Field

from curatedecide.members.model import Model
from curatedecide.members.settings import BackendSettings
from curatedecide.members.usage import ONE_CALL, Usage

type TextKind = Literal["query", "document"]


@dataclass(frozen=True, slots=True)
class Embeddings:
    """A vector for each text, of any length. `unreadable` has the indices of texts that the tokenizer loses.

    `tokens` has each text's number of them, where that is known.
    """

    vectors: ArrayLike
    usage: Usage = ONE_CALL
    unreadable: Sequence[int] = ()
    tokens: Sequence[int] = ()


class EmbeddingSettings(BackendSettings):
    """With a `scale`, nothing is learnt or calibrated: a score is that times the cosine to the option's mean vector."""

    scale: float | None = Field(default=None, gt=0)


class Embedder(Model):
    """Subclass this, set `name`, and write `embed` and `fingerprint`. It can then be a member of a team.

    The vectors of options are cached by their text for all callers, so one instance must stand for one model.
    """

    reads_ahead = False
    """True for a free model that gives each text's `tokens`. `decide_many` then embeds its questions together."""

    @abstractmethod
    async def embed(self, texts: Sequence[str], kind: TextKind) -> Embeddings:
        """Messages and example utterances are queries. Options' names and descriptions are documents."""
