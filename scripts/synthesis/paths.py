"""Longest paths in a timing graph."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

Node = tuple[str, int]  # a net, and whether it rises (0) or falls (1)


class Mark(NamedTuple):
    """The time from a register's clock to a node, or from a node to a register's clock."""

    ps: float
    register: str


class Path(NamedTuple):
    ps: float
    start: str
    end: str


@dataclass
class Graph:
    launches: dict[Node, Mark] = field(default_factory=dict)
    captures: dict[Node, Mark] = field(default_factory=dict)
    arcs: list[tuple[Node, Node, float]] = field(default_factory=list)


def worst(paths: Iterable[Path], count: int) -> list[Path]:
    """The longest, with one for each register that ends any, whatever its indices."""
    by_end: dict[str, Path] = {}
    for path in sorted(paths, reverse=True):
        by_end.setdefault(re.sub(r"\[[\d:]+\]", "", path.end), path)
        if len(by_end) == count:
            break
    return list(by_end.values())


class Analysis:
    """For each node, the latest arrival from a register and the longest way on to one."""

    def __init__(self, graph: Graph) -> None:
        self._captures = graph.captures
        self._arcs = in_order(graph.arcs)
        self.arrivals = propagate(graph.launches, self._arcs)
        self.departures = propagate(graph.captures, ((b, a, t) for a, b, t in self._arcs[::-1]))

    def paths(self) -> list[Path]:
        """The longest into each register."""
        return [
            Path(start.ps + end.ps, start.register, end.register)
            for node, end in self._captures.items()
            if (start := self.arrivals.get(node))
        ]

    def paths_through(self, nodes: Iterable[Node]) -> list[Path]:
        return [
            Path(start.ps + end.ps, start.register, end.register)
            for node in nodes
            if (start := self.arrivals.get(node)) and (end := self.departures.get(node))
        ]

    def seen_from_outside(self, inputs: list[Node], outputs: list[Node]) -> Graph:
        """A smaller graph with the same longest paths into, out of and through these ports."""
        reached, reaching, arcs = set(inputs), set(outputs), []
        for source, target, _ in self._arcs:
            if source in reached:
                reached.add(target)
        for arc in reversed(self._arcs):
            if arc[1] in reaching and arc[0] in reached:
                reaching.add(arc[0])
                arcs.append(arc)
        return Graph(
            {node: self.arrivals[node] for node in outputs if node in self.arrivals},
            {node: self.departures[node] for node in inputs if node in self.departures},
            arcs,
        )


def in_order(arcs: list[tuple[Node, Node, float]]) -> list[tuple[Node, Node, float]]:
    """Each arc after all those into its source."""
    leaving = defaultdict(list)
    for arc in arcs:
        leaving[arc[0]].append(arc)
    waits = Counter(target for _, target, _ in arcs)
    ordered = [arc for arc in arcs if arc[0] not in waits]
    for _, target, _ in ordered:
        waits[target] -= 1
        if not waits[target]:
            ordered += leaving[target]
    if len(ordered) < len(arcs):
        raise ValueError(f"a combinational loop reaches {next(iter(+waits))[0]}")
    return ordered


def propagate(
    seeds: dict[Node, Mark], arcs: Iterable[tuple[Node, Node, float]]
) -> dict[Node, Mark]:
    marks = dict(seeds)
    for source, target, delay in arcs:
        if mark := marks.get(source):
            known = marks.get(target)
            if known is None or mark.ps + delay > known.ps:
                marks[target] = Mark(mark.ps + delay, mark.register)
    return marks
