"""`tilery assumptions`, and the cost flags of the other commands."""

import argparse
import json
import tomllib
from collections.abc import Iterator
from typing import Any

from tilery._base.chip import Chip


def check_priceable(arguments: argparse.Namespace, chip: Chip) -> None:
    if getattr(arguments, "target", None) == "cpu":
        arguments.settings.cost.check()
    else:
        arguments.settings.check_priceable(chip)


def _inputs(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and "typical" not in value:
            yield from _inputs(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def describe_assumptions(arguments: argparse.Namespace) -> str:
    text: str = arguments.settings.cost.to_toml().rstrip()
    return json.dumps(dict(_inputs(tomllib.loads(text))), indent=2) if arguments.json else text
