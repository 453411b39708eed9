"""Flags that belong together are declared once, as a dataclass, and a command takes that as one argument."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as typer must see it: with a parameter for each field of each dataclass that it takes."""
    own = inspect.signature(command).parameters
    kinds: dict[str, Any] = {name: one.annotation for name, one in own.items() if is_dataclass(one.annotation)}
    groups = {name: inspect.signature(kind).parameters for name, kind in kinds.items()}

    @wraps(command)
    def spread(**flags: Any) -> None:
        grouped = {
            name: kinds[name](**{field: flags.pop(field) for field in fields}) for name, fields in groups.items()
        }
        command(**flags, **grouped)

    flat = [flag for name, one in own.items() for flag in groups.get(name, {name: one}).values()]
    vars(spread)["__signature__"] = inspect.Signature([flag.replace(kind=flag.KEYWORD_ONLY) for flag in flat])
    spread.__annotations__ = {flag.name: flag.annotation for flag in flat}
    return spread
