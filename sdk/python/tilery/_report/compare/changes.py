"""The differences between two reports, as plain data."""

from __future__ import annotations

from typing import Any

from tilery._base.chip import keys_of
from tilery._base.tables import flattened
from tilery._report import facts
from tilery._report.compare.matching import Pair, match
from tilery._report.facts import Facts

FORMAT_VERSION = 1

# The label and the unit of each total.
TOTALS = {
    "time_to_first_token": ("time to first token", "s"),
    "time_per_token": ("time per token", "s"),
    "output_tokens_per_second": ("output tokens", "1/s"),
    "joules_per_output_token": ("energy for each", "J"),
    "usd_per_million_output_tokens": ("a million cost", "USD"),
    "cycles": ("cycles", ""),
    "seconds": ("time on the chip", "s"),
    "end_to_end_seconds": ("end to end", "s"),
    "flops": ("matrix work", "FLOP"),
    "dram_bytes": ("DRAM traffic", "B"),
    "energy_joules": ("energy", "J"),
    "area_mm2": ("die area", "mm2"),
    "average_watts": ("average power", "W"),
    "price_usd": ("price", "USD"),
    "run_usd": ("cost of the run", "USD"),
    "samples_per_usd": ("samples", "1/USD"),
}
_KERNEL_KEYS = (
    *("name", "cycles", "seconds", "flops", "dram_bytes"),
    *("bound", "mapping", "matrix_type", "cores", "launches"),
)


def of_reports(a: Facts, b: Facts) -> dict[str, Any]:
    return _overall(a, b, a, b) | _in_detail(a, b)


def of_generations(a: Facts, b: Facts) -> dict[str, Any]:
    changes = _overall(a, b, a["prefill"], b["prefill"])
    for phase in ("prefill", "decode"):
        first, second = a[phase] or {}, b[phase] or {}
        detail = {"totals": _totals(first, second)} | _in_detail(first, second)
        changes[phase] = detail if first or second else None
    return changes


def _overall(a: Facts, b: Facts, report_a: Facts, report_b: Facts) -> dict[str, Any]:
    first, second = _settings(a, report_a), _settings(b, report_b)
    differences = {group: _differing(first[group], second[group]) for group in first}
    if not (first["chip"] and second["chip"]):
        differences["chip"] = {}
    # A report stores only the assumptions that its price used, or that were changed.
    used = [(result.get("cost") or {}).get("assumptions", {}) for result in (a, b)]
    differences["assumptions"] = {
        key: pair for key, pair in _differing(*used).items() if None not in pair.values()
    }
    return {
        "complete": {"a": bool(a["complete"]), "b": bool(b["complete"])},
        "warnings": {"a": _warnings(a, report_a), "b": _warnings(b, report_b)},
        "differences": differences,
        "totals": _totals(a, b),
    }


def _warnings(result: Facts, report: Facts) -> list[str]:
    found = facts.faults(result)
    if report["target"] == "cpu":
        found.append("The target cpu has no chip, so there is no time, price or kernel to compare.")
    return found


def _settings(result: Facts, report: Facts) -> dict[str, Facts]:
    elsewhere = ("options", "chip", "recipe.model")
    workload = {k: v for k, v in facts.workload_keys(result).items() if not k.startswith(elsewhere)}
    options = flattened({"options": report["workload"].get("options", {})})
    options = {key.removeprefix("options."): value for key, value in options.items()}
    options |= (result.get("cost") or {}).get("options", {})
    # Each of these has one place, wherever the front end put it.
    options |= {key: report.get(key) for key in ("target", "num_chips", "tilery_version")}
    workload.pop("num_chips", None)
    if plans := report.get("plans"):
        options["plan"] = " and ".join(plan["plan"] for plan in plans)
    if report.get("chip"):
        options.pop("chip", None)
    return {"chip": keys_of(report.get("chip") or {}), "options": options, "workload": workload}


def _differing(a: Facts, b: Facts) -> dict[str, dict[str, Any]]:
    return {
        key: {"a": a.get(key), "b": b.get(key)} for key in {**a, **b} if a.get(key) != b.get(key)
    }


def _change(a: float | None, b: float | None) -> dict[str, float | None]:
    if a is None or b is None:
        return {"a": a, "b": b, "change": None, "ratio": None}
    return {"a": a, "b": b, "change": b - a, "ratio": b / a if a else None}


def _totals(a: Facts, b: Facts) -> dict[str, Any]:
    first, second = ({**(result.get("cost") or {}), **result} for result in (a, b))
    return {
        key: _change(first.get(key), second.get(key))
        for key in TOTALS
        if first.get(key) is not None or second.get(key) is not None
    }


def _in_detail(a: Facts, b: Facts) -> dict[str, Any]:
    if "cpu" in (a.get("target"), b.get("target")):
        return {"bounds": {}, "kernels": []}
    first, second = facts.seconds_by_bound(a), facts.seconds_by_bound(b)
    kernels = map(_kernel, match(a.get("kernels", []), b.get("kernels", [])))
    return {
        "bounds": {key: _change(first.get(key, 0), second.get(key, 0)) for key in first | second},
        "kernels": sorted(kernels, key=lambda kernel: -abs(kernel["change"]["seconds"])),
    }


def _kernel(pair: Pair) -> dict[str, Any]:
    a, b = ({key: kernel[key] for key in _KERNEL_KEYS} if kernel else None for kernel in pair)
    return {
        "source": next(kernel["source"] for kernel in pair if kernel),
        "a": a,
        "b": b,
        "change": {
            key: (b[key] if b else 0) - (a[key] if a else 0)
            for key in ("seconds", "cycles", "dram_bytes")
        },
    }
