"""What calls will cost, and a cap on what they do."""

import asyncio
import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from curatedecide.errors import ConfigError, RunError
from curatedecide.members.request import Request
from curatedecide.members.scorer import Scorer
from curatedecide.members.usage import CHARACTERS_PER_TOKEN, Price, Usage, priced
from curatedecide.scores.costs import price_for

FRAME_TOKENS, WRITTEN_TOKENS = 40, 1_000


def estimated_tokens(scorer: Scorer, request: Request) -> float:
    """A rough count, made without the model's tokenizer."""
    repeated = request.characters_in_each_call + len(request.instruction)
    each_call = FRAME_TOKENS * (1 + len(request.examples)) + repeated / CHARACTERS_PER_TOKEN
    options = sum(2 + len(option.text) / CHARACTERS_PER_TOKEN for option in request.options)
    return scorer.calls_for(request) * each_call + request.rotations * options


class Budget:
    """Counts only what this run spends. A call starts only if it should fit beside those in flight."""

    def __init__(self, scorers: Mapping[str, Scorer], listed: Mapping[str, Price], cap: float | None) -> None:
        self.scorers, self.cap, self.spent = scorers, cap, 0.0
        self._prices = {
            name: price_for(name, listed) or price_for(scorer.name, listed) or scorer.settings.price
            for name, scorer in scorers.items()
        }
        self._reserved, self._in_flight = 0.0, 0
        self._highest_rate: dict[str, float] = {}
        self._settled = asyncio.Condition()

    def priced(self, name: str, usage: Usage) -> Usage:
        return priced(usage, self._prices[name])

    async def estimate(self, name: str, request: Request) -> float | None:
        scorer = self.scorers[name]
        most = scorer.settings.max_tokens or math.inf
        written = round(min(WRITTEN_TOKENS, most)) if request.proposes or scorer.settings.thinking else 1
        usage = Usage(1, round(estimated_tokens(scorer, request)), written * scorer.calls_for(request))
        if (cost := self.priced(name, usage).cost) is not None:
            return cost
        return 0.0 if scorer.is_local else await scorer.list_price(usage)

    @asynccontextmanager
    async def reserving(self, name: str, request: Request) -> AsyncIterator[list[Usage]]:
        """Append the call's usage to the list that is yielded."""
        used: list[Usage] = []
        if self.cap is None:
            yield used
            self.spent += sum(self.priced(name, usage).cost or 0.0 for usage in used)
            return
        if (guess := await self.estimate(name, request)) is None:
            raise ConfigError(f"--max-cost needs a price for {name}; list it in a --costs file")
        async with self._settled:
            # A model's first call goes alone, to learn how far real costs run above the estimate.
            while True:
                needed = guess * self._highest_rate.get(name, 1.0)
                fits = self.spent + self._reserved + needed <= self.cap * (1 + 1e-9)
                if not guess or (fits and (name in self._highest_rate or not self._in_flight)):
                    break
                if not self._in_flight:
                    self._settled.notify_all()
                    raise RunError(
                        f"stopped at the spending cap of {self.cap:g}, having spent {self.spent:.4g}; run "
                        "again to go on"
                    )
                await self._settled.wait()
            self._reserved, self._in_flight = self._reserved + needed, self._in_flight + 1
        try:
            yield used
        finally:
            self._reserved, self._in_flight = self._reserved - needed, self._in_flight - 1
            for usage in used:
                cost = self.priced(name, usage).cost
                self.spent += guess if cost is None else cost
                rate = cost / guess if cost and guess else 1.0
                self._highest_rate[name] = max(rate, self._highest_rate.get(name, 1.0))
            async with self._settled:
                self._settled.notify_all()
