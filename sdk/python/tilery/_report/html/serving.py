"""The page of a server under load."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tilery._base.chip import keys_of
from tilery._report import facts
from tilery._report.facts import Facts
from tilery._report.formatting import amount, counted, share
from tilery._report.html import plots
from tilery._report.html.page import render
from tilery._report.html.plots import Json

_OWN = "owning_usd_per_million_output_tokens"
_FIGURES = {
    "time_to_first_token": "Time to first token",
    "time_per_token": "Time per token",
    "latency": "Whole answer",
}
_MARGIN = 1.25
_HEIGHT = 520


def _marker(point: Facts, name: str, row: str = "") -> tuple[float, float, str, str]:
    speed, first = 1 / point["time_per_token"], amount(point["time_to_first_token"], "s")
    users = counted(point["concurrency"], "user") if point.get("concurrency") else ""
    lines = f"{amount(point[_OWN], 'USD')} a million", f"{speed:.3g} tokens a second for each"
    return speed, point[_OWN], plots.hover(name, users, *lines, f"first token in {first}"), row


def price_plot(curves: Mapping[str, Sequence[Facts]], comparison: Facts) -> Json | None:
    """Each curve is drawn as simulated and with the allowance. None if nothing has a price."""
    slower, data = comparison["allowance"]["typical"], []
    rivals = [(n, x) for n, x in enumerate(comparison["rivals"]) if x["time_per_token"] and x[_OWN]]
    chips = sorted({x["chip"] for _, x in rivals})
    for name, curve, colour in zip(curves, curves.values(), (plots.INK, plots.GREY), strict=False):
        ideal = [x for x in curve if x["time_per_token"] and x[_OWN]]
        scaled = (_OWN, "time_per_token", "time_to_first_token")
        allowed = [{**x, **{key: x[key] * slower for key in scaled}} for x in ideal]
        for points, label, dash in (
            (allowed, "with the allowance", "solid"),
            (ideal, "ideal", "dot"),
        ):
            if points:
                marks = [_marker(x, f"{name}, {label}") for x in points]
                trace = plots.markers(f"{name}, {label}", marks, color=colour, size=5)
                data.append(
                    trace | {"mode": "lines+markers", "line": {"color": colour, "dash": dash}}
                )
    for number, chip in enumerate(chips):
        own = [(n, x) for n, x in rivals if x["chip"] == chip]
        marks = [_marker(x, f"{x['num_chips']} x {chip}", f"rival-{n}") for n, x in own]
        colour = plots.SERIES[number % len(plots.SERIES)]
        data.append(plots.markers(f"{chip}, measured", marks, color=colour, size=8))
    if not data:
        return None

    def axis(title: str, side: str) -> Json:
        values = [float(x) for trace in data for x in trace[side]]
        return plots.axis(title, **plots.log_scale(min(values) / _MARGIN, max(values) * _MARGIN))

    xaxis = axis("tokens a second for each user", "x")
    return plots.plot(data, _HEIGHT, xaxis=xaxis, yaxis=axis("$ a million output tokens", "y"))


def _cards(result: Facts) -> list[tuple[str, str, str]]:
    rate = f"{amount(result['requests_per_second'], '1/s')} requests"
    cards = [
        (
            label,
            amount(result[key]["p99"], "s"),
            f"at p99; {amount(result[key]['p50'], 's')} at p50",
        )
        for key, label in _FIGURES.items()
    ]
    cards.append(("Output tokens", amount(result["output_tokens_per_second"], "1/s"), rate))
    if result["cost"]:
        prompts = result["time"]["prefill_share"]
        for side, part in ("input", prompts), ("output", 1 - prompts):
            usd = amount(result[f"usd_per_million_{side}_tokens"], "USD")
            cards.append((f"A million {side} tokens", usd, f"{share(part)} of the chips' time"))
        energy = amount(result["joules_per_output_token"], "J")
        cards.append(("Energy for a token", energy, f"{amount(result['joules'], 'J')} in all"))
    return cards


def serving_page(result: Facts, curve: Sequence[Facts]) -> str:
    """Of what `tilery serving --json` prints, and its curve."""
    work = result["workload"]
    place = work["chip"] if work["num_chips"] == 1 else f"{work['num_chips']} {work['chip']} chips"
    return render(
        "serving.html",
        title=f"Serving {work['model']} on {place}",
        version=result["tilery_version"],
        result=result,
        faults=facts.serving_faults(result),
        notes=[*result["notes"], *(result["cost"]["notes"] if result["cost"] else [])],
        cards=_cards(result),
        figures=_FIGURES,
        plot=price_plot({work["chip"]: curve}, result["comparison"]),
        workload={
            k: facts.text(x) for k, x in facts.workload_keys(result).items() if x is not None
        },
        server={key: facts.text(x) for key, x in result["server"].items()},
        chip=facts.chip_texts(keys_of(result["chip"])),
    )
