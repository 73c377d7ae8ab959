"""A sweep's chips as markers: the Pareto front, and the constraints."""

from __future__ import annotations

import collections
import itertools
import math
from dataclasses import dataclass, replace

from tilery._native import scale
from tilery._report.facts import Facts
from tilery._report.formatting import amount
from tilery._report.html import plots
from tilery._report.html.plots import Json

# Beyond this, plots pair the first objective with each other one, and not all with all.
_MAX_OBJECTIVES_PAIRED = 3
_LOOKS: dict[str, Json] = {
    "excluded": {"color": plots.RED, "size": 7, "opacity": 0.55},
    "off the front": {"color": plots.GREY, "size": 8, "opacity": 0.7},
    "on the front": {"color": plots.BLUE, "size": 11},
}


@dataclass(frozen=True)
class Measure:
    """What an axis of a plot shows."""

    figure: str
    title: str
    values: dict[int, float]  # by the chip's number
    limits: tuple[tuple[str, float], ...] = ()  # "min" or "max", and the value


def words(figure: str) -> str:
    return figure.replace("_", " ")


def standing(chip: Facts) -> str:
    if chip["status"] != "ok":
        return str(chip["status"])
    return "on the front" if chip["on_front"] else "off the front"


def _of_mix(sweep: Facts, figure: str) -> Measure:
    chips = [chip for chip in sweep["chips"] if chip["figures"].get(figure) is not None]
    return Measure(figure, words(figure), {c["number"]: c["figures"][figure] for c in chips})


def limited(sweep: Facts) -> list[Measure]:
    """What each limit applies to. That is one workload's figure, and may not be the mix's."""
    measures = []
    for constraint, end in itertools.product(sweep["constraints"], ("min", "max")):
        if constraint[end] is None:
            continue
        figure, workload = constraint["figure"], constraint["workload"]
        mix, found = _of_mix(sweep, figure), collections.defaultdict(list)
        for point in sweep["points"]:
            if workload in (None, point["workload"]) and point["figures"].get(figure) is not None:
                found[point["chip"]].append(point["figures"][figure])
        worst = {n: (max if end == "max" else min)(found[n]) for n in mix.values if n in found}
        if not all(math.isclose(value, mix.values[n]) for n, value in worst.items()):
            title = f"{mix.title} of {workload or 'the worst workload'}"
            mix = replace(mix, title=title, values=worst)
        measures.append(replace(mix, limits=((end, constraint[end]),)))
    return measures


def fronts(sweep: Facts) -> list[tuple[str, Json]]:
    """Plots and their titles. The first is the main one."""
    measures = [_of_mix(sweep, name) for name in sweep["objectives"]]
    for limit in limited(sweep):
        for place, known in enumerate(measures):
            if (known.figure, known.values) == (limit.figure, limit.values):
                measures[place] = replace(known, limits=known.limits + limit.limits)
                break
        else:
            measures.append(limit)
    count = len(sweep["objectives"])
    if len(measures) == 1:
        measures.append(_companion(sweep, measures[0]))
    pairs = [(0, other) for other in range(1, len(measures))]
    if count <= _MAX_OBJECTIVES_PAIRED:
        pairs += itertools.combinations(range(1, count), 2)
    pairs = [(y, x) for y, x in pairs if measures[y].values.keys() & measures[x].values.keys()]
    return [
        (
            f"{measures[y].title} against {measures[x].title}",
            # Only with two objectives is the front a line.
            _plot(sweep, measures[x], measures[y], (count, x) == (2, 1), is_main=place == 0),
        )
        for place, (y, x) in enumerate(pairs)
    ]


def _companion(sweep: Facts, objective: Measure) -> Measure:
    """Something to spread the chips along, when nothing else was asked of them."""
    for name in dict.fromkeys(["price", "area", *sweep["figures"]]):
        other = _of_mix(sweep, name)
        if name != objective.figure and len(set(other.values.values())) > 1:
            return other
    return Measure("", "the chip's number", {number: number for number in objective.values})


def _unit(sweep: Facts, measure: Measure) -> str:
    return str(sweep["figures"][measure.figure]["unit"]) if measure.figure else ""


def _axis(sweep: Facts, measure: Measure) -> tuple[float, float, float, Json]:
    """The size of its unit, its two ends in that unit, and its layout."""
    low, high = min(measure.values.values()), max(measure.values.values())
    size, unit = scale(math.sqrt(low * high) or high, _unit(sweep, measure))
    # A limit far from every chip would only squeeze them together.
    near = [limit for _, limit in measure.limits if low / 3 <= limit <= high * 3]
    low, high = min([low, *near]) / size, max([high, *near]) / size
    if low > 0 and high > 6 * low:
        margin = (high / low) ** 0.05
        low, high = low / margin, high * margin
        scaling = plots.log_scale(low, high)
    else:
        margin = 0.07 * (high - low or high or 1)
        low, high = low - margin, high + margin
        scaling = {"range": [low, high], "exponentformat": "SI"}
    title = measure.title
    if measure.figure:
        title += f", {unit} ({sweep['figures'][measure.figure]['better']} is better)"
    return size, low, high, plots.axis(title, **scaling)


def _hover(sweep: Facts, chip: Facts, measures: list[Measure]) -> str:
    rank = f", rank {chip['rank']}" if chip["rank"] is not None else ""
    return plots.hover(
        f"chip {chip['number']}{rank}: {standing(chip)}",
        *(f"{axis} = {value}" for axis, value in chip["values"].items()),
        *(f"{m.title}: {amount(m.values[chip['number']], _unit(sweep, m))}" for m in measures),
        *chip["reasons"][:1],
        "extrapolated" if chip["extrapolated"] else "",
    )


def _plot(sweep: Facts, x: Measure, y: Measure, has_line: bool, is_main: bool) -> Json:
    layout: Json = {"shapes": []}
    sizes = {}
    for name, measure in {"x": x, "y": y}.items():
        sizes[name], low, high, layout[f"{name}axis"] = _axis(sweep, measure)
        for end, limit in measure.limits:
            if low < (edge := limit / sizes[name]) < high:
                text = f"at {'most' if end == 'max' else 'least'} "
                text += amount(limit, _unit(sweep, measure))
                far = high if end == "max" else low
                layout["shapes"] += _forbidden(name, edge, far, text, edge < (3 * low + high) / 4)

    def place(chip: Facts) -> tuple[float, float]:
        return x.values[chip["number"]] / sizes["x"], y.values[chip["number"]] / sizes["y"]

    chips = [c for c in sweep["chips"] if c["number"] in x.values and c["number"] in y.values]
    data = []
    if has_line:
        corners = sorted(place(chip) for chip in chips if chip["on_front"])
        shape = "hv" if sweep["figures"][x.figure]["better"] == "lower" else "vh"
        across, up = [c[0] for c in corners], [c[1] for c in corners]
        data.append(plots.line(across, up, color=plots.BLUE, width=1.5, shape=shape))
    for (kind, look), is_beyond in itertools.product(_LOOKS.items(), (True, False)):
        group = [c for c in chips if standing(c) == kind and bool(c["extrapolated"]) == is_beyond]
        if not group:
            continue
        points = [(*place(c), _hover(sweep, c, [y, x]), f"row-{c['number']}") for c in group]
        symbol = ("x" if kind == "excluded" else "circle") + ("-open" if is_beyond else "")
        edge_width = {"width": (2 if kind == "on the front" else 1.2) if is_beyond else 0}
        name = f"{kind}{', extrapolated' if is_beyond else ''} ({len(group):,})"
        data.append(plots.markers(name, points, symbol=symbol, line=edge_width, **look))
    places = {chip["number"]: place(chip) for chip in chips}
    layout["annotations"] = [_pointer(c["number"], places, layout) for c in chips if c["rank"] == 1]
    # The front is drawn last, on top, and named first.
    legend = plots.LEGEND | {"traceorder": "reversed"}
    return plots.plot(data, 520 if is_main else 400, legend=legend, showlegend=is_main, **layout)


def _forbidden(axis: str, edge: float, end: float, text: str, is_early: bool) -> list[Json]:
    """The shaded side of a limit, and its line. The text goes to the right of an early one."""
    other = "y" if axis == "x" else "x"
    span = {f"{other}ref": "paper", f"{other}0": 0, f"{other}1": 1, f"{axis}0": edge}
    shade = {"type": "rect", "fillcolor": plots.RED, "opacity": 0.06, "line": {"width": 0}}
    label: Json = {"text": plots.plain(text), "textposition": "end", "font": {"color": plots.RED}}
    if axis == "x":
        label |= {"textangle": 0, "yanchor": "top", "xanchor": "left" if is_early else "right"}
    rule = {"type": "line", "line": {"color": plots.RED, "dash": "dash", "width": 1.5}}
    return [
        span | shade | {f"{axis}1": end, "layer": "below"},
        span | rule | {f"{axis}1": edge, "label": label},
    ]


def _pointer(number: int, places: dict[int, tuple[float, float]], layout: Json) -> Json:
    """Names a chip, from the side where the name hides least."""
    axes = layout["xaxis"], layout["yaxis"]

    def scaled(place: tuple[float, float]) -> list[float]:
        pairs = zip(place, axes, strict=True)
        return [math.log10(value) if axis.get("type") == "log" else value for value, axis in pairs]

    def shares(place: tuple[float, float]) -> list[float]:
        pairs = zip(scaled(place), (axis["range"] for axis in axes), strict=True)
        return [(value - low) / (high - low) for value, (low, high) in pairs]

    def room(side: tuple[int, int]) -> tuple[bool, float]:
        across, up = shares(places[number])
        label = across + 0.08 * side[0], up + 0.09 * side[1]
        is_inside = 0.05 < label[0] < 0.95 and 0.02 < label[1] < 0.98
        return is_inside, min(math.dist(label, shares(place)) for place in places.values())

    right, up = max([(-1, -1), (1, 1), (-1, 1), (1, -1)], key=room)
    x, y = scaled(places[number])
    arrow = {"arrowhead": 0, "arrowwidth": 1, "arrowcolor": plots.INK, "standoff": 7}
    text = f"<b>best: chip {number}</b>"
    return {"text": text, "x": x, "y": y, "ax": 60 * right, "ay": -32 * up, **arrow}
