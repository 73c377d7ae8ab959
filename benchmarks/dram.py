"""One channel of each kind of DRAM against Ramulator 2.

Prints the DRAM table of docs/validation.md. Exits with 1 if a row is over 8 points off, and with 2
if something could not be measured.
"""

import argparse
import csv
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pages import ROOT, rewrite, table
from speed.figures import MeasurementError
from speed.timing import cold_cache, simulate
from tilery import Chip, Error
from tilery._native import Graph

PAGE = ROOT / "docs/validation.md"
FILE = "ramulator2_bandwidth.csv"
LIMIT = 8  # points
REQUESTS = 8192
SPAN = 1 << 28  # bytes, over which random reads fall

_COPY = "type=uint8 global_stride0=1 local_stride0=1 size0={bytes}"
_ROWS = _COPY + " size1={count} global_stride1={bytes}"
# Without values, the simulator draws a copy's indices at random.
_DRAWN = _COPY + " size4={count} global_stride4={bytes} indexed=1 indices=65536 index_limit={rows}"
_ONE_BYTE = "store global=result local=4096 type=uint8"  # a kernel must have a result
PATTERNS = {
    "read stream": [f"load global=arg0 {_ROWS}"],
    "copy": [f"load global=arg0 {_ROWS}", f"store global=result local=4096 {_ROWS}"],
    "random read": [f"load global=arg0 {_DRAWN}"],
}


@dataclass(frozen=True)
class Row:
    kind: str
    pattern: str
    request_bytes: int
    percent: float  # of the pins' bandwidth, in Ramulator


def read_rows(folder: Path) -> list[Row]:
    path = folder / FILE
    try:
        lines = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines(), restval="")
        rows = [
            Row(
                x["kind"],
                x["pattern"],
                int(x["request_bytes"]),
                float(x["ramulator2_percent_of_pins"]),
            )
            for x in lines
        ]
    except KeyError as error:
        raise MeasurementError(f"{path} has no column {error}") from None
    except (OSError, ValueError, csv.Error) as error:
        raise MeasurementError(f"cannot read {path}: {error}") from None
    if not rows or any(x.pattern not in PATTERNS or x.request_bytes < 1 for x in rows):
        raise MeasurementError(f"{path} needs rows of {', '.join(PATTERNS)}, with positive sizes")
    return rows


def _seconds(row: Row, chip: Chip, count: int) -> float:
    sizes = {"bytes": row.request_bytes, "count": count, "rows": SPAN // row.request_bytes}
    lines, stored = PATTERNS[row.pattern], count * row.request_bytes
    if row.pattern != "copy":
        lines, stored = [*lines, _ONE_BYTE], 1
    graph = Graph()
    source = graph.input("x", "uint8", [SPAN])
    code = "\n".join(lines).format(**sizes)
    graph.output("y", graph.custom("trace", code, 0, [source], "uint8", [stored]))
    return float(simulate(graph, chip)["seconds"])


def measure(row: Row) -> float:
    """Tilery's percentage, on one core of `edge` with the kind's own values."""
    chip = Chip.load("edge").replace(
        {
            "core.count": 1,
            "dram.kind": row.kind,
            "dram.channels": 1,
            "network.request_size": max(row.request_bytes, 256),
        }
    )
    # The difference of two runs leaves out the launch.
    seconds = _seconds(row, chip, 2 * REQUESTS) - _seconds(row, chip, REQUESTS)
    moved = len(PATTERNS[row.pattern]) * REQUESTS * row.request_bytes
    return float(100 * moved / seconds / chip.to_dict()["dram_bandwidth"])


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, help=f"holds {FILE}")
    parser.add_argument("--update", action="store_true", help="rewrite the table in the manual")
    arguments = parser.parse_args(words)
    try:
        with cold_cache():
            results = [(row, measure(row)) for row in read_rows(arguments.folder)]
    except (MeasurementError, Error) as error:
        print(f"could not measure: {error}", file=sys.stderr)
        return 2
    lines = [
        [
            x.kind,
            x.pattern,
            str(x.request_bytes),
            f"{x.percent:g}%",
            f"{ours:.1f}%",
            f"{ours - x.percent:+.1f}",
        ]
        for x, ours in results
    ]
    header = ["kind", "pattern", "request, B", "Ramulator 2", "Tilery", "points"]
    text = table(header, lines, "llrrrr")
    print(text)
    if arguments.update:
        rewrite(PAGE, "dram", text)
    return 0 if all(abs(ours - x.percent) <= LIMIT for x, ours in results) else 1


if __name__ == "__main__":
    sys.exit(main())
