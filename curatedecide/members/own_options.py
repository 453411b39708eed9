"""Giving options the examples that are known for them, so that a team never runs without what it was fitted on."""

import re
from functools import lru_cache

from curatedecide.errors import ConfigError
from curatedecide.members.request import CheckedOptions, Option


class OtherOptionsError(ConfigError):
    """A fitted team was asked about options that it does not know."""


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.strip().casefold())


@lru_cache(maxsize=32)
def with_known_examples(options: CheckedOptions, known: CheckedOptions) -> CheckedOptions:
    """Each option keeps what it has, and takes the rest from the known option of its name."""
    by_name = {plain_name(option.name): option for option in known} | {option.name: option for option in known}
    matches = [by_name.get(option.name) or by_name.get(plain_name(option.name)) for option in options]
    if known.have_examples and not any(matches):
        raise OtherOptionsError(
            f"this team was fitted for other options, such as {known[0].name!r}, and knows none of these; run fit on "
            "messages for them"
        )
    return CheckedOptions(
        Option(own.name, own.description or match.description, own.examples or match.examples) if match else own
        for own, match in zip(options, matches, strict=True)
    )
