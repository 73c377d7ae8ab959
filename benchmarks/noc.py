"""The mesh beside traces of Tenstorrent's network on chip.

Prints the NoC table of docs/validation.md. Nothing is fitted, and there is no goal: the traces have
been reduced to counts, so each one's traffic is rebuilt from its name.
"""

import argparse
import csv
import itertools
import math
import re
import statistics
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from pages import ROOT, rewrite, table
from speed.timing import cold_cache, simulate
from tilery import Chip, _native

PAGE = ROOT / "docs/validation.md"
FILE = "measured_tenstorrent_noc.csv"
SIDE = 8
TOPOLOGIES = ("mesh", "crossbar")

# The network's figures are those of tenstorrent/tt-isa-documentation, WormholeB0/NoC/README.md.
WORMHOLE = {
    "core.count": str(SIDE * SIDE),
    "network.port_width": "32 B/cycle",
    "network.latency": "10 cycles",
    "network.hop_latency": "9 cycles",
    "network.request_size": "2 KiB",
    "dram.channels": "12",
    "dram.channel_bandwidth": "24 GB/s",
}

Span = tuple[Fraction, Fraction]


@dataclass(frozen=True)
class Layout:
    """A matrix in shards, on a block of cores at the mesh's corner."""

    rows: int
    columns: int
    is_by_rows: bool

    @staticmethod
    def parse(name: str) -> "Layout":
        found = re.fullmatch(r"([1-8])x([1-8])_(BLOCK|HEIGHT)", name)
        if found is None:
            raise ValueError(f"{name!r} is not a layout such as 2x4_BLOCK")
        return Layout(int(found[1]), int(found[2]), found[3] == "HEIGHT")

    def shards(self) -> Iterator[tuple[int, Span, Span]]:
        """Each core, with its share of the matrix's rows and of its columns."""
        for row, column in itertools.product(range(self.rows), range(self.columns)):
            if self.is_by_rows:
                down, across = _part(row * self.columns + column, self.cores), _part(0, 1)
            else:
                down, across = _part(row, self.rows), _part(column, self.columns)
            yield row * SIDE + column, down, across

    @property
    def cores(self) -> int:
        return self.rows * self.columns


@dataclass(frozen=True)
class Trace:
    source: Layout | None  # None for DRAM
    target: Layout
    size: int
    cycles: int


def _part(number: int, parts: int) -> Span:
    return Fraction(number, parts), Fraction(number + 1, parts)


def _common(a: Span, b: Span) -> Fraction:
    return max(min(a[1], b[1]) - max(a[0], b[0]), Fraction(0))


def read_traces(folder: Path) -> list[Trace]:
    traces = []
    for cells in csv.DictReader((folder / FILE).read_text(encoding="utf-8-sig").splitlines()):
        source, target = cells["trace"].split("_TO_")
        traces.append(
            Trace(
                None if source == "DRAM" else Layout.parse(source),
                Layout.parse(target),
                int(cells["bytes"]),
                int(cells["first_to_last_cycles"]),
            )
        )
    return traces


def copies(trace: Trace) -> Iterator[tuple[int, str]]:
    """Each core's instructions. Tilery's cores cannot read one another, so the sources store."""
    run = "type=uint8 global_stride=1 local_stride=1"
    share = trace.size // trace.target.cores
    for number, (core, down, across) in enumerate(trace.target.shards()):
        if trace.source is None:
            yield core, f"load {run} global=arg0+{number * share} local=4096 size={share}"
            continue
        address = trace.size
        for sender, its_down, its_across in trace.source.shards():
            size = int(trace.size * _common(down, its_down) * _common(across, its_across))
            if size > 0:
                to = f"global=peer_scratchpad+{address} core={core}"
                yield sender, f"store {run} {to} size={size}"
            address += size


def kernel_cycles(instructions: Sequence[tuple[int, str]], size: int, chip: Chip) -> int:
    lines = ["loop count=core==0; store type=uint8 global=result; end"]
    for core in sorted({core for core, _ in instructions}):
        own = [line for each, line in instructions if each == core]
        lines += [f"loop count=core=={core}", *own, "end"]
    graph = _native.Graph()
    matrix = graph.input("matrix", "uint8", [size])
    graph.output("y", graph.custom("trace", "\n".join(lines), None, [matrix], "uint8", [1]))
    return int(simulate(graph, chip)["cycles"])


def compare(traces: Sequence[Trace], topology: str) -> list[str]:
    """The ratios of simulated to measured cycles, and the correlation of their logarithms."""
    chip = Chip.load("mesh").replace({**WORMHOLE, "network.topology": topology})
    empty = kernel_cycles([], 1, chip)
    cycles = [kernel_cycles(list(copies(x)), x.size, chip) - empty for x in traces]
    ratios = [ours / x.cycles for ours, x in zip(cycles, traces, strict=True)]
    correlation = statistics.correlation(
        [math.log(each) for each in cycles], [math.log(x.cycles) for x in traces]
    )
    figures = (min(ratios), statistics.median(ratios), max(ratios), correlation)
    return [str(len(traces)), *(f"{each:.2f}" for each in figures)]


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"the one that has {FILE}")
    parser.add_argument("--update", action="store_true", help="rewrite docs/validation.md")
    arguments = parser.parse_args(words)
    try:
        traces = read_traces(arguments.folder)
    except (OSError, KeyError, ValueError) as error:
        print(f"cannot read {arguments.folder / FILE}: {error!r}", file=sys.stderr)
        return 2
    rows = []
    with cold_cache():
        for name, from_dram in (("core to core", False), ("DRAM to cores", True)):
            own = [trace for trace in traces if (trace.source is None) == from_dram]
            rows += [[name, topology, *compare(own, topology)] for topology in TOPOLOGIES]
    header = ["traces", "topology", "count", "least", "median", "greatest", "correlation"]
    text = table(header, rows, "llrrrrr")
    print(text)
    if arguments.update:
        rewrite(PAGE, "noc", text)
    return 0


if __name__ == "__main__":
    sys.exit(main())
