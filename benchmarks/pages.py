"""Markdown tables, and their places in the manual."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def table(header: list[str], rows: list[list[str]], alignment: str = "") -> str:
    """`alignment` has an l or an r for each column. By default only the first is to the left."""
    sides = alignment or "l".ljust(len(header), "r")
    lines = [header, ["---" if side == "l" else "--:" for side in sides], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _place(page: Path, name: str) -> re.Match[str]:
    pattern = rf"<!-- table: {name} -->\n(.*?)<!-- end -->"
    place = re.search(pattern, page.read_text(encoding="utf-8"), flags=re.DOTALL)
    return place or sys.exit(f"{page} has no place marked for the table '{name}'")


def read_rows(page: Path, name: str) -> list[list[str]]:
    """The rows of the one table at a marked place."""
    return [line[2:-2].split(" | ") for line in _place(page, name)[1].splitlines()[2:]]


def rewrite(page: Path, name: str, text: str) -> None:
    place = _place(page, name)
    old = place.string
    page.write_text(old[: place.start(1)] + text + old[place.end(1) :], encoding="utf-8")
