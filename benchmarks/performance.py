"""How close the compiler takes the chip to its limits, and how fast the tools are.

Prints those two tables of docs/performance.md. Exits with 1 if a figure is short of its goal, and
with 2 if one could not be measured.
"""

import argparse
import sys
from functools import partial

from pages import ROOT
from speed import matmuls, native_tools, networks, peer, small_kernels, values
from speed.figures import Settings
from speed.rows import Rows, measure_rows

PAGE = ROOT / "docs/performance.md"

TABLES: dict[str, Rows] = {
    "simulated": {
        "matmul-4096": matmuls.cube,
        "matmuls-edge": partial(matmuls.random_shapes, "edge"),
        "matmuls-server": partial(matmuls.random_shapes, "server"),
        "resnet50": networks.resnet50,
        "prefill": networks.prefill,
        "decode": networks.decode,
        "small-kernels": small_kernels.against_exhaustive,
    },
    "host": {
        "scale-sim": peer.against_scale_sim,
        "cpu-1": partial(values.against_eager, "cpu", 1),
        "cpu-2": partial(values.against_eager, "cpu", 2),
        "growth": native_tools.growth,
        "matmul-16384": native_tools.large_matmul,
    },
}
ROWS = {name: measure for rows in TABLES.values() for name, measure in rows.items()}


def parse_arguments() -> argparse.Namespace:
    names = "; ".join(f"{title}: {', '.join(rows)}" for title, rows in TABLES.items())
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"only these tables or rows ({names})")
    add("--verbose", action="store_true", help="print each measurement on standard error")
    add("--first", type=int, metavar="N", help="only the first N random matmuls or small kernels")
    add("--scale-sim-seconds", type=float, metavar="S", help="take this as SCALE-Sim's time")
    add("--update", action="store_true", help="rewrite the measured rows in docs/performance.md")
    arguments = parser.parse_args()
    shortcuts = [x for x in (arguments.first, arguments.scale_sim_seconds) if x is not None]
    if not all(x > 0 for x in shortcuts):
        parser.error("--first and --scale-sim-seconds must be positive")
    if arguments.update and shortcuts:
        parser.error("--update needs whole measurements, without --first or --scale-sim-seconds")
    if unknown := [name for name in arguments.rows if name not in [*TABLES, *ROWS]]:
        parser.error(f"there is no row {unknown[0]!r}; there are {names}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(arguments.verbose, arguments.first, arguments.scale_sim_seconds)
    chosen = set(arguments.rows or TABLES)
    page = PAGE if arguments.update else None
    return max(
        measure_rows(title, rows, rows if title in chosen else chosen, settings, page)
        for title, rows in TABLES.items()
    )


if __name__ == "__main__":
    sys.exit(main())
