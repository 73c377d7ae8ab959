"""What pages and comparisons read from a report's plain data."""

from __future__ import annotations

import collections
import json
from collections.abc import Mapping
from typing import Any, TypeAlias

from tilery._base.chip import UNITS
from tilery._base.identity import digest
from tilery._base.tables import flattened
from tilery._native import exact

Facts: TypeAlias = Mapping[str, Any]
GENERATION_VERSION = 1  # of the format that `tilery llm --json` prints
SERVING_VERSION = 1  # and `tilery serving --json`


def is_serving(result: Facts) -> bool:
    return "requests_per_second" in result


def serving_faults(result: Facts) -> list[str]:
    """Why the figures of a server cannot be taken at face value."""
    found = []
    if result["rejected"]:
        found.append(f"INCOMPLETE: {result['rejected']:,} of the requests can never fit.")
    elif not result["complete"]:
        found.append("INCOMPLETE: the true time and cost are higher than these figures.")
    if result["slo"] and not result["slo"]["met"]:
        found.append("NO LOAD meets the targets, and these figures are of an idle server.")
    elif result["overloaded"]:
        found.append("OVERLOADED: requests arrive faster than they are served.")
    return found


def is_generation(result: Facts) -> bool:
    """Whether this is what `tilery llm --json` prints, which holds a report for each phase."""
    return "prefill" in result


def phases(generation: Facts) -> dict[str, Facts]:
    return {name: generation[name] for name in ("prefill", "decode") if generation[name]}


def asked(sweep: Facts) -> list[str]:
    """A sweep's objectives, and then the figures that are constrained."""
    constrained = [constraint["figure"] for constraint in sweep["constraints"]]
    return list(dict.fromkeys([*sweep["objectives"], *constrained]))


def workload_keys(result: Facts) -> dict[str, Any]:
    """By dotted key. What is kept whole for a rerun is only named."""
    workload = dict(result["workload"])
    if "mappings" in workload:
        workload["mappings"] = f"with the hash {digest(workload['mappings'])[:8]}"
    if isinstance(chip := workload.get("compiled_for"), Mapping):
        workload["compiled_for"] = chip.get("name")
    return flattened(workload)


def chip_texts(keys: Facts) -> dict[str, str]:
    """Each value with its unit."""
    return {
        key: exact(value, UNITS.get(key, "")) if isinstance(value, int | float) else text(value)
        for key, value in keys.items()
    }


def text(value: object) -> str:
    """A value of a workload or an option. Front ends may describe them in their own way."""
    if isinstance(value, list):
        return ", ".join(map(text, value))
    if isinstance(value, dict) and {"dtype", "shape"} <= value.keys():
        return f"{value.get('name', '')} {value['dtype']}[{text(value['shape'])}]".strip()
    return value if isinstance(value, str) else json.dumps(value)


def working_chips(report: Facts) -> int:
    """Earlier releases left no chip idle."""
    count: int = report.get("working_chips", report["num_chips"])
    return count


def seconds_by_bound(report: Facts) -> dict[str, float]:
    """The greatest first."""
    seconds: dict[str, float] = collections.defaultdict(float)
    for kernel in report.get("kernels", []):
        seconds[kernel["bound"]] += kernel["seconds"]
    return dict(sorted(seconds.items(), key=lambda entry: -entry[1]))


def faults(result: Facts) -> list[str]:
    """Why the figures of a report or a generation cannot be taken at face value."""
    found = []
    if result.get("launches") == 0:
        found.append("Nothing ran: there was no launch.")
    elif not result["complete"]:
        found.append("Incomplete: the true time and cost are higher than these figures.")
    if result.get("host_ops"):
        found.append(f"These ran on the host, and are not counted: {text(result['host_ops'])}.")
    if result.get("unseen_work"):
        found.append("Some work ran outside any graph, and is not counted.")
    if (check := result.get("check")) and not check["passed"]:
        found.append(f"The outputs FAILED the check against {check['name']}.")
    if over := (result.get("cost") or {}).get("over_limits"):
        found.append(f"The chip is over a physical limit: {', '.join(over).replace('_', ' ')}.")
    return found


def shared_sram_bandwidth(chip: Facts) -> float:
    """The lesser of its banks' and the cores' ports', in bytes a second."""
    sram, network = chip["shared_sram"], chip["network"]
    banks = sram["banks"] * min(sram["bank_width"], network["request_size"])
    return float(min(banks, chip["core"]["count"] * network["port_width"]) * chip["clock"])


def memory_name(chip: Facts) -> str:
    """Of the memory that holds its tensors."""
    return "DRAM" if chip["dram_bandwidth"] else "shared SRAM"
