"""The roofline, with a place for the kernels that its logarithmic axes cannot hold."""

from __future__ import annotations

import collections
import math

from tilery._native import module_label, scale
from tilery._report import facts
from tilery._report.facts import Facts
from tilery._report.formatting import amount, share
from tilery._report.html import plots
from tilery._report.html.plots import Json

# The axes of the roofline, of the kernels that touch no DRAM, and of those with no matrix work.
_ROOFLINE, _ON_CHIP, _NO_FLOPS = ("x", "y"), ("x2", "y"), ("x3", "y3")


def roofline(report: Facts, prefix: str) -> Json:
    """Has one marker for each kernel. Kernel `i` has the row `prefix` + `i`."""
    kernels, chip, chips = report["kernels"], report["chip"], facts.working_chips(report)
    # Without DRAM, the slope is that of the shared SRAM.
    memory = facts.memory_name(chip)
    bandwidth = (chip["dram_bandwidth"] or facts.shared_sram_bandwidth(chip)) * chips
    offered = {name: peak * chips for name, peak in chip["peak_flops"].items() if peak}
    used = {kernel["matrix_type"] for kernel in kernels}
    peaks = {name: peak for name, peak in offered.items() if name in used} or offered
    unit, _ = scale(max(peaks.values()), "FLOP/s")
    longest = max(kernel["seconds"] for kernel in kernels) or 1
    time_unit, time_name = scale(longest, "s")

    groups = collections.defaultdict(list)
    for number, kernel in enumerate(kernels):
        flops, traffic, seconds = kernel["flops"], _traffic(kernel, chip), kernel["seconds"]
        if not (flops and seconds):
            panel = _NO_FLOPS
            place = (100 * traffic / seconds / bandwidth if seconds else 0, seconds / time_unit)
        else:
            panel = _ROOFLINE if traffic else _ON_CHIP
            place = (flops / traffic if traffic else 0, flops / seconds / unit)
        point = (*place, _hover(kernel, report), f"{prefix}{number}")
        groups[kernel["bound"], panel].append((point, 7 + 13 * math.sqrt(seconds / longest)))

    data, named = [], set()
    order = list(facts.seconds_by_bound(report))
    for bound, panel in sorted(groups, key=lambda key: order.index(key[0])):
        points, sizes = zip(*groups[bound, panel], strict=True)
        look = {"color": plots.bound_colour(bound), "size": list(sizes), "opacity": 0.75}
        trace = plots.markers(f"bound by {bound}", points, **look)
        trace |= {"xaxis": panel[0], "yaxis": panel[1], "legendgroup": trace["name"]}
        data.append(trace | {"showlegend": bound not in named})
        named.add(bound)

    layout = _panels({panel for _, panel in groups}, time_name, memory)
    if "xaxis" in layout:
        data = _roofs(data, layout, peaks, bandwidth, memory) + data
    return plots.plot(data, 480, **layout)


def _traffic(kernel: Facts, chip: Facts) -> int:
    on_chip = kernel["counters"]["shared_sram_bytes"]
    return int(kernel["dram_bytes"] if chip["dram_bandwidth"] else on_chip)


def _hover(kernel: Facts, report: Facts) -> str:
    seconds = kernel["seconds"]

    def rate(count: int, unit: str) -> str:
        speed = f" at {amount(count / seconds, unit + '/s')}" if count and seconds else ""
        return amount(count, unit) + speed

    return plots.hover(
        kernel["name"],
        kernel["source"] and module_label(kernel["source"]),
        f"{amount(seconds, 's')}, {share(seconds, report['seconds'])} of the run",
        f"{kernel['matrix_type'] or 'matrix work'}: {rate(kernel['flops'], 'FLOP')}",
        f"{facts.memory_name(report['chip'])}: {rate(_traffic(kernel, report['chip']), 'B')}",
        f"bound by {kernel['bound']}",
    )


def _panels(panels: set[tuple[str, str]], time_name: str, memory: str) -> Json:
    """Side by side, leaving out those that would be empty."""
    layout: Json = {}
    has_roofline = panels != {_NO_FLOPS}
    right = 0.7 if _NO_FLOPS in panels else 1
    if has_roofline:
        end = right - 0.07 if _ON_CHIP in panels else right
        layout["xaxis"] = plots.axis(f"FLOP for each byte of {memory} traffic", domain=[0, end])
    if _ON_CHIP in panels:
        ticks = {"tickvals": [0], "ticktext": [f"no {memory}<br>traffic"], "range": [-1, 1]}
        layout["xaxis2"] = plots.axis("", domain=[right - 0.06, right], anchor="y", **ticks)
    if _NO_FLOPS in panels:
        domain = [0.78 if has_roofline else 0, 1]
        layout["xaxis3"] = plots.axis(
            f"{memory} bandwidth used", domain=domain, anchor="y3", range=[-4, 104], ticksuffix="%"
        )
        title = f"kernels with no matrix work: time, {time_name}"
        layout["yaxis3"] = plots.axis(title, anchor="x3", rangemode="tozero")
    return layout


def _roofs(
    data: list[Json], layout: Json, peaks: dict[str, float], bandwidth: float, memory: str
) -> list[Json]:
    """Their lines. Labels them in `layout`, and fits its axes to the kernels and the ridges."""
    size, unit = scale(max(peaks.values()), "FLOP/s")
    roofs, slope = {name: peak / size for name, peak in peaks.items()}, bandwidth / size
    across = [x for trace in data if trace["xaxis"] == "x" for x in trace["x"]]
    across += [peak / slope for peak in roofs.values()]
    up = [y for trace in data if trace["yaxis"] == "y" for y in trace["y"]]
    left, right = min(min(across) / 2, min(roofs.values()) / slope / 8), max(across) * 3
    bottom, top = min(*up, left * slope) / 1.5, max(*up, *roofs.values()) * 2
    layout["xaxis"] |= plots.log_scale(left, right)
    layout["yaxis"] = plots.axis(f"matrix work, {unit}", **plots.log_scale(bottom, top))

    def label(x: float, y: float, text: str, **more: object) -> Json:
        place = {"x": math.log10(x), "y": math.log10(y), "xanchor": "right", "yanchor": "bottom"}
        return place | {"text": plots.plain(text), "showarrow": False, **more}

    lines, layout["annotations"] = [], []
    for peak in sorted(set(roofs.values())):
        types = ", ".join(name for name in roofs if roofs[name] == peak)
        corners = [left, peak / slope, right], [left * slope, peak, peak]
        lines.append(plots.line(*corners, color=plots.INK, width=1.5))
        text = f"{types} peak: {amount(peak)} {unit}"
        layout["annotations"].append(label(right, peak, text, yshift=8))
    middle = min(roofs.values()) / slope / 2
    text = f"{memory}: {amount(bandwidth, 'B/s')}"
    layout["annotations"].append(label(middle, middle * slope, text, yshift=4))
    return lines
