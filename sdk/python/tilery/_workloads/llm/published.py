"""What others have measured on real chips, with what renting those costs."""

from __future__ import annotations

import functools
import tomllib
from pathlib import Path
from typing import Any

from tilery._native import CostSettings

_VALUES = ("low", "typical", "high")


@functools.cache
def _file() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def _of_model(parameters: int) -> list[dict[str, Any]]:
    """A model is known by its exact size, which its fine-tuned forms share and no other has."""
    return [
        {key: value for key, value in study.items() if key != "results"} | result
        for study in _file()["study"]
        for result in study["results"]
        if _file()["parameters"][result["model"]] == parameters
    ]


def lengths(parameters: int) -> list[tuple[int, int]]:
    """The numbers of input and output tokens for which there are results."""
    return sorted({tuple(row["tokens"]) for row in _of_model(parameters)})


def results(
    parameters: int, input_tokens: int, output_tokens: int, cost: CostSettings
) -> list[dict[str, Any]]:
    rows = [row for row in _of_model(parameters) if row["tokens"] == [input_tokens, output_tokens]]
    assumptions = tomllib.loads(cost.to_toml())
    return [_priced(row, assumptions) for row in rows]


def _priced(row: dict[str, Any], assumptions: dict[str, Any]) -> dict[str, Any]:
    kind, name = _file()["rent"][row["chip"]].split(".")
    rent = assumptions[kind][name]["rent"]
    chip_hours = row["chips"] * 1e6 / row["per_second"] / 3600  # for a million tokens
    return {
        "model": row["model"],
        "chip": row["chip"],
        "num_chips": row["chips"],
        "dtype": row.get("dtype"),
        "batch": row.get("batch"),
        "output_tokens_per_second": row["per_second"],
        "rental_usd_per_million_output_tokens": {end: chip_hours * rent[end] for end in _VALUES},
        "rental_usd_per_chip_hour": {key: rent[key] for key in (*_VALUES, "source")},
        "date": row.get("date"),
        "note": row["note"],
        "source": row["source"],
    }
