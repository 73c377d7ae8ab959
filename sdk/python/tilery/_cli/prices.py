"""`tilery assumptions` and `tilery price`, and the cost flags of the other commands."""

import argparse
import json
import tomllib
from collections.abc import Iterator
from typing import Any

from tilery._chip import Chip
from tilery._native import Error
from tilery._report import Report


def check_priceable(arguments: argparse.Namespace, chip: Chip) -> None:
    if getattr(arguments, "target", None) == "cpu":
        arguments.settings.cost.check()
    else:
        arguments.settings.check_priceable(chip)


def printed(report: Report, arguments: argparse.Namespace) -> str:
    if arguments.json:
        native = report._native
        text = native.explained_json() if arguments.explain_cost else native.to_json()
        return json.dumps(json.loads(text), indent=2)
    return f"{report}\n\n{report.explain_cost()}" if arguments.explain_cost else str(report)


def _inputs(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and "typical" not in value:
            yield from _inputs(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def describe_assumptions(arguments: argparse.Namespace) -> str:
    text: str = arguments.settings.cost.to_toml().rstrip()
    return json.dumps(dict(_inputs(tomllib.loads(text))), indent=2) if arguments.json else text


def price(arguments: argparse.Namespace) -> str:
    try:
        stored = json.loads(arguments.report.read_bytes())
        report = Report.from_dict(stored)
    except OSError as error:
        raise Error(f"cannot read the report '{arguments.report}': {error.strerror}") from error
    except (Error, ValueError, RecursionError) as error:
        raise Error(f"cannot open the report '{arguments.report}': {error}") from error
    if arguments.cost_options or stored.get("cost") is None:
        report = report.reprice(arguments.cost_options)
    return printed(report, arguments)
