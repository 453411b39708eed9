"""State that belongs to one process: it is reset in a forked child, and left out of a pickle."""

import os
import threading
from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Self
from weakref import WeakSet

_instances: WeakSet[ProcessLocal] = WeakSet()


class ProcessLocal(ABC):
    """Base of objects with locks, queues or counts of calls in flight. Unpickling calls the constructor again.

    A forked child inherits such state without the threads that would release, drain or decrement it.
    """

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        instance._arguments = args, kwargs
        return instance

    def __init__(self) -> None:
        self._reset()
        _instances.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        args, kwargs = self._arguments
        return partial(type(self), **kwargs), args

    @abstractmethod
    def _reset(self) -> None:
        """Create the state of an object with no call in flight."""


class ProcessLock(ProcessLocal):
    """A lock that is free in a forked child, whichever thread held it in the parent."""

    def _reset(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def _reset_instances() -> None:
    for instance in list(_instances):
        instance._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_instances)
