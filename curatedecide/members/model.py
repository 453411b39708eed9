"""What scorers and embedders have in common."""

from abc import ABC, abstractmethod
from typing import Any

from curatedecide.concurrency.backlog import Backlog
from curatedecide.members.settings import BackendSettings
from curatedecide.members.usage import Usage


class Model(ABC):
    """The base of `Scorer` and `Embedder`."""

    name: str
    settings = BackendSettings()

    is_local = False
    """True for a model in this process, which costs nothing unless it is given a price."""

    weights_can_change = False
    """True for a remote model, whose fingerprint cannot vouch for it. Its stored scores are checked before reuse."""

    is_pure = False
    """True if a result depends on the request alone, and not on the caller's context, such as a `ContextVar` or a
    graph's config. Only then do concurrent callers share a call. A subclass does not inherit it."""

    is_prepared = False
    """Set once a team or a run has called `prepare`, and cleared when it has called `aclose`."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # An override can read the caller's context even if its base class does not.
        cls.is_pure = vars(cls).get("is_pure", False)

    @property
    def backlog(self) -> Backlog[Any] | None:
        """The calls that wait for a model in this process, if it queues them."""
        return None

    @abstractmethod
    async def fingerprint(self) -> str:
        """Text that changes whenever its results could: model, revision, server, dtype, settings of its own."""

    async def prepare(self) -> None:  # noqa: B027
        """Do slow one-time work, such as loading weights. It is outside a decision's deadline."""

    async def aclose(self) -> None:  # noqa: B027
        """Release connections and weights. The model can be used again afterwards."""

    async def list_price(self, usage: Usage) -> float | None:
        """What the provider would charge for this usage, if the backend knows."""
        return None

    def __getstate__(self) -> Any:
        """A copy, as for another process, must be prepared again."""
        state, attributes = super().__getstate__(), vars(self) | {"is_prepared": False}
        # A subclass with __slots__ has their values as a second item.
        return (attributes, state[1]) if isinstance(state, tuple) else attributes

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
