"""Reading SCALE-Sim's topologies: a table of convolutions, or of matrix products by M, N and K."""

from __future__ import annotations

import collections
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tilery._base.causes import at
from tilery._base.files import read_text
from tilery._base.spreadsheets import DELIMITERS, is_comment, plain_digits, rows_of
from tilery._native import Error
from tilery._workloads.spec import positive

MAX_BYTES = 2**20
MAX_LAYERS = 4096

# The columns after the layer's name, in SCALE-Sim's order.
_PRODUCT = ("M", "N", "K")
_CONVOLUTION = (
    *("IFMAP Height", "IFMAP Width", "Filter Height", "Filter Width"),
    *("Channels", "Num Filter", "Strides"),
)
_NAME, _STRIDE_WIDTH, _BATCH, _SPARSITY = "Layer name", "Stride Width", "Batch Size", "Sparsity"


def _letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower()).removesuffix("s")


_HEADINGS = {
    _letters(x): x for x in (*_PRODUCT, *_CONVOLUTION, _NAME, _STRIDE_WIDTH, _BATCH, _SPARSITY)
}
_HEADINGS |= {"layer": _NAME, "name": _NAME, "l": _NAME, "strideheight": "Strides", "batch": _BATCH}


@dataclass(frozen=True)
class Layer:
    """A convolution. A product is one with a filter of 1x1."""

    name: str
    size: tuple[int, int]
    kernel: tuple[int, int]
    channels: int  # of each group, as are the filters
    filters: int
    stride: tuple[int, int] = (1, 1)
    groups: int = 1
    batch: int = 1


def read_topology(name: str) -> tuple[list[Layer], list[str]]:
    """The layers, and notes on what a reader of the file might expect otherwise."""
    text = read_text(Path(name), MAX_BYTES)
    with at(name):
        for delimiter in DELIMITERS:
            rows = list(_rows(text, delimiter))
            if any(_is_header(cells) for _, cells in rows):
                return _Reader().read(rows)
        forms = (", ".join([_NAME, *form]) for form in (_CONVOLUTION, _PRODUCT))
        raise Error("no line is the header of a SCALE-Sim topology: `{}` or `{}`".format(*forms))


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Without a comment at their end."""
    for line, cells in rows_of(io.StringIO(text), delimiter):
        comments = [i for i, cell in enumerate(cells) if i and is_comment(cell)]
        del cells[min(comments, default=len(cells)) :]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells


def _is_title(cells: Sequence[str]) -> bool:
    """Sizes that are set apart in some other way than the header's cells make no title."""
    (first, *others) = filter(None, cells)
    if is_comment(first) or _letters(first) in ("total", "grandtotal"):
        return True
    return not (others or re.search(r"^\d+$|\b\d+\W+\d+\W+\d+\b", first))


def _is_header(cells: Sequence[str]) -> bool:
    return len({_HEADINGS.get(_letters(cell)) for cell in cells} - {None}) >= 3


class _Reader:
    def __init__(self) -> None:
        self._columns: list[str] = []
        self._form: Sequence[str] = ()
        self._notes: dict[str, list[str]] = collections.defaultdict(list)  # and what each is about

    def read(self, rows: Sequence[tuple[int, list[str]]]) -> tuple[list[Layer], list[str]]:
        layers = []
        for line, cells in rows:
            with at(f"line {line}"):
                if _is_header(cells):
                    self._read_header(cells)
                elif not self._columns:
                    if sum(cell.isdecimal() for cell in cells) >= len(_PRODUCT):
                        raise Error("a layer comes before the header")
                elif _is_title(cells):
                    self._notes["Titles, comments and totals are skipped"].append(f"line {line}")
                else:
                    layers.append(self._read_layer(cells, f"line {line}"))
        if not 0 < len(layers) <= MAX_LAYERS:
            raise Error(f"it has {len(layers):,} layers, and may have 1 to {MAX_LAYERS:,}")
        listed = {
            note: ", ".join(about[:3]) + (f" and {len(about) - 3:,} more" if about[3:] else "")
            for note, about in self._notes.items()
        }
        return layers, [f"{note}: {about}." for note, about in listed.items()]

    def _read_header(self, cells: Sequence[str]) -> None:
        columns = [_HEADINGS.get(_letters(cell), cell) for cell in cells]
        form = max(_CONVOLUTION, _PRODUCT, key=lambda form: len(set(form) & set(columns)))
        own = columns[1 : 1 + len(form)]
        agreeing = sum(a == b for a, b in zip(own, form, strict=False))
        is_reordered = bool(set(form) & set(columns) - set(own)) or set(own) == set(form)
        if form is _CONVOLUTION and len(own) == len(form) <= agreeing + 2 and not is_reordered:
            columns[1 : 1 + len(form)] = form  # SCALE-Sim reads no heading, so some have slips
        for column in (*form, _STRIDE_WIDTH, _BATCH):
            if (count := columns.count(column)) > 1 or (column in form and not count):
                raise Error(f"the header has {count or 'no'} columns named {column}")
        first = min(map(columns.index, form))
        if _NAME not in columns and first:
            columns[first - 1] = _NAME
        if [x for x in columns if x in form] != list(form):
            self._notes["Columns go by heading, where SCALE-Sim would assume"] = [" ".join(form)]
        used = (*form, _NAME, _BATCH, _SPARSITY, _STRIDE_WIDTH if form is _CONVOLUTION else "", "")
        for column in columns:
            if column not in used:
                self._notes["Columns that are not read"].append(column)
        self._columns, self._form = columns, form

    def _read_layer(self, cells: Sequence[str], unnamed: str) -> Layer:
        row = dict(zip(self._columns, cells, strict=False))
        name = "".join(filter(str.isprintable, row.get(_NAME, ""))) or unnamed

        def size(column: str, default: int | None = None) -> int:
            if not row.get(column) and default is None:
                raise Error(f"{name} has no {column}")
            with at(column):
                return positive(plain_digits(row.get(column) or str(default)))

        sizes, batch = [size(column) for column in self._form], size(_BATCH, 1)
        extra = cells[len(self._columns) :]
        ratios = [x for x in (row.get(_SPARSITY), *extra) if x and ":" in x]
        if any(len(set(ratio.replace(" ", "").split(":"))) > 1 for ratio in ratios):
            self._notes["The chip has no sparse arrays, so these run dense"].append(name)
        # Some files give the stride twice.
        harmless = str(sizes[-1]) if self._form is _CONVOLUTION else "1"
        for cell in extra:
            if re.fullmatch(r"[\d.]+", cell) and cell != harmless:
                raise Error(f"{cell} is under no heading; add one, such as {_BATCH}, or remove it")
        if self._form is _PRODUCT:
            m, n, k = sizes
            if batch > 1:
                self._notes["Each product of a batch has its own matrix"].append(name)
            return Layer(name, (m, 1), (1, 1), k, n, groups=batch)
        height, width, rows, columns, channels, filters, stride = sizes
        if rows > height or columns > width:
            raise Error(f"the {rows}x{columns} filter of {name} exceeds its {height}x{width} IFMAP")
        groups = channels if "DP" in name else 1
        if groups > 1:
            self._notes["Depthwise, with Num Filter filters for each channel"].append(name)
        strides = stride, size(_STRIDE_WIDTH, stride)
        shapes = (height, width), (rows, columns)
        return Layer(name, *shapes, channels // groups, filters, strides, groups, batch)
