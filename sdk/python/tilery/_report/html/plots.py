"""What the plots share. A plot is Plotly's JSON: its `data` and its `layout`."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

from tilery._report.formatting import printable

Json: TypeAlias = dict[str, Any]

INK, GREY, GRID = "#1f2933", "#8b96a3", "#e9edf1"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
PINK, SKY = "#cc79a7", "#56b4e9"
SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, RED)
LEGEND: Json = {"orientation": "h", "y": 1.01, "yanchor": "bottom", "itemsizing": "constant"}

_BOUND_COLOURS = {
    "matrix": BLUE,
    "vector": GREEN,
    "dram": RED,
    "shared_sram": ORANGE,
    "scratchpad": PINK,
    "network": SKY,
    "link": "#6f4fb0",
    "sequencer": "#8c6d31",
}


def bound_colour(bound: str) -> str:
    return _BOUND_COLOURS.get(bound, GREY)


def plain(text: str, longest: int = 90) -> str:
    """Plotly reads tags, entities, `%{...}` and `$...$` in any text. This leaves it none."""
    text = printable(text)
    if len(text) > longest:
        text = f"{text[: longest // 3]}…{text[-2 * longest // 3 :]}"
    return re.sub(r"[&<>%$]", lambda found: f"&#{ord(found[0])};", text)


def hover(title: str, *lines: str) -> str:
    return "<br>".join([f"<b>{plain(title)}</b>", *map(plain, filter(None, lines))])


def axis(title: str, **more: Any) -> Json:
    return {
        "title": {"text": plain(title), "standoff": 10},
        "gridcolor": GRID,
        "showline": True,
        "linecolor": GREY,
        "zeroline": False,
        "automargin": True,
        **more,
    }


def log_scale(low: float, high: float) -> Json:
    """An axis over just this range, with ticks written in full."""
    ends = [math.log10(low), math.log10(high)]
    decades = ends[1] - ends[0]
    steps = [1] if decades > 3.5 else [1, 2, 5] if decades > 1.5 else [1, 1.5, 2, 3, 4, 5, 7]
    powers = range(math.floor(ends[0]), math.ceil(ends[1]) + 1)
    ticks = [step * 10.0**power for power in powers for step in steps]
    texts = [f"{tick:,.6g}" for tick in ticks]
    return {"type": "log", "range": ends, "tickvals": ticks, "ticktext": texts}


def markers(name: str, points: Sequence[tuple[float, float, str, str]], **marker: Any) -> Json:
    """A point is x, y, what hovering shows, and the id of its row in the page."""
    x, y, texts, rows = map(list, zip(*points, strict=True))
    return {
        "type": "scatter",
        "mode": "markers",
        "name": plain(name),
        "x": x,
        "y": y,
        "hovertext": texts,
        "hoverinfo": "text",
        "customdata": rows,
        "marker": marker,
        "cliponaxis": False,
        "selected": {"marker": {"color": INK, "size": 16, "opacity": 1}},
        "unselected": {"marker": {"opacity": 0.25}},
    }


def line(x: Sequence[float], y: Sequence[float], **style: Any) -> Json:
    trace = {"type": "scatter", "mode": "lines", "hoverinfo": "skip", "showlegend": False}
    return trace | {"x": list(x), "y": list(y), "line": style}


def plot(data: list[Json], height: int, **layout: Any) -> Json:
    usual = {
        "height": height,
        "margin": {"l": 64, "r": 16, "t": 40, "b": 52},
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": INK},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "font": {"color": INK}, "align": "left"},
        "showlegend": True,
        "legend": LEGEND,
    }
    return {"data": data, "layout": usual | layout}
