"""A table of a page whose rows are measured, and rewritten, one by one."""

import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import tilery
from pages import read_rows, rewrite, table
from speed.figures import Figure, MeasurementError, Settings
from speed.timing import cold_cache

HEADER = ["row", "work", "figure", "goal", "reached", "from"]
ALIGNMENT = "llrrll"

Rows = Mapping[str, Callable[[Settings], list[Figure]]]


def _update(page: Path, title: str, rows: Rows, name: str, lines: list[list[str]]) -> None:
    every = [line for line in read_rows(page, title) if line[0] != f"`{name}`"] + lines
    ordered = [line for row in rows for line in every if line[0] == f"`{row}`"]
    rewrite(page, title, table(HEADER, ordered, ALIGNMENT))


def measure_rows(
    title: str, rows: Rows, chosen: Collection[str], settings: Settings, page: Path | None
) -> int:
    """Prints the chosen ones, rewrites them in any page, and gives the exit status.

    Each starts with an empty cache.
    """
    measured, status = [], 0
    for name in (name for name in rows if name in chosen):
        print(f"measuring {name}", file=sys.stderr)
        try:
            with cold_cache():
                figures = rows[name](settings)
        except (MeasurementError, tilery.Error) as error:
            print(f"{name} could not be measured: {error}", file=sys.stderr)
            status = 2
            continue
        lines = [[f"`{name}`", *figure.cells()] for figure in figures]
        measured += lines
        if not all(figure.reached for figure in figures):
            status = max(status, 1)
        if page is not None:
            _update(page, title, rows, name, lines)
    if measured:
        print(f"{title.capitalize()} performance\n\n{table(HEADER, measured, ALIGNMENT)}")
    return status
