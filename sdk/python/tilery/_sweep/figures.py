"""The figures by which chips are constrained and ranked.

Each is one amount over another, both summed over the workloads with their weights. So a mix's
watts are its joules over its seconds, and not a mean of watts.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tilery._report.facts import is_generation, is_serving, phases, seconds_by_bound

Amounts: TypeAlias = Mapping[str, float]


@dataclass(frozen=True)
class Figure:
    unit: str
    meaning: str
    amount: str
    per: str = "runs"
    better: str = "lower"
    needs_cost: bool = True
    kind: str | None = None  # of the only workloads that have it. One that serves is an llm too
    instead: str = ""  # the amount, of a workload that has this one


_TOKENS = "output tokens, prefill included"
FIGURES = {
    "latency": Figure(
        "s", "of one run, with its transfers", "seconds", needs_cost=False, instead="answer_seconds"
    ),
    "throughput": Figure("1/s", "samples a second", "samples", "seconds", "higher", False, "model"),
    "price": Figure("USD", "of buying the boards", "price_usd"),
    "area": Figure("mm2", "of one die", "area_mm2"),
    "watts": Figure("W", "the boards' average power", "energy_joules", "seconds"),
    "peak_watts": Figure("W", "the boards' power at full rate", "peak_watts"),
    "energy": Figure("J", "of one run", "energy_joules"),
    "build_usd": Figure("USD", "of making the boards", "build_usd"),
    "run_usd": Figure("USD", "of owning the boards for one run", "run_usd"),
    "samples_per_usd": Figure(
        "1/USD", "of owning the boards", "samples", "run_usd", "higher", kind="model"
    ),
    "time_to_first_token": Figure(
        "s", "reading the prompts", "prefill_seconds", needs_cost=False, kind="llm"
    ),
    "time_per_token": Figure(
        "s", "one step of decoding", "decode_seconds", "steps", needs_cost=False, kind="llm"
    ),
    "output_tokens_per_second": Figure("1/s", _TOKENS, "tokens", "seconds", "higher", False, "llm"),
    "usd_per_million_output_tokens": Figure(
        "USD", _TOKENS, "run_usd", "million_tokens", kind="llm"
    ),
    "requests_per_second": Figure(
        "1/s", "that are served", "requests", "seconds", "higher", False, "serving"
    ),
}
_TAILS = ("time_to_first_token", "time_per_token", "latency")
FIGURES |= {
    f"p99_{x}": Figure("s", "the 99th percentile", f"p99_{x}", needs_cost=False, kind="serving")
    for x in _TAILS
}
_OF_COST = ("price_usd", "area_mm2", "peak_watts", "build_usd", "run_usd")
_ENERGY = "energy_joules"
_ENDS = ("low", "high")


def measure(result: Mapping[str, Any]) -> dict[str, Any]:
    """All that ranking needs of a report, or of the result of generating text or of serving."""
    if is_serving(result):
        return _measure_serving(result)
    reports = list(phases(result).values()) if is_generation(result) else [result]
    amounts, cost = {"runs": 1.0, "seconds": result["end_to_end_seconds"]}, result["cost"]
    if is_generation(result):
        request = result["workload"]
        tokens = request["batch"] * request["output_tokens"]
        amounts |= {"tokens": tokens, "million_tokens": tokens / 1e6}
        amounts["prefill_seconds"] = result["time_to_first_token"]
        if result["decode"]:
            amounts["steps"] = request["output_tokens"] - 1
            amounts["decode_seconds"] = result["decode"]["end_to_end_seconds"]
    else:
        amounts["samples"] = (cost or result)["samples"]
    ends: dict[str, Any] = {end: {} for end in _ENDS}
    if cost:
        amounts |= {key: cost[key] for key in _OF_COST}
        amounts[_ENERGY] = cost["average_watts"] * amounts["seconds"]
        ends = {end: {x: cost["range"][x][end] for x in (*_OF_COST, _ENERGY)} for end in _ENDS}
    bounds = {"host link": sum(x["end_to_end_seconds"] - x["seconds"] for x in reports)}
    for report in reports:
        for bound, seconds in seconds_by_bound(report).items():
            bounds[bound] = bounds.get(bound, 0) + seconds
    return {
        "cycles": sum(report["cycles"] for report in reports),
        "amounts": amounts,
        **ends,
        "bounds": bounds,
        "over_limits": list(cost["over_limits"]) if cost else [],
        # That no values were computed goes for every point.
        "notes": [note for note in result["notes"] if not note.startswith("Timing only")],
    }


def _measure_serving(result: Mapping[str, Any]) -> dict[str, Any]:
    """A run is the whole load."""
    seconds, tokens, cost = result["end_to_end_seconds"], result["output_tokens"], result["cost"]
    amounts = {"runs": 1.0, "seconds": seconds, "requests": result["served"]}
    amounts |= {"tokens": tokens, "million_tokens": tokens / 1e6}
    amounts["prefill_seconds"] = result["time_to_first_token"]["mean"]
    amounts["answer_seconds"] = result["latency"]["mean"]
    if each := result["time_per_token"]["mean"]:
        amounts |= {"steps": 1.0, "decode_seconds": each}
    amounts |= {f"p99_{x}": result[x]["p99"] or 0.0 for x in _TAILS}

    def priced(chips: Mapping[str, float], run: Mapping[str, float]) -> dict[str, float]:
        usd = run["usd_per_million_output_tokens_all_in"] * tokens / 1e6
        return {key: chips[key] for key in _OF_COST} | {"run_usd": usd, _ENERGY: run["joules"]}

    ends: dict[str, Any] = {end: {} for end in _ENDS}
    for end in _ENDS if cost else ():
        ranges = cost["range"], result["range"]
        ends[end] = priced(*({key: x[end] for key, x in each.items()} for each in ranges))
    return {
        "cycles": round(seconds * result["chip"]["clock"]),
        "amounts": amounts | (priced(cost, result) if cost else {}),
        **ends,
        "bounds": {bound: x * seconds for bound, x in result["time"]["bounds"].items()},
        "over_limits": list(cost["over_limits"]) if cost else [],
        "notes": result["notes"],
    }


def ranges_of(mix: Sequence[tuple[Mapping[str, Any], float]]) -> dict[str, dict[str, float]]:
    """Of the figures that rest on assumptions, from each workload's measures and weight."""
    a, b = (figures_of((x["amounts"] | x[end], weight) for x, weight in mix) for end in _ENDS)
    return {
        name: dict(zip(_ENDS, sorted([a[name], b[name]]), strict=True))
        for name in a
        if FIGURES[name].needs_cost and name in b
    }


def figures_of(mix: Iterable[tuple[Amounts, float]]) -> dict[str, float]:
    """From each workload's amounts and weight. A figure covers the workloads that have it."""
    terms, found = list(mix), {}
    for name, figure in FIGURES.items():
        having = [(x, weight) for x, weight in terms if figure.amount in x and figure.per in x]
        if whole := sum(x[figure.per] * weight for x, weight in having):
            value = sum(x.get(figure.instead, x[figure.amount]) * n for x, n in having) / whole
            found[name] = float(f"{value:.12g}")  # or weights would blur a tie in area or price
    return found
