"""What each of a sweep's parameters does to its objectives and constrained figures."""

from __future__ import annotations

import itertools

from tilery._report.facts import Facts, asked
from tilery._report.formatting import amount, counted
from tilery._report.html import plots
from tilery._report.html.fronts import words
from tilery._report.html.plots import Json


def effects(sweep: Facts) -> list[tuple[str, Json]]:
    """A plot for each axis that has something to show, and its title. They share one scale."""
    names = asked(sweep)

    def factors(effect: Facts) -> list[float]:
        later = [value["factors"] for value in effect["values"][1:]]
        return [known[name] for known in later for name in names if name in known]

    shown = list(filter(factors, sweep["effects"]))
    every = [factor for effect in shown for factor in factors(effect)]
    low, high = min([1, *every]) / 1.1, max([1, *every]) * 1.1
    scaling = plots.log_scale(low, high) if high > 3 * low else {"range": [low, high]}
    return [(effect["axis"], _plot(names, effect["values"], scaling)) for effect in shown]


def _plot(names: list[str], values: list[Facts], scaling: Json) -> Json:
    # Places stand for the values, whose labels need be neither numbers nor distinct once cut short.
    places = list(range(len(values)))
    data = [plots.line([-0.3, len(values) - 0.7], [1, 1], color=plots.GREY, width=1)]
    for name, colour in zip(names, itertools.cycle(plots.SERIES)):
        factors = [value["factors"].get(name) for value in values]
        hovers = [
            plots.hover(
                value["value"],
                f"{words(name)} times {amount(factor)}",
                f"from {counted(value['chips'], 'chip')}",
            )
            for value, factor in zip(values, factors, strict=True)
        ]
        trace = {"type": "scatter", "mode": "lines+markers", "name": plots.plain(words(name))}
        look = {"line": {"color": colour}, "marker": {"size": 8}, "hoverinfo": "text"}
        data.append(trace | look | {"x": places, "y": factors, "hovertext": hovers})
    labelled = places[:: 1 + len(places) // 12]
    labels = [plots.plain(values[place]["value"], 24) for place in labelled]
    return plots.plot(
        data,
        270,
        xaxis=plots.axis(
            "", tickvals=labelled, ticktext=labels, showgrid=False, ticklabeloverflow="allow"
        ),
        yaxis=plots.axis("factor", **scaling),
        margin={"l": 48, "r": 8, "t": 30, "b": 30},
    )
