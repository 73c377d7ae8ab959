"""Tables of text, as spreadsheets save them and people type them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator

from tilery._native import Error

DELIMITERS = ",;\t|"


def rows_of(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, each with its line's number, and no empty cells at its end."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise Error(f"line {reader.line_num}: {error}") from None


def is_comment(cell: str) -> bool:
    """A spreadsheet's errors, such as #REF!, are none."""
    return bool(re.match(r"#(?![A-Z/0]+[!?]$|N/A$)", cell))


def plain_digits(cell: str) -> str:
    """A whole number without the decimals or separators that a spreadsheet may have added."""
    if re.fullmatch(r"\d{1,3}[.,]000", cell):
        raise Error(f"{cell!r} may be {cell[:-4]} or {cell[:-4]}000; write one of those")
    return ungrouped(cell)


def ungrouped(cell: str) -> str:
    """Likewise, where three digits after a point or a comma are known to be thousands."""
    if re.fullmatch(r"[1-9]\d{0,2}([.,'\u2019\s]\d{3})+", cell):
        return re.sub(r"\D", "", cell)
    if (x := re.fullmatch(r"(\d)[.,](\d+)[eE]\+?0*(\d)", cell)) and len(x[2]) == int(x[3]):
        return x[1] + x[2]  # with fewer digits, it may have been rounded
    return re.sub(r"(?<=\d)[.,]0{1,2}$", "", cell)
