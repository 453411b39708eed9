"""What calls used, and what that costs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

# For estimates, where no tokenizer has counted.
CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True, slots=True)
class Usage:
    """`cost` is None unless every call had a price."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @staticmethod
    def total(parts: Iterable[Usage]) -> Usage:
        calls = inputs = outputs = 0
        cost: float | None = 0.0
        for part in parts:
            calls, inputs, outputs = (
                calls + part.calls,
                inputs + part.input_tokens,
                outputs + part.output_tokens,
            )
            if part.calls:
                cost = None if cost is None or part.cost is None else cost + part.cost
        return Usage(calls, inputs, outputs, cost)


ONE_CALL = Usage(calls=1)


class Price(NamedTuple):
    """A flat cost for each time that a member is asked, and prices for a million tokens."""

    cost: float = 0.0
    input_price: float = 0.0
    output_price: float = 0.0

    def of(self, input_tokens: Any, output_tokens: Any) -> Any:
        """For numbers or arrays. A count that has no price may be NaN."""
        priced = ((input_tokens, self.input_price), (output_tokens, self.output_price))
        return self.cost + sum(tokens * price / 1e6 for tokens, price in priced if price)


def priced(usage: Usage, price: Price | None) -> Usage:
    """A price takes the place of the cost that a backend reported."""
    if price is None or not usage.calls:
        return usage
    return replace(usage, cost=float(price.of(usage.input_tokens, usage.output_tokens)))
