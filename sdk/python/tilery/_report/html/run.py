"""The page of a run."""

from __future__ import annotations

import json
from typing import Any

from tilery import _native
from tilery._base.chip import keys_of
from tilery._report import facts
from tilery._report.facts import Facts
from tilery._report.formatting import amount, counted, share
from tilery._report.html.modules import time_by_module
from tilery._report.html.page import render
from tilery._report.html.roofline import roofline

_Card = tuple[str, str, str]  # a label, a figure and a remark

_BREAKDOWNS = {
    "area_mm2": ("Area of one die", "mm2"),
    "energy_joules": ("Energy of the run", "J"),
    "build_usd": ("Building the boards", "USD"),
    "ownership_usd_per_hour": ("Owning them for an hour", "USD"),
}


def run_page(report: Facts) -> str:
    """Of `Report.to_dict()`, or of what `tilery llm --json` prints."""
    is_generation = facts.is_generation(report)
    phases = facts.phases(report) if is_generation else {"": report}
    first = next(iter(phases.values()))
    cost = report.get("cost")
    workload = facts.workload_keys(report)
    return render(
        "run.html",
        title=f"{facts.text(workload.get('model') or 'The workload')} on {_place(first)}",
        version=report["tilery_version"],
        report=first,
        faults=facts.faults(report),
        notes=[*report["notes"], *(cost["notes"] if cost else [])],
        cards=_generation_cards(report) if is_generation else _cards(report),
        phases=[_phase(name, phase) for name, phase in phases.items() if phase.get("kernels")],
        cost=cost,
        breakdowns=_breakdowns(cost) if cost else [],
        workload={key: facts.text(value) for key, value in workload.items() if value is not None},
        chip=facts.chip_texts(keys_of(first.get("chip") or {})),
    )


def _place(report: Facts) -> str:
    if not report.get("chip"):
        return "the CPU reference" if report["target"] == "cpu" else "no chip"
    name, count = report["chip"]["name"], report["num_chips"]
    return name if count == 1 else f"{count} {name} chips"


def _range(ends: Facts, unit: str) -> str:
    return f"{amount(ends['low'], unit)} to {amount(ends['high'], unit)}"


def _priced(label: str, key: str, unit: str, figures: Facts) -> _Card:
    return label, amount(figures[key], unit), _range(figures["range"][key], unit)


def _chip_cards(cost: Facts) -> list[_Card]:
    return [
        _priced("Average power", "average_watts", "W", cost),
        _priced("Die area", "area_mm2", "mm2", cost),
        _priced("Price", "price_usd", "USD", cost),
    ]


def _mostly(report: Facts) -> str:
    bound, seconds = next(iter(facts.seconds_by_bound(report).items()), ("nothing", 0))
    return f"{share(seconds, report['seconds'])} bound by {bound}"


def _cards(report: Facts) -> list[_Card]:
    cards = []
    if report.get("kernels"):
        transfers = f"with {amount(report['transfer_bytes'], 'B')} to and from the host"
        seconds = report["seconds"] or 1
        work, traffic = report["flops"], report["dram_bytes"]
        cards += [
            ("Time on the chip", amount(report["seconds"], "s"), f"{report['cycles']:,} cycles"),
            ("End to end", amount(report["end_to_end_seconds"], "s"), transfers),
            ("Bound by", report["bound"], _mostly(report)),
            ("Matrix work", amount(work / seconds, "FLOP/s"), f"{amount(work, 'FLOP')} in all"),
            ("DRAM traffic", amount(traffic / seconds, "B/s"), f"{amount(traffic, 'B')} in all"),
        ]
    elif report["launches"]:
        launches = counted(report["launches"], "launch", "launches")
        cards.append(("The host's own time", amount(report["simulate_seconds"], "s"), launches))
    if cost := report.get("cost"):
        cards.append(_priced("Energy", "energy_joules", "J", {**report, **cost}))
        cards += [*_chip_cards(cost), _priced("Samples", "samples_per_usd", "1/USD", cost)]
    return cards


def _generation_cards(result: Facts) -> list[_Card]:
    first, memory = amount(result["time_to_first_token"], "s"), result["memory"]
    cards = [("Time to first token", first, _mostly(result["prefill"]))]
    if decode := result["decode"]:
        cards.append(("Time per token", amount(result["time_per_token"], "s"), _mostly(decode)))
    work = result["workload"]
    tokens = f"{work['input_tokens']:,} in, {work['output_tokens']:,} out, batch {work['batch']:,}"
    held_in = facts.memory_name(result["prefill"]["chip"])
    filled = f"{share(memory['total'], memory['capacity'])} of its {held_in}"
    cards += [
        ("End to end", amount(result["end_to_end_seconds"], "s"), tokens),
        ("Output tokens", amount(result["output_tokens_per_second"], "1/s"), "prefill included"),
        ("Memory on each chip", amount(memory["total"], "B"), filled),
    ]
    if result["cost"]:
        cards += [
            _priced("Energy for a token", "joules_per_output_token", "J", result),
            *_chip_cards(result["cost"]),
            _priced("A million tokens", "usd_per_million_output_tokens", "USD", result),
        ]
    return cards


def _phase(name: str, report: Facts) -> dict[str, Any]:
    prefix, native = f"{name or 'kernel'}-", _native.Report.from_json(json.dumps(report))
    return {
        "name": name,
        "prefix": prefix,
        "report": report,
        "plans": report.get("plans", []),
        "working_chips": facts.working_chips(report),
        "roofline": roofline(report, prefix),
        "modules": time_by_module(report),
        "ranked": sorted(enumerate(report["kernels"]), key=lambda entry: -entry[1]["cycles"]),
        "bounds": facts.seconds_by_bound(report),
        "units": [(x, busy, native.describe_work(x)) for x, busy in report["utilisation"].items()],
    }


def _breakdowns(cost: Facts) -> list[dict[str, Any]]:
    tables = []
    for key, (title, unit) in _BREAKDOWNS.items():
        parts = sorted(cost["breakdown"][key].items(), key=lambda part: -part[1])
        tables.append(
            {
                "title": title,
                "unit": unit,
                "total": sum(value for _, value in parts),
                "range": _range(cost["range"][key], unit),
                "parts": [(name.replace("_", " "), value) for name, value in parts if value],
            }
        )
    return tables
