"""Bookkeeping for attention keys and values: each distinct prefix of tokens has one slot."""

from bisect import bisect_left, insort
from collections import OrderedDict

import numpy as np
from numpy.typing import NDArray

type Slots = NDArray[np.int64]
MOST_REMEMBERED_PROMPTS = 4_096


def _key(tokens: list[int]) -> bytes:
    return np.array(tokens, ">u4").tobytes()


class PrefixCache:
    """Gives each prompt its slots, reusing those of the longest prefix that it shares with a recent one."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._users = np.zeros(capacity, np.int64)
        self._slots: OrderedDict[bytes, Slots] = OrderedDict()
        self._sorted: list[bytes] = []
        self._pinned: list[Slots] = []

    def known(self, tokens: list[int]) -> int:
        """How many of the first tokens have slots."""
        return len(self._longest_prefix(_key(tokens)))

    def place(self, tokens: list[int]) -> tuple[Slots, int] | None:
        """The prompt's slots and how many are already filled, or None if the current pass has no room."""
        key = _key(tokens)
        # The last token always runs, since its output is the answer.
        shared = self._longest_prefix(key)[: len(tokens) - 1]
        self._users[shared] += 1
        needed = len(tokens) - len(shared)
        while self._slots and (
            self.capacity - np.count_nonzero(self._users) < needed or len(self._slots) >= MOST_REMEMBERED_PROMPTS
        ):
            self._forget(next(iter(self._slots)))
        free = np.flatnonzero(self._users == 0)[:needed]
        if len(free) < needed:
            self._users[shared] -= 1
            return None
        self._users[free] += 1
        slots = np.concatenate([shared, free])
        self._pinned.append(slots)
        if key in self._slots:
            self._forget(key)
        self._users[slots] += 1
        self._slots[key] = slots
        insort(self._sorted, key)
        return slots, len(shared)

    def end_pass(self) -> None:
        """Let the slots of the prompts placed since the last pass be reused."""
        for slots in self._pinned:
            self._users[slots] -= 1
        self._pinned.clear()

    def _longest_prefix(self, key: bytes) -> Slots:
        best = np.empty(0, np.int64)
        place = bisect_left(self._sorted, key)
        for other in self._sorted[max(place - 1, 0) : place + 1]:
            length = min(len(key), len(other)) // 4
            differs = np.flatnonzero(np.frombuffer(key, ">u4", length) != np.frombuffer(other, ">u4", length))
            common = int(differs[0]) if len(differs) else length
            if common > len(best):
                best = self._slots[other][:common]
        return best

    def _forget(self, key: bytes) -> None:
        self._users[self._slots.pop(key)] -= 1
        del self._sorted[bisect_left(self._sorted, key)]
