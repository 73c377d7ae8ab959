"""`tilery chips`."""

import argparse
import json
import textwrap
from typing import Any

from tilery._base.chip import Chip
from tilery._cli.flags import chosen_chip
from tilery._native import exact
from tilery._report.formatting import amount, columns


def _size(count: int) -> str:
    return exact(count, "B") if count else "none"


def _summary(chip: dict[str, Any]) -> dict[str, str]:
    core, dram = chip["core"], chip["dram"]
    return {
        "cores": str(core["count"]),
        "arrays per core": "{count} of {rows}x{columns}".format(**core["matrix"]),
        "vector lanes per core": str(core["vector"]["lanes"]),
        "clock": exact(chip["clock"], "Hz"),
        "peak bf16": amount(chip["peak_flops"].get("bf16", 0), "FLOP/s"),
        "scratchpad per core": _size(core["scratchpad"]["size"]),
        "shared SRAM": _size(chip["shared_sram"]["size"]),
        "DRAM": f"{_size(dram['capacity'])} {dram['kind']}" if dram["channels"] else "none",
        "DRAM bandwidth": amount(chip["dram_bandwidth"], "B/s"),
    }


def describe_chips(arguments: argparse.Namespace) -> str:
    if arguments.chip is not None:
        chip = chosen_chip(arguments)
        return json.dumps(chip.to_dict(), indent=2) if arguments.json else chip.to_toml().rstrip()
    chips = {name: chosen_chip(arguments, name).to_dict() for name in Chip.presets()}
    if arguments.json:
        return json.dumps(chips, indent=2)
    summaries = [_summary(chip) for chip in chips.values()]
    rows = [[fact, *(summary[fact] for summary in summaries)] for fact in summaries[0]]
    return textwrap.dedent("\n".join(columns([["", *chips], *rows], "<" * len(rows[0]))))
