"""The measured rows of a data folder, sorted into sets and halves."""

import csv
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import silicon_programs as programs
from silicon_programs import Program
from speed.figures import MeasurementError

STREAMED = "streamed matmuls"
LAYERS = "decode: whole layers"
LAYER_MATMULS = "decode: matmuls only"
ATTENTION = "decode: attention only"
STREAM = "HBM stream"
SINGLE = "single matmuls"
VECTOR = "vector operators"
APART = "single matmuls that wait for a copy"

_PARTS = {"layer": LAYERS, "layer_matmuls_only": LAYER_MATMULS, "attention_only": ATTENTION}
_MAX_WAITING = 0.1

Cells = dict[str, str]


@dataclass(frozen=True)
class Row:
    group: str
    name: str
    program: Program
    microseconds: float
    held_out: bool = False

    @property
    def is_launched(self) -> bool:
        """Timed as a program of its own, not as one more iteration of a loop."""
        return self.group in (SINGLE, VECTOR, APART)

    @property
    def is_fitted(self) -> bool:
        return not self.held_out and self.group != APART


def _sizes(cells: Cells, *columns: str) -> list[int]:
    sizes = [int(cells[column]) for column in columns]
    if min(sizes) < 1:
        raise ValueError(f"{', '.join(columns)} must be positive")
    return sizes


def _time(cells: Cells, column: str) -> float:
    if not 0 < (time := float(cells[column])) < math.inf:
        raise ValueError(f"{column} must be positive and finite")
    return time


def _matmul(cells: Cells, group: str, time: float) -> Row:
    m, k, n = _sizes(cells, "m", "k", "n")
    return Row(group, f"{m}x{k}x{n}", programs.matmul(m, k, n, summed=group == STREAMED), time)


def _streamed(cells: Cells) -> Row:
    return _matmul(cells, STREAMED, _time(cells, "us"))


def _single(cells: Cells) -> Row:
    time = _time(cells, "device_us")
    waits = float(cells["copy_wait_us"]) > _MAX_WAITING * time
    return _matmul(cells, APART if waits else SINGLE, time)


def _decode(cells: Cells) -> Row:
    batch, context = _sizes(cells, "batch", "context")
    program = programs.decode(cells["part"], batch, context)
    name = f"batch {batch}, context {context}"
    return Row(_PARTS[cells["part"]], name, program, _time(cells, "us"))


def _stream(cells: Cells) -> Row:
    (size,) = _sizes(cells, "mib_read")
    return Row(STREAM, f"{size} MiB", programs.stream(size), _time(cells, "us"))


def _vector(cells: Cells) -> Row:
    rows, columns = _sizes(cells, "rows", "cols")
    program = programs.vector(cells["op"], rows, columns)
    return Row(VECTOR, f"{cells['op']} {rows}x{columns}", program, _time(cells, "device_us"))


_FILES: dict[str, Callable[[Cells], Row]] = {
    "gemm_streamed": _streamed,
    "llama3_decode": _decode,
    "hbm": _stream,
    "gemm_single": _single,
    "vector": _vector,
}


def _read_file(path: Path, parse: Callable[[Cells], Row]) -> list[Row]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise MeasurementError(f"cannot read {path}: {error}") from None
    reader = csv.DictReader(lines, restval="")
    rows = []
    try:
        for cells in reader:
            if {cells.get("dtype", "bf16"), cells.get("weight_dtype", "bf16")} != {"bf16"}:
                raise ValueError("the type must be bf16")
            rows.append(parse(cells))
    except KeyError as error:
        raise MeasurementError(f"{path} has no column {error}") from None
    except (ValueError, csv.Error) as error:
        raise MeasurementError(f"{path}:{reader.line_num}: {error}") from None
    return rows


def read_folder(folder: Path) -> list[Row]:
    """In each set, in the order of its file, every second row is held out of the fit."""
    seen: Counter[str] = Counter()
    rows = []
    for name, parse in _FILES.items():
        for row in _read_file(folder / f"measured_tpuv5e_{name}.csv", parse):
            seen[row.group] += 1
            rows.append(replace(row, held_out=seen[row.group] % 2 == 0))
    return rows
