"""One exception tree. Misuse (`InputError`, `ConfigError`) is kept apart from run-time failure."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from curatedecide.secrets import without_credentials

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Text from a file or a server, with nothing in it that a terminal would obey."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


class CurateDecideError(Exception):
    """Base of every error that this package raises. The message gives the cause and the cure."""

    def __init__(self, *parts: str) -> None:
        super().__init__(*(printable(without_credentials(str(part))) for part in parts))


# Misuse derives from ValueError, which LangGraph's default retry policy leaves alone.
class InputError(CurateDecideError, ValueError):
    """A question, an array or a data file cannot be used as given."""


class LimitError(InputError):
    """The job is past a stated limit of size."""


class ConfigError(CurateDecideError, ValueError):
    """A team, a model spec or a setting is wrong."""


class MissingExtraError(ConfigError, ImportError):
    """An adapter's dependency is not installed."""


class RunError(CurateDecideError, RuntimeError):
    """An evaluation stopped early. What it had finished is in the store."""


# A RuntimeError for the same reason: the backend has already retried what could succeed.
class MemberError(CurateDecideError, RuntimeError):
    """A member of a team could not answer."""

    def __init__(self, model: str, problem: str) -> None:
        super().__init__(model, " ".join(problem.split()))
        self.model, self.problem = self.args

    def __str__(self) -> str:
        return f"{self.model}: {self.problem}"


class UnavailableError(MemberError):
    """A fault that may pass: 429, 5xx, a dropped connection or a damaged reply."""

    retry_after: float | None = None


class RejectedError(MemberError):
    """The server refused the request, and would refuse it again."""

    status: int | None = None


class PromptTooLongError(RejectedError):
    """The prompt does not fit the model's context."""


class UnreadableTextError(RejectedError):
    """The model's tokenizer cannot read the question or an option. `is_question` is true for the question."""

    is_question = False


class LogprobsError(MemberError):
    """The reply has no usable scores for the options."""


class NoAnswerError(LogprobsError):
    """The model refused, was cut off, or did not name one option."""


class CollapsedLogprobsError(LogprobsError, UnavailableError):
    """The server sent placeholders in place of logprobs, which a retry often cures."""


class DeadlineError(MemberError):
    """The decision's time ran out while this member was being asked."""


class OverloadedError(DeadlineError):
    """An in-process member could not have answered in time, so the call was refused without waiting."""


class AbstainedError(MemberError):
    """The team was not sure enough to answer, and the interface has no other way to say so."""


def require_extra(extra: str, *modules: str) -> None:
    """Raise with the pip line unless all the modules are installed. Imports none of them."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtraError(f'{module} is not installed; run: pip install "curatedecide[{extra}]"')


@contextmanager
def reported_as(kind: type[CurateDecideError], subject: str) -> Iterator[None]:
    """Turn pydantic's many-line report into one line that never repeats the values, which may be keys."""
    from pydantic import ValidationError

    try:
        yield
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ")
        raise kind(": ".join(part for part in (subject, place, problem) if part)) from None
