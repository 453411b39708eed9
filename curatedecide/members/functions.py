"""A plain function as a member."""

import inspect
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from typing import Any

from curatedecide.concurrency.backlog import Backlog
from curatedecide.concurrency.threads import FunctionThreads
from curatedecide.errors import LogprobsError
from curatedecide.members.request import Request
from curatedecide.members.scorer import Scorer, Scores
from curatedecide.members.written import as_proposal


class FunctionScorer(Scorer):
    """`function(question, names)`, sync or async, returns log-scores as a list or by name, or one name or index.

    As a proposer it is `function(question)`, and returns its answer: text, any JSON value, a `Proposal`, or None.
    """

    can_propose = True

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        self._is_async = inspect.iscoroutinefunction(function)
        # A function can read anything, so its scores are never taken from an earlier run.
        self._fingerprint = uuid.uuid4().hex
        self._threads = FunctionThreads(self.name)

    @property
    def backlog(self) -> Backlog[Any] | None:
        return None if self._is_async else self._threads.backlog

    async def fingerprint(self) -> str:
        return self._fingerprint

    async def _call(self, *arguments: object) -> Any:
        call = partial(self.function, *arguments)
        result = call() if self._is_async else await self._threads.run(call)
        return await result if inspect.isawaitable(result) else result

    async def propose(self, request: Request) -> Scores:
        return Scores(proposal=as_proposal(await self._call(request.question)))

    async def score(self, request: Request) -> Scores:
        names = [option.name for option in request.options]
        result = await self._call(request.question, names.copy())
        try:
            if isinstance(result, str):
                return Scores(pick=names.index(result))
            if isinstance(result, Integral) and not isinstance(result, bool):
                return Scores(pick=int(result))
            values = [result[name] for name in names] if isinstance(result, Mapping) else result
            return Scores([float(value) for value in values])
        except KeyError, TypeError, ValueError:
            raise LogprobsError(
                self.name, "must return a log-score for each option shown, or one option's name"
            ) from None
