"""What a call to each model costs."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from curatedecide.data.amounts import Amounts
from curatedecide.data.answers import folded
from curatedecide.data.cells import cell_text
from curatedecide.data.rows import dot_is_usual, read_rows
from curatedecide.errors import InputError
from curatedecide.members.usage import Price
from curatedecide.scores.columns import COST
from curatedecide.scores.table import ScoreTable
from curatedecide.secrets import without_credentials

type CostSource = Mapping[str, float | Price] | str | Path | None


def read_costs(source: CostSource) -> dict[str, Price]:
    if source is None or isinstance(source, Mapping):
        prices = {
            without_credentials(model): price if isinstance(price, Price) else Price(price)
            for model, price in (source or {}).items()
        }
        if bad := [model for model, price in prices.items() if not all(0 <= part < math.inf for part in price)]:
            raise InputError(f"the cost of {bad[0]} must be a number from 0")
        return prices

    def is_header(names: Collection[str]) -> bool:
        return "model" in names and ("cost" in names or "input_price" in names)

    prices, amounts = {}, Amounts(Path(source), dot_is_usual=dot_is_usual(Path(source), is_header))
    for line, row in read_rows(
        Path(source), is_header, "the columns model and cost, or model, input_price and output_price"
    ):
        place, model = f"{source}, line {line}", without_credentials(cell_text(row.get("model")).strip())
        cells = [row.get(name) for name in Price._fields]
        if not model or not any(cell_text(cell).strip() for cell in cells):
            raise InputError(f"{place}: it needs a model and its cost")
        price = Price(*(_amount(place, line, cell, amounts) for cell in cells))
        if prices.setdefault(model, price) != price:
            raise InputError(f"{place}: {model} already has another cost")
    if not prices:
        raise InputError(f"{source} has no costs")
    amounts.check()
    return prices


def _amount(place: str, line: int, cell: object, amounts: Amounts) -> float:
    try:
        return amounts.read(cell, line) or 0.0
    except ValueError as error:
        raise InputError(f"{place}: cannot read the cost {cell!r}: {error}") from None


def price_for(model: str, prices: Mapping[str, Price]) -> Price | None:
    matches = [model] if model in prices else [name for name in prices if folded(name) == folded(model)]
    return prices[matches[0]] if len(matches) == 1 else None


def with_costs(table: ScoreTable, source: CostSource) -> ScoreTable:
    """The table with these costs in place of recorded ones. A model that is not listed keeps its own."""
    if source is None:
        return table
    prices, usage = read_costs(source), table.usage.copy()
    shortlists = {model: replace(own, usage=own.usage.copy()) for model, own in table.shortlists.items()}
    for index, model in enumerate([*table.models, *table.deciders_only]):
        parts = [*usage[index : index + 1], *([shortlists[model].usage] if model in shortlists else [])]
        if price := price_for(model, prices):
            for part in parts:
                part[:, COST] = price.of(*part.T[:2])
        if np.isnan(parts[0][table.covered[index] if model in table.models else slice(None), COST]).any():
            lacking = (
                "the scores have no token counts for its prices; give it a flat cost"
                if price
                else "it is not among the costs"
            )
            raise InputError(f"the cost of {model} is unknown: {lacking}")
    return replace(table, usage=usage, shortlists=shortlists)


def token_prices(table: ScoreTable) -> dict[str, Price]:
    """Prices that make a cost the number of tokens at language models and rerankers. Embedding is free."""
    everyone = [*table.models, *table.deciders_only]
    return {
        model: Price() if model in table.calibrated or model.startswith("embed:") else Price(0, 1e6, 1e6)
        for model in everyone
    }
