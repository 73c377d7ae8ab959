"""Reading a trace of requests, as a table or as JSON lines. Columns are found by name."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO, TypeAlias

from tilery._base.causes import at
from tilery._base.files import opened_text
from tilery._base.spreadsheets import DELIMITERS, is_comment, rows_of, ungrouped
from tilery._native import Error, amount
from tilery._report.formatting import counted
from tilery._workloads.serving.requests import Requests
from tilery._workloads.serving.spec import MAX_REQUESTS, MAX_TOKENS
from tilery._workloads.serving.timestamps import Times

MAX_BYTES = 2**31
_MAX_LINE = 2**20
_MAX_LINES_ABOVE = 50

_NAMES = {
    "input": "input_tokens input_length input_len prompt_tokens prompt_length prompt_len isl "
    "ContextTokens num_prefill_tokens prefill_tokens Request_tokens tokens_in input",
    "output": "output_tokens output_length output_len completion_tokens osl GeneratedTokens "
    "num_decode_tokens decode_tokens Response_tokens tokens_out output",
    "time": "timestamp arrived_at arrival_time arrival time datetime",
    "prefix": "hash_ids",
    "date": "date",
}
_TOTALS = ("total", "totals", "grandtotal")
_UNITS = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "milliseconds": 1e-3, "us": 1e-6, "ns": 1e-9}


def _letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower().replace("µ", "u"))


_ROLES = {_letters(name): role for role, names in _NAMES.items() for name in names.split()}
_TIME_UNITS = {
    name + unit: scale
    for name in _ROLES
    if _ROLES[name] == "time"
    for unit, scale in _UNITS.items()
}
_ROLES |= dict.fromkeys(_TIME_UNITS, "time")
_Rows: TypeAlias = Iterator[tuple[int, list[str]]]


def read_trace(path: Path, count: int | None = None) -> Requests:
    """With `count`, only the first so many are read."""
    with opened_text(path, MAX_BYTES) as file, at(path):
        lines = _lines(file)
        top = list(itertools.islice(lines, _MAX_LINES_ABOVE))
        lines = itertools.chain(top, lines)
        start = "".join(x for x in top if not is_comment(x)).lstrip()
        if re.match(r"\[\s*{", start):
            raise Error("it is one JSON list; give an object on each line, as `jq -c '.[]'` does")
        if start.startswith("{"):
            return _read(_json_rows(lines), ",", count)
        for delimiter in DELIMITERS:
            with contextlib.suppress(Error):  # it is another delimiter's
                if any(_is_header(cells) for _, cells in rows_of(top, delimiter)):
                    break
        else:
            raise Error(
                "no line is a header with columns for the tokens in and out, "
                "such as `timestamp,input_tokens,output_tokens`"
            )
        return _read(rows_of(lines, delimiter), delimiter, count)


def _lines(file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE + 1), ""), 1):
        if len(line) > _MAX_LINE:
            raise Error(f"line {number} is longer than the limit of {_MAX_LINE:,} letters")
        yield line


def _is_header(cells: Sequence[str]) -> bool:
    return {"input", "output"} <= {_ROLES.get(_letters(cell)) for cell in cells}


def _json_rows(lines: Iterator[str]) -> _Rows:
    """As a table, whose header is the first object's keys."""
    keys: list[str] = []
    for number, line in enumerate(lines, 1):
        if not line.strip() or is_comment(line):
            continue
        try:
            fields = json.loads(line)
        except json.JSONDecodeError as error:
            raise Error(f"line {number}, column {error.colno}: {error.msg}") from None
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            raise Error(f"line {number}, column 1: it is not an object, such as a request is")
        if not keys:
            keys = [x for x in fields if _letters(x) in _ROLES]
            keys += [] if "hashids" in map(_letters, keys) else ["hash_ids"]
            if not _is_header(keys):
                raise Error(f"line {number} has no keys such as input_length and output_length")
            yield number, keys
        values = (fields.get(key) for key in keys)
        yield number, ["" if x is None else str(x).strip() for x in values]


class _Columns:
    def __init__(self, header: list[str]) -> None:
        self.header, self.places = header, dict[str, int]()
        for is_vague in False, True:  # beside `input_tokens`, `input` is the prompt's text
            taken = set(self.places)
            for place, cell in enumerate(header):
                role = _ROLES.get(_letters(cell))
                if not role or role in taken or is_vague != (_letters(cell) in ("input", "output")):
                    continue
                if self.places.setdefault(role, place) != place:
                    raise Error(f"both {header[self.places[role]]} and {cell} could be the {role}")
        if "date" in self.places:
            self.places.setdefault("time", self.places["date"])

    def has(self, role: str, name: str) -> bool:
        return _letters(self.header[self.places[role]]) == _letters(name)

    def name(self, role: str) -> str:
        return f"{self.places[role] + 1} ({self.header[self.places[role]]})"

    def cell(self, role: str, cells: list[str]) -> str:
        place = self.places.get(role, len(cells))
        return cells[place] if place < len(cells) else ""

    def times(self, delimiter: str) -> Times | None:
        if "time" not in self.places:
            return None
        unit = _TIME_UNITS.get(_letters(self.header[self.places["time"]]))
        if self.has("input", "Request tokens") or self.has("time", "arrived_at"):
            unit = unit or 1
        is_mooncakes = self.has("input", "input_length") and self.has("time", "timestamp")
        usual = "ms" if is_mooncakes else "days" if self.has("input", "ContextTokens") else "s"
        return Times(unit, usual, "." if delimiter == "," else ",")

    def is_remark(self, cells: list[str]) -> bool:
        """A title, a comment or a total. A row with a time and lengths is a request."""
        numbers = (self.cell(x, cells) for x in ("time", "input", "output") if x in self.places)
        if all(x[:1].isdecimal() for x in numbers):
            return "time" not in self.places and any(_letters(x) in _TOTALS for x in cells)
        first, *others = filter(None, cells) if any(cells) else ["0"]
        if any(_letters(x) in (*_TOTALS, "sum") for x in cells):
            return True
        return (is_comment(first) and not first[1:].isdecimal()) or not (
            others or first[0].isdecimal()
        )


def _tokens(cell: str, least: int, delimiter: str) -> int:
    if cell.isdecimal():
        digits = cell
    elif delimiter == "," and re.fullmatch(r"\d+\.\d+", cell):  # a point is then a decimal one
        digits = re.sub(r"\.0+$", "", cell)
    else:
        digits = ungrouped(cell)
    if digits.isdecimal() and len(digits) < 10 and least <= int(digits) <= MAX_TOKENS:
        return int(digits)
    what = repr(cell[:40]) if cell else "an empty cell"
    raise Error(f"{what} is not a number of tokens from 1 to {MAX_TOKENS:,}")


def _read(rows: _Rows, delimiter: str, count: int | None) -> Requests:
    line, header = next(row for row in rows if _is_header(row[1]))
    with at(f"line {line}"):
        columns = _Columns(header)
    times, inputs, outputs = columns.times(delimiter), array("q"), array("q")
    prefixes: list[list[int]] = []
    blocks: dict[str, int] = {}
    # BurstGPT logs a request that failed with no tokens.
    least = 0 if columns.has("output", "Response tokens") else 1
    joins_date = columns.places.get("date", -1) not in (-1, columns.places.get("time"))
    remarks, failed = [], 0
    for line, cells in rows:
        if cells == header:
            continue
        if columns.is_remark(cells):
            remarks.append(line)
            continue
        if len(cells) > len(header):
            raise Error(f"line {line}, column {len(header) + 1}: {cells[-1]!r} is under no heading")
        try:
            lengths = [_tokens(columns.cell(role := "input", cells), least, delimiter)]
            lengths.append(_tokens(columns.cell(role := "output", cells), least, delimiter))
            if 0 in lengths:
                failed += 1
                continue
            if times:
                day = columns.cell("date", cells) + " " if joins_date else ""
                times.add(day + columns.cell(role := "time", cells), f"line {line}")
            if "prefix" in columns.places:
                names = _block_names(columns.cell(role := "prefix", cells))
                prefixes.append([blocks.setdefault(x, len(blocks)) for x in names])
        except Error as error:
            raise Error(f"line {line}, column {columns.name(role)}: {error}") from None
        inputs.append(lengths[0])
        outputs.append(lengths[1])
        if len(inputs) == count:
            break
        if len(inputs) > MAX_REQUESTS:
            raise Error(f"it has more than the limit of {MAX_REQUESTS:,} requests; give --count")
    if not inputs:
        raise Error("it has no requests")

    arrivals, how = times.seconds(columns.name("time")) if times else ([], "")
    notes = []
    if arrivals:
        notes.append(f"The trace spans {amount(max(arrivals), 's')}, with its times read as {how}.")
        if any(a > b for a, b in itertools.pairwise(arrivals)):
            notes.append("Its rows were not in the order of their times, and have been sorted.")
    if remarks:
        skipped = counted(len(remarks), "title, comment or total", "titles, comments or totals")
        notes.append(f"The trace has {skipped}, from line {remarks[0]}, which are no requests.")
    if failed:
        notes.append(f"The trace logs {counted(failed, 'failure')}, with no tokens, left out here.")
    order: Sequence[int] = range(len(inputs))
    order = sorted(order, key=arrivals.__getitem__) if arrivals else order
    return Requests(
        [inputs[i] for i in order],
        [outputs[i] for i in order],
        arrivals and [arrivals[i] for i in order],
        [prefixes[i] for i in order] if blocks else (),
        notes=notes,
    )


def _block_names(cell: str) -> list[str]:
    if not re.fullmatch(r"\[[^][]*\]|[^][]*", cell):
        raise Error(f"{cell[:40]!r} is not a list of hashes, such as [0, 1, 2]")
    return [x.removesuffix(".0") for x in re.findall(r"-?\w[\w.]*", cell)]
