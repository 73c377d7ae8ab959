"""Figures and names as people read them, in pages and comparisons."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

_WIDEST_CELL = 44
_PREFIXES = dict(enumerate(["p", "n", "u", "m", "", "k", "M", "G", "T", "P", "E"], start=-4))
# The units that take no prefix, and how each is written.
_UNSCALED = {unit: unit for unit in ("B/cycle", "cycles", "")} | {
    "mm2": "mm²",
    "USD": "$",
    "USD/h": "$/h",
    "1/USD": "per $",
    "1/s": "per s",
}


def number(value: float) -> str:
    """To three figures, or to the unit."""
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def scale(value: float, unit: str) -> tuple[float, str]:
    """The multiple of `unit` that suits `value`, and its name: 0.002 s gives 0.001 and ms."""
    if unit in _UNSCALED or value == 0 or not math.isfinite(value):
        return 1, _UNSCALED.get(unit, unit)
    power = math.floor(math.log10(abs(value) / 0.9995) / 3)
    power = min(max(power, min(_PREFIXES)), 0 if unit == "s" else max(_PREFIXES))
    return 1000.0**power, _PREFIXES[power] + unit


def amount(value: float | None, unit: str = "") -> str:
    """`value` is in `unit`, without a prefix."""
    if value is None:
        return "-"
    if unit.startswith("USD"):
        return f"{'-' if value < 0 else ''}${number(abs(value))}{unit.removeprefix('USD')}"
    if unit.startswith("1/") and abs(value) >= 1e6:
        size, prefix = scale(value, "x")
        return f"{number(value / size)}{prefix[0]} {scale(value, unit)[1]}"
    size, name = scale(value, unit)
    return f"{number(value / size)} {name}".rstrip()


def exact(value: float, unit: str) -> str:
    """As a chip file has it, so that two values that differ never read the same."""
    size, name = scale(value, unit)
    if unit == "B":
        power = max(n for n in range(5) if n == 0 or (value and value % 1024**n == 0))
        size, name = 1024**power, ["B", "KiB", "MiB", "GiB", "TiB"][power]
    return f"{value / size:.12g} {name}".strip()


def share(part: float, whole: float = 1) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def counted(count: int, thing: str, plural: str = "") -> str:
    return f"{count:,} {thing if count == 1 else plural or thing + 's'}"


def module(source: str) -> str:
    """A numbered child of the model would not read as a name alone."""
    return re.sub(r"^(\d+)(?=\.|$)", r"model[\1]", source) or "-"


def printable(text: str) -> str:
    """With control characters, such as a terminal's escapes, written out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def columns(rows: Sequence[Sequence[str]], alignment: str) -> list[str]:
    """A long cell pushes its own row out, and is never cut: it may be all that differs."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [
        max((len(cell) for cell in column if len(cell) <= _WIDEST_CELL), default=0)
        for column in zip(*cells, strict=True)
    ]
    return [
        "".join(f"  {c:{a}{w}}" for c, a, w in zip(row, alignment, widths, strict=True)).rstrip()
        for row in cells
    ]
