"""Refusing a decision before any member works on it, if the in-process members could not finish it in time."""

import time
from collections.abc import Mapping
from functools import cached_property
from typing import Self

from curatedecide.concurrency.backlog import overloaded, scale_of
from curatedecide.concurrency.processes import ProcessLocal
from curatedecide.members.request import GROUP_SIZE, Request
from curatedecide.members.scorer import Scorer
from curatedecide.policy.policy import Policy

# The share of its time that a decision may spend in a queue. The rest is for paces that vary.
QUEUEING_SHARE = 0.8
# Decisions that will queue anyway start together this many times in a timeout, so that the curator gets batches.
STARTS_IN_A_TIMEOUT = 10


class Ticket:
    """Stands for one decision while it runs. `delay` is how long it should wait for others before it starts."""

    def __init__(self, admission: Admission | None = None, delay: float = 0.0) -> None:
        self._admission, self.delay = admission, delay
        self._approaching = admission.approaching if admission else []

    def __enter__(self) -> Self:
        for _, tickets in self._approaching:
            tickets.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        for _name, tickets in self._approaching:
            tickets.discard(self)

    def reached(self, member: str) -> None:
        for name, tickets in self._approaching:
            if name == member and self in tickets:
                return tickets.discard(self)

    def answered(self, member: str, latency: float) -> None:
        if self._admission:
            self._admission.answered(member, latency)


_UNCOUNTED = Ticket()


class Admission(ProcessLocal):
    """A decision that is still with the curator is work to come for the decider, and is counted as such."""

    def __init__(self, policy: Policy, scorers: Mapping[str, Scorer]) -> None:
        self._scorers = scorers
        self._latencies = dict.fromkeys(scorers, 0.0)
        self._first_members = policy.first_members
        super().__init__()

    def _reset(self) -> None:
        self.approaching = [(member, set[Ticket]()) for member in self._first_members]

    @cached_property
    def _has_queues(self) -> bool:
        return any(scorer.backlog is not None for scorer in self._scorers.values())

    def admit(self, request: Request, timeout: float | None) -> Ticket:
        """A decision with no timeout is neither judged nor counted."""
        if not (timeout and self._has_queues):
            return _UNCOUNTED
        must_queue = self._longest_wait(request, timeout) > timeout / 2
        return Ticket(self, -time.monotonic() % (timeout / STARTS_IN_A_TIMEOUT) if must_queue else 0.0)

    def _longest_wait(self, request: Request, timeout: float) -> float:
        longest = 0.0
        for name, scorer in self._scorers.items():
            if not (backlog := scorer.backlog):
                continue
            to_come = [len(tickets) + 1 for member, tickets in self.approaching if member == name]
            wait = backlog.seconds_until_served(scale_of(_characters(request)), sum(to_come)) if to_come else 0.0
            elsewhere = sum(self._latencies.values())
            if wait > max(QUEUEING_SHARE * (timeout - elsewhere), 0):
                raise overloaded(name, wait / QUEUEING_SHARE + elsewhere, timeout)
            longest = max(longest, wait)
        return longest

    def answered(self, member: str, latency: float) -> None:
        """The time at a member with no queue here, such as a remote one, is not there for queueing."""
        if self._scorers[member].backlog is None:
            self._latencies[member] += (latency - self._latencies[member]) / 8


def _characters(request: Request) -> int:
    return request.characters_in_each_call + sum(len(option.text) for option in request.options[:GROUP_SIZE])
