"""Time by module, as nested boxes."""

from __future__ import annotations

from dataclasses import dataclass, field

from tilery._native import module_label
from tilery._report import facts
from tilery._report.facts import Facts
from tilery._report.formatting import amount, counted, share
from tilery._report.html import plots
from tilery._report.html.plots import Json

_DEEPEST = 16
_PARENT_COLOURS = ("#f4f6f8", "#e4e9ee", "#d3dae2")


@dataclass
class _Module:
    children: dict[str, _Module] = field(default_factory=dict)
    own: list[Facts] = field(default_factory=list)
    kernels: list[Facts] = field(default_factory=list)  # with those of its children


def _ink_on(colour: str) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return "black" if 0.3 * red + 0.59 * green + 0.11 * blue > 135 else "white"


def time_by_module(report: Facts) -> Json:
    root = _Module()
    for kernel in report["kernels"]:
        node = root
        node.kernels.append(kernel)
        for part in module_label(kernel["source"]).split(".", _DEEPEST) if kernel["source"] else []:
            node = node.children.setdefault(part, _Module())
            node.kernels.append(kernel)
        node.own.append(kernel)

    boxes: list[tuple[str, str, str, int, str, str, str]] = []

    def add(node: _Module, label: str, path: str, parent: str, depth: int) -> None:
        # A module with one child and no kernel of its own would only add a frame.
        while depth > 0 and len(node.children) == 1 and not node.own:
            ((part, node),) = node.children.items()
            label, path = f"{label}.{part}", f"{path}.{part}"
        bounds = facts.seconds_by_bound({"kernels": node.kernels})
        seconds, bound = sum(bounds.values()), next(iter(bounds))
        time = f"{amount(seconds, 's')}, {share(seconds, report['seconds'])}"
        is_leaf = len(node.kernels) == 1 and not node.children
        what = node.kernels[0]["name"] if is_leaf else counted(len(node.kernels), "kernel")
        name = f"box{len(boxes)}"
        boxes.append(
            (
                name,
                parent,
                plots.plain(label if is_leaf else f"{label}  ({time})"),
                node.kernels[0]["cycles"] if is_leaf else 0,
                plots.plain(time),
                plots.hover(path or label, what, time, f"mostly bound by {bound}"),
                plots.bound_colour(bound) if is_leaf else _PARENT_COLOURS[depth % 3],
            )
        )
        if is_leaf:
            return
        for part, child in node.children.items():
            add(child, part, f"{path}.{part}" if path else part, name, depth + 1)
        for kernel in node.own:
            add(_Module(kernels=[kernel]), kernel["name"], path, name, depth + 1)

    add(root, "all kernels", "", "", 0)
    ids, parents, labels, cycles, times, hovers, colours = map(list, zip(*boxes, strict=True))
    trace = {
        "type": "treemap",
        "ids": ids,
        "parents": parents,
        "labels": labels,
        "values": cycles,
        "branchvalues": "remainder",
        "text": times,
        "textinfo": "label+text",
        "hovertext": hovers,
        "hoverinfo": "text",
        "marker": {"colors": colours, "pad": {"t": 22, "l": 3, "r": 3, "b": 3}},
        "textfont": {"color": list(map(_ink_on, colours))},
        "tiling": {"pad": 2},
    }
    return plots.plot(
        [trace],
        480,
        margin={"l": 0, "r": 0, "t": 26, "b": 0},
        uniformtext={"minsize": 11, "mode": "hide"},
    )
