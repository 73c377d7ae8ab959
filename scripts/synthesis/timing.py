"""Static timing analysis and energy of a hierarchy of mapped blocks, without wires."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from math import log2

from .cells import Cell, Library, delay_and_slew, internal_energy
from .macros import MACROS, macro_timing, registered_ports
from .netlist import Block, Instance, Netlist
from .paths import Analysis, Graph, Mark, Node, Path, worst

TOGGLES_PER_CYCLE = 0.1  # of every net but the clock, which toggles twice


@dataclass
class Figures:
    """Of a block and all within it."""

    area: float = 0
    energy_fj: float = 0
    paths: list[Path] = field(default_factory=list)


def nodes(nets: Iterable[str]) -> list[Node]:
    return [(net, edge) for net in nets for edge in (0, 1)]


class Timer:
    def __init__(self, library: Library, netlists: dict[Block, Netlist], path_count: int) -> None:
        self._library, self._netlists, self._path_count = library, netlists, path_count
        self._done: dict[Block, tuple[Figures, Graph]] = {}

    def measure(self, top: Block) -> tuple[Figures, dict[str, Figures]]:
        """The whole, whose ports count as registers, and each block directly within it.

        A block's paths are all those that start in it, end in it or pass through it.
        """
        netlist, library = self._netlists[top], self._library
        whole, graph = self._build(netlist)
        for net, edge in nodes(netlist.inputs):
            graph.launches[f"{net}$port", edge] = Mark(library.clock_to_output, net)
        for net, edge in nodes(netlist.outputs):
            graph.captures[f"{net}$end", edge] = Mark(library.setup, net)
            graph.arcs.append(((net, edge), (f"{net}$end", edge), 0))
        analysis = Analysis(graph)
        whole.paths = worst(whole.paths + analysis.paths(), self._path_count)
        parts = {}
        for instance in netlist.instances:
            if instance.block in self._netlists:
                inner = self._done[instance.block][0]
                ports = nodes(f"{instance.name}.{pin}" for pin in instance.pins)
                ports += nodes(f"{instance.name}.{pin}$port" for pin in instance.pins)
                paths = within(instance, inner.paths) + analysis.paths_through(ports)
                paths = worst(paths, self._path_count)
                parts[instance.name] = Figures(inner.area, inner.energy_fj, paths)
        return whole, parts

    def _inner(self, instance: Instance) -> tuple[Figures, Graph]:
        """The graph is the block's as seen from outside. An input's node is named PIN$port."""
        block, library, pins = instance.block, self._library, list(instance.pins)
        if block not in self._netlists:
            if block.module in MACROS:
                return Figures(), macro_timing(block, pins, library)
            return Figures(), registered_ports(pins, library.clock_to_output, library.setup)
        if block not in self._done:
            netlist = self._netlists[block]
            figures, graph = self._build(netlist)
            analysis = Analysis(graph)
            figures.paths = worst(figures.paths + analysis.paths(), self._path_count)
            inputs = nodes(f"{net}$port" for net in netlist.inputs)
            self._done[block] = figures, analysis.seen_from_outside(inputs, nodes(netlist.outputs))
        return self._done[block]

    def _build(self, netlist: Netlist) -> tuple[Figures, Graph]:
        """The figures lack the paths that are in the graph."""
        library, figures, graph = self._library, Figures(), Graph()
        gates: list[tuple[Instance, Cell]] = []
        blocks: list[Instance] = []
        loads: dict[str, float] = defaultdict(float)
        for instance in netlist.instances:
            if cell := library.cells.get(instance.block.module):
                gates.append((instance, cell))
                for pin, load in cell.loads.items():
                    loads[instance.pins[pin]] += load
            else:
                blocks.append(instance)

        # Every port that a net drives is an FO4's load, and several share a tree of buffers.
        ports = Counter(
            net for block in blocks for net in self._pins(block, outputs=False).values()
        )
        ports.update(netlist.outputs + [net for net, _ in netlist.aliases])
        for net in ports:
            loads[net] += library.load

        def buffers(fan_out: float) -> float:
            return log2(max(fan_out, 1)) / 2 * library.fo4

        def join(source: str, target: str, delay: float) -> None:
            graph.arcs += [((source, edge), (target, edge), delay) for edge in (0, 1)]

        for net in netlist.inputs:
            join(f"{net}$port", net, buffers(loads[net] / library.load))
        for net, output in netlist.aliases:
            join(net, output, buffers(ports[net]))
        for block in blocks:
            inner, outside = self._inner(block)
            figures.area += inner.area
            figures.energy_fj += inner.energy_fj
            figures.paths += within(block, inner.paths)
            embed(graph, outside, block.name)
            suffix = "$port" if block.block in self._netlists else ""
            for pin, net in self._pins(block, outputs=False).items():
                join(net, f"{block.name}.{pin}{suffix}", buffers(ports[net]))
            for pin, net in self._pins(block, outputs=True).items():
                join(f"{block.name}.{pin}", net, buffers(loads[net] / library.load))

        self._time_gates(gates, loads, graph)
        figures.area += sum(cell.area for _, cell in gates)
        figures.energy_fj += sum(self._energy(gate, cell, loads) for gate, cell in gates)
        return figures, graph

    def _pins(self, instance: Instance, outputs: bool) -> dict[str, str]:
        if instance.block in self._netlists:
            driven = set(self._netlists[instance.block].outputs)
        else:
            driven = {pin for pin in instance.pins if pin.split("[")[0].endswith("_o")}
        return {pin: net for pin, net in instance.pins.items() if (pin in driven) == outputs}

    def _time_gates(
        self, gates: list[tuple[Instance, Cell]], loads: dict[str, float], graph: Graph
    ) -> None:
        usual_slew = self._library.slew
        drivers = {
            gate.pins[pin]: (gate, cell, arcs)
            for gate, cell in gates
            for pin, arcs in cell.arcs.items()
            if pin in gate.pins
        }
        sources = {
            net: [] if cell.clock else [gate.pins[pin] for pin in cell.loads]
            for net, (gate, cell, _) in drivers.items()
        }
        slews: dict[Node, float] = {}
        for net in filter(drivers.__contains__, TopologicalSorter(sources).static_order()):
            gate, cell, arcs = drivers[net]
            for arc in arcs:
                source, target = (gate.pins[arc.source], arc.source_edge), (net, arc.edge)
                delay, slew = delay_and_slew(arc, slews.get(source, usual_slew), loads[net])
                slews[target] = max(slew, slews.get(target, 0))
                if cell.clock:
                    graph.launches[target] = Mark(delay, gate.name.split("$register")[0])
                else:
                    graph.arcs.append((source, target, delay))
        for gate, cell in gates:
            for pin, edge, table in cell.setups:
                source, target = (gate.pins[pin], edge), (f"{gate.name}.{pin}", edge)
                setup = table.at(slews.get(source, usual_slew), usual_slew)
                graph.arcs.append((source, target, 0))
                graph.captures[target] = Mark(setup, gate.name.split("$register")[0])

    def _energy(self, gate: Instance, cell: Cell, loads: dict[str, float]) -> float:
        """Of a cycle: charging the cell's inputs, and what it spends inside."""
        library, energy = self._library, 0.0
        for pin, net in gate.pins.items():
            toggle = internal_energy(cell, pin, library.slew, loads[net] if pin in cell.arcs else 0)
            toggle += cell.loads.get(pin, 0) * library.volts**2 / 2
            energy += toggle * (2 if pin == cell.clock else TOGGLES_PER_CYCLE)
        return energy


def within(instance: Instance, paths: list[Path]) -> list[Path]:
    return [Path(ps, f"{instance.name}.{a}", f"{instance.name}.{b}") for ps, a, b in paths]


def embed(graph: Graph, inner: Graph, name: str) -> None:
    def node(inside: Node) -> Node:
        return f"{name}.{inside[0]}", inside[1]

    for marks, more in ((graph.launches, inner.launches), (graph.captures, inner.captures)):
        marks.update({node(at): Mark(ps, f"{name}.{end}") for at, (ps, end) in more.items()})
    graph.arcs += [(node(source), node(target), delay) for source, target, delay in inner.arcs]
