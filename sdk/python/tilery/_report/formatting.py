"""Figures and names as people read them. sdk/src/report/format.hpp spells the quantities."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Literal

from tilery import _native

_WIDEST_CELL = 44
_SIDES: dict[str, Literal["left", "right"]] = {"<": "left", ">": "right"}


def amount(value: float | None, unit: str = "") -> str:
    """`value` is in `unit`, without a prefix."""
    return "-" if value is None else _native.amount(value, unit)


def share(part: float, whole: float = 1) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def counted(count: int, thing: str, plural: str = "") -> str:
    return f"{count:,} {thing if count == 1 else plural or thing + 's'}"


def as_utf8(text: str) -> str:
    """A name taken from a file's may hold bytes that are not UTF-8."""
    return text.encode(errors="replace").decode()


def printable(text: str) -> str:
    """With control characters, such as a terminal's escapes, written out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def columns(rows: Sequence[Sequence[str]], alignment: str) -> list[str]:
    """Indented lines. `alignment` has "<" or ">" for each column.

    A long cell is never cut, as it may be all that differs. It is folded, unless it ends its row.
    """
    from rich import align, console, table, text

    grid = table.Table.grid(padding=(0, 0, 0, 2), pad_edge=True, collapse_padding=False)
    for _ in alignment[:-1]:
        grid.add_column(max_width=_WIDEST_CELL)
    for row in rows:
        cells = [text.Text(printable(cell), overflow="fold") for cell in row]
        grid.add_row(*(align.Align(x, _SIDES[a]) for x, a in zip(cells, alignment, strict=True)))
    lines = console.Console(width=sys.maxsize).render_lines(grid, pad=False)
    return ["".join(piece.text for piece in line).rstrip() for line in lines if rows]
