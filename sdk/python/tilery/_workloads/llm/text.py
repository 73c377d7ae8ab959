"""A generation for people, at most 100 columns wide but for addresses. Its wording may change."""

from __future__ import annotations

import textwrap
from collections.abc import Callable

from tilery._native import amount, binary_size, dollars, number
from tilery._report.facts import Facts, seconds_by_bound
from tilery._workloads.llm import published
from tilery._workloads.rivals.table import allowance_text

_MIXED = 'The type "mixed" is the source\'s label for its runs without fp8, most likely in 16 bits.'
_FAR = 1.5  # times the roofline
_USD = "usd_per_million_output_tokens"


def to_text(facts: Facts, plan_text: str, cost_text: str) -> str:
    sections = [
        _heading(facts),
        _speed(facts),
        plan_text.strip("\n").splitlines(),
        _roofline(facts),
        _memory(facts),
        _price(facts),
        cost_text.strip("\n").splitlines(),
        _published(facts),
        ["Method", *(wrapped("  - ", note) for note in facts["notes"])],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def between(ends: Facts, spell: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys([spell(ends["low"]), spell(ends["high"])]))


def _typical_dollars(values: Facts) -> str:
    spread = f" ({between(values, dollars)})" if values["low"] < values["high"] else ""
    return dollars(values["typical"]) + spread


def wrapped(lead: str, words: str) -> str:
    wrapper = textwrap.TextWrapper(100, lead, " " * len(lead))
    wrapper.break_long_words = wrapper.break_on_hyphens = False
    return wrapper.fill(words) or lead.rstrip()


def row(label: str, figure: str, remark: str = "") -> str:
    return wrapped(f"  {label:<24}{figure:>12}   ", remark)


def other_types(work: Facts) -> str:
    """A result that was stored by an earlier release has neither key."""
    operands, cache = (work.get(key, work["dtype"]) for key in ("activation_dtype", "kv_dtype"))
    if operands == cache:
        return f"activations and cache in {cache}"
    return f"activations in {operands}; cache in {cache}"


def _heading(facts: Facts) -> list[str]:
    work = facts["workload"]
    chips = work["chip"] if work["num_chips"] == 1 else f"{work['num_chips']} {work['chip']} chips"
    largest = ", the largest that fits" if work["is_largest_batch"] else ""
    return [
        f"{work['model']} on {chips}" + ("" if facts["complete"] else ": INCOMPLETE, see Method"),
        f"  {work['parameters']:,} parameters in {work['weight_dtype']}; {other_types(work)}",
        f"  {work['input_tokens']:,} tokens in and {work['output_tokens']:,} out; "
        f"batch {work['batch']:,}{largest}",
    ]


def _bounds(report: Facts) -> str:
    shares = [(bound, x / report["seconds"]) for bound, x in seconds_by_bound(report).items()][:3]
    return "bound by " + ", ".join(
        f"{bound} {share:.0%}" for bound, share in shares if share > 0.02
    )


def _speed(facts: Facts) -> list[str]:
    whose = "for the whole batch; " if facts["workload"]["batch"] > 1 else ""
    first = amount(facts["time_to_first_token"], "s")
    lines = [
        "Speed (simulated)",
        row("time to first token", first, whose + _bounds(facts["prefill"])),
    ]
    if facts["decode"] is not None:
        mean = amount(facts["time_per_token"], "s")
        lines.append(row("time per token", mean, f"on average; {_bounds(facts['decode'])}"))
    for step in facts["time_per_token_by_context"]:
        lines.append(row(f"  at context {step['context']:,}", amount(step["seconds"], "s")))
    rate, seconds = facts["output_tokens_per_second"], amount(facts["end_to_end_seconds"], "s")
    return [
        *lines,
        row("output tokens a second", number(rate), f"prefill included; {seconds} in all"),
    ]


def _roofline(facts: Facts) -> list[str]:
    def line(phase: str, *cells: str) -> str:
        return "  {:<8}{:>13}{:>13}{:>11}{:>11}{:>11} {:<8}{:>10}{:>10}".format(phase, *cells)

    lines = [
        "Beside the roofline (the useful work alone, at the peak rate of the arrays or of memory)",
        line("", "useful", "executed", "needed", "moved", "roofline", "", "taken", "ratio"),
    ]
    far = []
    for phase, own in facts["roofline"].items():
        if own is None:
            continue
        flops = (amount(own[f"{kind}_flops"], "FLOP") for kind in ("useful", "executed"))
        traffic = (amount(own[f"{kind}_bytes"], "B") for kind in ("useful", "executed"))
        least, taken = own["roofline_seconds"], own["seconds"]
        times = amount(least, "s"), f"({own['bound']})", amount(taken, "s")
        lines.append(line(phase, *flops, *traffic, *times, f"{taken / least:.2f}"))
        if taken > _FAR * least:
            far.append(phase)
    remark = (
        f"The chip's peak rates are not what limits {' or '.join(far)}. The rest of the time is "
        "the compiled program's extra work and traffic, vector work and waiting. "
        "--html shows it by kernel."
    )
    return [*lines, wrapped("  ", remark)] if far else lines


def _memory(facts: Facts) -> list[str]:
    memory = {key: binary_size(size) for key, size in facts["memory"].items()}
    return [
        "Memory on each chip" if facts["workload"]["num_chips"] > 1 else "Memory",
        row("weights", memory["weights"]),
        row("cache", memory["cache"]),
        row("prepared", memory["prepared"], "made from the weights by the set-up programs"),
        row("workspace", memory["workspace"], "activations and code"),
        row("total", memory["total"], f"of {memory['capacity']}"),
    ]


def _price(facts: Facts) -> list[str]:
    if facts["cost"] is None:
        return []

    def ranged(label: str, key: str, spell: Callable[[float], str], remark: str = "") -> str:
        return row(label, spell(facts[key]), between(facts["range"][key], spell) + remark)

    cost = facts["cost"]
    busy = cost["ownership_usd_per_hour"] / cost["usd_per_busy_hour"]
    return [
        "Output tokens, prefill included (simulated; the cost of owning: typical, and range)"
        + ("" if facts["complete"] else ": INCOMPLETE"),
        ranged("energy for each", "joules_per_output_token", lambda value: amount(value, "J")),
        ranged("a million cost", _USD, dollars, f", if busy {busy:.0%} of the time"),
        ranged("  at full load", f"{_USD}_at_full_load", dollars),
        "  Below, the run is the whole batch, and a sample is an output token.",
    ]


def _published(facts: Facts) -> list[str]:
    work = facts["workload"]
    if not facts["published"]:
        others = ", ".join(f"{a}/{b}" for a, b in published.lengths(work["parameters"]))
        words = f"There are published results for this model at other tokens in/out: {others}."
        return [wrapped("", words)] if others else []

    def line(*cells: str) -> str:
        return "  {:<17} {:<5} {:>5} {:>8}  {:<34} {}".format(*cells).rstrip()

    def cells(system: Facts, dtype: str | None, rate: float) -> list[str]:
        batch = f"{system['batch']:,}" if system["batch"] else "-"
        return [f"{system['num_chips']} x {system['chip']}", dtype or "-", batch, number(rate)]

    lines = [
        "Beside published results for this model and these lengths, at full load",
        line("", "type", "batch", "tokens/s", "a million output tokens", ""),
    ]
    ours = cells(work, work["weight_dtype"], facts["output_tokens_per_second"])
    key = f"{_USD}_at_full_load"
    owning = facts["range"] and _typical_dollars(facts["range"][key] | {"typical": facts[key]})
    lines.append(line(*ours, f"{owning} to own" if owning else "-", "simulated"))
    allowance = facts["allowance"]
    slower = allowance["typical"]
    allowed = f"{dollars(facts[key] * slower)} to own" if owning else "-"
    rate = number(facts["output_tokens_per_second"] / slower)
    lines.append(line("  with allowance", "", "", rate, allowed, "simulated"))
    sources: dict[str, int] = {}
    rents = {}
    for result in facts["published"]:
        source = f"{result['model']}: {result['note']}. {result['source']}"
        place = sources.setdefault(source, len(sources) + 1)
        label = f"published {result['date'] or 'undated'} [{place}]"
        rent = result["rental_usd_per_chip_hour"]
        rents[result["chip"]] = f"{_typical_dollars(rent)} an hour ({rent['source']})"
        price = _typical_dollars(result[f"rental_{_USD}"])
        theirs = cells(result, result["dtype"], result["output_tokens_per_second"])
        lines.append(line(*theirs, f"{price} to rent", label))
        if owned := result[f"owning_{_USD}"]:
            lines.append(line("", "", "", "", f"{dollars(owned)} to own", ""))
    lines += [wrapped(f"  [{place}] ", source) for source, place in sources.items()]
    lines += [wrapped("  Rent: ", f"{chip} at {rent}") for chip, rent in rents.items()]
    if any(result["dtype"] == "mixed" for result in facts["published"]):
        lines.append(wrapped("  ", _MIXED))
    caveat = "A rent has the cloud's profit in it, and the cost of owning has not. "
    caveat += allowance_text(allowance)
    if not work["is_largest_batch"]:
        caveat += " The published runs use large batches: compare them with --batch max."
    return [*lines, wrapped("  ", caveat)]
