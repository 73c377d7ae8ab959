"""`tilery assumptions`, and the cost flags of the other commands."""

import argparse
import json
import tomllib

from tilery._base.chip import Chip
from tilery._base.tables import leaves


def check_priceable(arguments: argparse.Namespace, chip: Chip) -> None:
    if getattr(arguments, "target", None) == "cpu":
        arguments.settings.cost.check()
    else:
        arguments.settings.check_chip(chip)


def describe_assumptions(arguments: argparse.Namespace) -> str:
    text: str = arguments.settings.cost.to_toml().rstrip()
    inputs = dict(leaves(tomllib.loads(text), whole_with="typical"))
    return json.dumps(inputs, indent=2) if arguments.json else text
