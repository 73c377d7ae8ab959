"""How close the compiler takes the chip to its limits, and how fast the tools are.

Prints both tables of docs/performance.md. Exits with 1 if a figure is short of its goal, and with 2
if one could not be measured.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial

import tilery
from pages import ROOT, read_rows, rewrite, table
from speed import matmuls, native_tools, networks, peer, small_kernels, values
from speed.figures import Figure, MeasurementError, Settings
from speed.timing import cold_cache

PAGE = ROOT / "docs/performance.md"
HEADER = ["row", "work", "figure", "goal", "reached", "from"]
ALIGNMENT = "llrrll"

TABLES: dict[str, dict[str, Callable[[Settings], list[Figure]]]] = {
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
        "sim-1": partial(values.against_eager, "sim", 1),
        "sim-2": partial(values.against_eager, "sim", 2),
        "cpu-1": partial(values.against_eager, "cpu", 1),
        "cpu-2": partial(values.against_eager, "cpu", 2),
        "growth": native_tools.growth,
        "matmul-16384": native_tools.large_matmul,
    },
}
ROWS = {name: measure for rows in TABLES.values() for name, measure in rows.items()}


def lines(name: str, figures: list[Figure]) -> list[list[str]]:
    return [[f"`{name}`", *figure.cells()] for figure in figures]


def update_page(name: str, figures: list[Figure]) -> None:
    """Replaces one row's lines, and keeps the others."""
    title, rows = next((title, rows) for title, rows in TABLES.items() if name in rows)
    kept = [line for line in read_rows(PAGE, title) if line[0] != f"`{name}`"]
    every = kept + lines(name, figures)
    ordered = [line for row in rows for line in every if line[0] == f"`{row}`"]
    rewrite(PAGE, title, table(HEADER, ordered, ALIGNMENT))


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
    status = 0
    for title, rows in TABLES.items():
        measured = []
        for name in (name for name in rows if {name, title} & chosen):
            print(f"measuring {name}", file=sys.stderr)
            try:
                with cold_cache():
                    figures = rows[name](settings)
            except (MeasurementError, tilery.Error) as error:
                print(f"{name} could not be measured: {error}", file=sys.stderr)
                status = 2
                continue
            measured += lines(name, figures)
            if not all(figure.reached for figure in figures):
                status = max(status, 1)
            if arguments.update:
                update_page(name, figures)
        if measured:
            print(f"{title.capitalize()} performance\n\n{table(HEADER, measured, ALIGNMENT)}")
    return status


if __name__ == "__main__":
    sys.exit(main())
