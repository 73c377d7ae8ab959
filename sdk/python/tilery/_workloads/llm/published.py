"""What others have measured on real chips at full load, with what those cost."""

from __future__ import annotations

from typing import Any

from tilery._native import CostSettings
from tilery._workloads.rivals.table import Rivals

_ENDS = ("low", "typical", "high")
_KEPT = (
    *("model", "chip", "num_chips", "dtype", "batch", "output_tokens_per_second", "date", "note"),
    *("source", "owning_usd_per_chip_hour", "owning_usd_per_million_output_tokens"),
)


def lengths(parameters: int) -> list[tuple[int, int]]:
    """The numbers of input and output tokens for which there are results."""
    rows = Rivals.load().results(parameters)
    return sorted({(row["input_tokens"], row["output_tokens"]) for row in rows})


def results(
    parameters: int, input_tokens: int, output_tokens: int, cost: CostSettings
) -> list[dict[str, Any]]:
    """Of a chip's results at several concurrencies, only the one with the most throughput."""
    rivals, rate = Rivals.load(), "output_tokens_per_second_per_chip"
    best: dict[object, dict[str, Any]] = {}
    for number, row in enumerate(rivals.results(parameters)):
        kind = (row["chip"], row["dtype"]) if row["concurrency"] else number
        is_like = (row["input_tokens"], row["output_tokens"]) == (input_tokens, output_tokens)
        if is_like and row[rate] >= best.get(kind, row)[rate]:
            best[kind] = row
    return [_priced(rivals, row, cost) for row in best.values()]


def _priced(rivals: Rivals, row: dict[str, Any], cost: CostSettings) -> dict[str, Any]:
    row = rivals.priced(row, cost)
    stated = dict.fromkeys(_ENDS, row["rental_usd_per_chip_hour"])
    rent = rivals.rent_on_demand(row["chip"], cost) or stated | {
        "source": f"for three years; {row['price_source']}"
    }
    hours = 1e6 / row["output_tokens_per_second_per_chip"] / 3600  # for a million tokens
    return {key: row[key] for key in _KEPT} | {
        "rental_usd_per_million_output_tokens": {end: hours * rent[end] for end in _ENDS},
        "rental_usd_per_chip_hour": rent,
    }
