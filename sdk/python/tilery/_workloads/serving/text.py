"""A run for people, at most 100 columns wide but for addresses. Its wording may change."""

from __future__ import annotations

from collections.abc import Iterable

from tilery._native import amount, binary_size, dollars, number
from tilery._report.facts import Facts, serving_faults
from tilery._report.formatting import counted, printable
from tilery._workloads.llm.text import between, other_types, row, wrapped
from tilery._workloads.rivals.table import allowance_text

_FIGURES = {
    "time_to_first_token": "time to first token",
    "time_per_token": "time per token",
    "latency": "whole answer",
}
_BUSY = 0.9
_OWN, _RENT = (f"{x}_usd_per_million_output_tokens" for x in ("owning", "rental"))


def to_text(facts: Facts) -> str:
    sections = [
        _heading(facts),
        _speed(facts),
        _server(facts),
        _plans(facts),
        _price(facts),
        _comparison(facts),
        ["Method", *(wrapped("  - ", x) for x in [_method(facts), *facts["notes"]])],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _time(seconds: float | None) -> str:
    return "-" if seconds is None else amount(seconds, "s")


def _load(facts: Facts) -> str:
    if facts["concurrency"]:
        return counted(facts["concurrency"], "user")
    return f"{number(facts['rate'])} a second" if facts["rate"] else "all at once"


def _heading(facts: Facts) -> list[str]:
    work = facts["workload"]
    chips = work["chip"] if work["num_chips"] == 1 else f"{work['num_chips']} {work['chip']} chips"
    lines = [
        printable(f"{work['model']} on {chips}"),
        f"  {work['parameters']:,} parameters in {work['weight_dtype']}; {other_types(work)}",
        f"  {counted(facts['requests'], 'request')}, {_load(work)}; on average "
        f"{work['input_tokens']:,.0f} tokens in and {work['output_tokens']:,.0f} out",
    ]
    if (slo := facts["slo"]) and slo["met"]:
        targets = " and ".join(f"{key} {_time(x)}" for key, x in slo["targets"].items())
        those = ", for the requests that fit" if facts["rejected"] else ""
        lines.append(f"  That is the highest load that meets {targets} at p99{those}.")
    return lines + [wrapped("  ", f"{x} See Method.") for x in serving_faults(facts)]


def _speed(facts: Facts) -> list[str]:
    def line(label: str, cells: Iterable[str]) -> str:
        return f"  {label:<24}" + "".join(f"{x:>12}" for x in cells)

    keys = "mean", "p50", "p90", "p99"
    rates = f"{number(facts['requests_per_second'])} requests; {_time(facts['end_to_end_seconds'])}"
    return [
        f"{'Speed (simulated)':<26}" + line("", keys)[26:],
        *(line(label, (_time(facts[x][key]) for key in keys)) for x, label in _FIGURES.items()),
        row("output tokens a second", number(facts["output_tokens_per_second"]), f"{rates} in all"),
    ]


def _server(facts: Facts) -> list[str]:
    server, time, memory = facts["server"], facts["time"], facts["memory"]
    replicas = counted(server["replicas"], "replica")
    replicas += f" of {server['ranks']} ranks" if server["ranks"] > 1 else ""
    replicas += f", {server['prefill_replicas']} for prompts" if server["prefill_replicas"] else ""
    bounds = ", ".join(f"{x} {share:.0%}" for x, share in list(time["bounds"].items())[:3])
    limits = f"up to {server['peak_batch']:,}, of {server['max_batch']:,} on each rank"
    held = f"{server['peak_cache_tokens']:,} at the peak; {binary_size(memory['cache'])} a chip"
    lines = [
        f"Server: {server['plan']}; {replicas}; {server['policy']}, "
        f"{server['chunk_tokens']:,} tokens of prompts a step",
        row("busy", f"{time['busy']:.0%}", f"of the time; bound by {bounds}"),
        row("decoding together", number(server["mean_batch"]), f"on average; {limits}"),
        row("cache, in tokens", f"{server['cache_tokens']:,}", held),
        row("pre-emptions", f"{server['preemptions']:,}"),
        row("prompt tokens reused", f"{server['reused_tokens'] / facts['input_tokens']:.1%}"),
    ]
    if server["prefill_replicas"]:
        lines.append(row("cache sent over links", amount(server["transferred_bytes"], "B")))
    return lines


def _plans(facts: Facts) -> list[str]:
    def figure(plan: Facts) -> tuple[str, str]:
        if not facts["slo"]:
            return _time(plan["mean_latency"]), "for an answer, on average"
        limits = f"batches of {plan['max_batch']:,}, chunks of {plan['chunk_tokens']:,}"
        return (_load(plan), limits) if plan["met"] else ("-", "misses the targets at any load")

    lines = [row(plan["plan"], *figure(plan)) for plan in facts["plans"]]
    return ["Plans that were tried", *lines] if len(lines) > 1 else []


def _price(facts: Facts) -> list[str]:
    if (cost := facts["cost"]) is None:
        return []

    def usd(label: str, key: str, remark: str) -> str:
        ends = between(facts["range"][key], dollars)
        return row(label, dollars(facts[key]), f"{ends}; {remark}")

    busy, share = (
        cost["ownership_usd_per_hour"] / cost["usd_per_busy_hour"],
        facts["time"]["prefill_share"],
    )
    output, watts = "usd_per_million_output_tokens", amount(cost["average_watts"], "W")
    energy = f"{amount(facts['joules'], 'J')} in all, at {watts}"
    lines = [
        f"The cost of owning, at this load for {busy:.0%} of the time (typical, and range)",
        usd("a million tokens in", "usd_per_million_input_tokens", f"prompts take {share:.0%}"),
        usd("a million tokens out", output, f"decoding takes {1 - share:.0%}"),
        usd("  with their prompts", f"{output}_all_in", "the whole cost"),
        usd("  likewise, at all times", f"{output}_at_full_load", "as the rivals' are"),
        row("energy for a token out", amount(facts["joules_per_output_token"], "J"), energy),
        row(
            "the chips' price",
            dollars(cost["price_usd"]),
            f"{dollars(cost['ownership_usd_per_hour'])} an hour to own",
        ),
    ]
    for baseline in cost["baselines"]:
        even = dollars(baseline["break_even_usd_per_hour"])
        lines.append(row("break-even", even, "an hour, against the baseline that was given"))
    return lines + [wrapped("  ", x) for x in cost["notes"]]


def _nearest(rows: list[Facts], facts: Facts) -> list[Facts]:
    """For each chip, the cheapest that meets the targets or is as quick; or else the cheapest
    that might; or else its quickest.
    """
    each = facts["time_per_token"]["mean"] or 0
    allowed = each * facts["comparison"]["allowance"]["typical"]

    def rank(row: Facts) -> tuple[int, float]:
        took = row["time_per_token"]
        suits = row["met"] if facts["slo"] else took and took <= allowed
        if suits is False:
            return 2, took or 0
        return suits is None, -row["output_tokens_per_second_per_chip"]

    chips = dict.fromkeys(x["chip"] for x in rows)
    return [min((x for x in rows if x["chip"] == chip), key=rank) for chip in chips]


def _comparison(facts: Facts) -> list[str]:
    table = facts["comparison"]
    if not table["rivals"]:
        forms = (
            f"{x['dtype']} {x['input_tokens']}/{x['output_tokens']}" for x in table["measured_at"]
        )
        words = (
            f"GPUs were measured on this model at other types or tokens in/out: {', '.join(forms)}."
        )
        return [wrapped("", words)] if table["measured_at"] else []

    def line(*cells: str) -> str:
        return "  {:<21}{:>9}{:>9}{:>15} {:>8} {:>8}  {}".format(*cells).rstrip()

    def cells(x: Facts) -> list[str]:
        times = _time(x["time_to_first_token"]), _time(x["time_per_token"])
        usd = (dollars(x[key]) if x[key] else "-" for key in (_OWN, _RENT))
        return [*times, number(x["output_tokens_per_second_per_chip"]), *usd]

    lines = [
        "Beside GPUs at this model, type and lengths: means, and the price of a million tokens out",
        line("", "first", "a token", "tokens/s/chip", "to own", "to rent", ""),
        line(printable(facts["workload"]["chip"])[:20], *cells(table["simulated"]), "simulated"),
    ]
    if allowed := table["with_allowance"]:
        lines.append(line("  with the allowance", *cells(allowed), "simulated"))
    else:
        lines.append("    With the allowance, no load meets the targets.")
    sources: dict[str, int] = {}
    for x in _nearest(table["rivals"], facts):
        source = f"{x['note']}. {x['source']} Prices: {x['price_source']}"
        place = sources.setdefault(source, len(sources) + 1)
        verdict = (
            {False: ", too slow", None: ", latency unknown"}.get(x["met"]) if facts["slo"] else ""
        )
        label = f"{x['date'] or 'undated'} [{place}]{verdict or ''}"
        lines.append(line(printable(f"{x['num_chips']} x {x['chip']}"), *cells(x), label))
    markup = f"Our rent is {table['markup']:.2f} times our cost of owning, as the GPUs' median is."
    slack = "GPUs were measured at a few loads only: one with time to spare could be cheaper."
    if (busy := facts["time"]["busy"]) < _BUSY:
        slack += f" They were never idle, where this load keeps our chips {busy:.0%} busy."
    lines.append(wrapped("  ", f"{allowance_text(table['allowance'])} {markup} {slack}"))
    return lines + [wrapped(f"  [{place}] ", printable(x)) for x, place in sources.items()]


def _method(facts: Facts) -> str:
    how = facts["interpolation"]
    return (
        f"The {facts['server']['steps']:,} steps are interpolated from {how['samples']} that were "
        f"simulated. On {how['checked_steps']} of the run's own steps, simulated too, that is off "
        f"by {how['mean_error']:.1%} on average and {how['max_error']:.1%} at most."
    )
