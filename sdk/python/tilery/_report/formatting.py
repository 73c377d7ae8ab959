"""Figures and names as people read them. sdk/src/report/format.hpp spells the quantities."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import _native

_WIDEST_CELL = 44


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
