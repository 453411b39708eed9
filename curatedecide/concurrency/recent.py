"""A small cache that any thread may use."""

import threading
from collections import OrderedDict
from collections.abc import Hashable

from curatedecide.concurrency.processes import ProcessLocal


class Recent[Key: Hashable, Value](ProcessLocal):
    """Forgets what was used least recently, once the sizes of its entries add up to more than `capacity`."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._size = capacity, 0
        self._entries: OrderedDict[Key, tuple[Value, int]] = OrderedDict()
        self._lock = threading.Lock()
        super().__init__()

    def _reset(self) -> None:
        # A forked child keeps the entries, but the fork may have interrupted an update of their total size.
        if self._lock.locked():
            self._lock, self._size = threading.Lock(), sum(size for _, size in self._entries.values())

    def get(self, key: Key) -> Value | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Key, value: Value, size: int = 1) -> None:
        with self._lock:
            self._size += size - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, size
            while self._size > self._capacity and len(self._entries) > 1:
                self._size -= self._entries.popitem(last=False)[1][1]
