"""A trace's column of times: numbers, or dates as logs and spreadsheets spell them."""

from __future__ import annotations

import calendar
import functools
import itertools
import re
from array import array
from datetime import date

from tilery._base.causes import at
from tilery._native import Error

_DAY = 86_400
_CLOCK = re.compile(
    r"(?:(?P<day>.*?)[\sT,]+)?(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?"
    r"(?:[.,](?P<fraction>\d+))?\s*(?P<half>[ap]\.?m\.?)?\s*"
    r"(?:z|utc|gmt|(?P<sign>[-+])(?P<zone>\d\d):?(?P<zone_minutes>\d\d)?)?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\+?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d{1,2})?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,'\u2019\s])\d{3}((?P=mark)\d{3})*([.,]\d+)?")
_MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_abbr) if name}
_FORMAT = "give the column the format yyyy-mm-dd hh:mm:ss.000, and save it again"
_SERIAL_DAYS = 36_526, 73_051  # a spreadsheet's numbers for the years from 2000 to 2100
_FEW_DAYS = 32
_EPOCH_SECONDS = 1e9
_OTHER = {".": ",", ",": "."}
_UNIT_NAMES = {
    _DAY: "a spreadsheet's dates, in days",
    1: "seconds",
    1e-3: "milliseconds",
    1e-6: "microseconds",
    1e-9: "nanoseconds",
}


def _descents(values: list[float]) -> int:
    return sum(a > b for a, b in itertools.pairwise(values))


@functools.lru_cache(1024)
def _days(text: str) -> tuple[int | None, int | None]:
    """The day's number if its month comes first, and if its day does. None where it cannot."""
    parts = re.findall(r"\d+|[a-z]+", text.lower())
    named = [_MONTHS[x[:3]] for x in parts if x[:3] in _MONTHS]
    numbers = [x for x in parts if x.isdecimal()]
    if len(named) + len(numbers) != 3 or len(named) > 1:
        return None, None
    has_year_first = len(numbers[0]) == 4
    year = int(numbers.pop(0 if has_year_first else -1))
    month, day = *named, *map(int, numbers)

    def number(month: int, day: int) -> int | None:
        try:
            return date(year if year > 99 else 2000 + year, month, day).toordinal()
        except (ValueError, OverflowError):
            return None

    first = number(month, day)
    return first, first if named or has_year_first else number(day, month)


class Times:
    """Takes the cells in order, and then gives their seconds."""

    def __init__(self, unit: float | None, usual: str, decimal_mark: str) -> None:
        """Without a `unit` the numbers' sizes tell it, or else it is the `usual`: s, ms or days."""
        self._unit, self._usual, self._mark = unit, usual, decimal_mark
        self._values = array("d")
        self._doubtful: dict[str, list[int]] = {".": [], ",": []}  # such as 1.500, by their mark
        self._decimal_marks: set[str] = set()  # that other cells have shown
        self._days: tuple[list[int | None], list[int | None]] = [], []
        self._has_seconds = False
        self._unreadable: list[str] = ["", ""]  # the first place that rules out each order

    def add(self, cell: str, place: str) -> None:
        clock = _CLOCK.fullmatch(cell) if ":" in cell else None
        if self._values and bool(clock) != bool(self._days[0]):
            raise Error(
                f"{cell!r} is not a {'number' if clock else 'date and time'}, as those above"
            )
        self._values.append(self._add_clock(clock, place) if clock else self._number(cell))

    def _number(self, cell: str) -> float:
        grouped = _GROUPED.fullmatch(cell)
        mark = grouped["mark"] if grouped else ""
        if mark in self._doubtful and cell.replace(mark, "", 1).isdecimal():
            self._doubtful[mark].append(len(self._values))
        else:
            cell = cell.replace(mark, "")
            self._decimal_marks |= {x for x in ".," if x in cell or _OTHER[x] == mark}
        if not _NUMBER.fullmatch(cell):
            raise Error(f"{cell!r} is neither a number from 0 up nor a date and time")
        return float(cell.replace(",", "."))

    def _ungrouped(self) -> list[float]:
        """Whether 1.500 is 1500 is decided for the whole column: by its other cells, or else by
        which reading leaves it the better sorted, or else by the file's own mark.
        """
        values = list(self._values)
        for mark, places in self._doubtful.items():
            if not places or mark in self._decimal_marks:
                continue
            grouped = values.copy()
            for place in places:
                grouped[place] = round(1000 * values[place])
            gain = _descents(values) - _descents(grouped)
            if self._decimal_marks or gain > 0 or (gain == 0 and mark not in (".", self._mark)):
                values = grouped
            elif gain == 0 and mark != self._mark and all(x % 1 == 0 for x in values if x < 1):
                raise Error(f"{values[places[0]]:.3f} may have a decimal point or thousands")
        return values

    def _add_clock(self, clock: re.Match[str], place: str) -> float:
        if clock["fraction"] and not clock["second"]:
            raise Error(f"{clock[0]!r} has lost its date and hour; {_FORMAT}")
        hour, minute, second = (int(clock[x] or 0) for x in ("hour", "minute", "second"))
        days = _days(clock["day"]) if clock["day"] else (0, 0)
        if days == (None, None) or hour > (12 if clock["half"] else 23) or max(minute, second) > 60:
            raise Error(f"{clock[0]!r} is not a date and time")
        if clock["half"]:
            hour = hour % 12 + (12 if clock["half"][0] in "pP" else 0)
        zone = 60 * int(clock["zone"] or 0) + int(clock["zone_minutes"] or 0)
        minute += zone if clock["sign"] == "-" else -zone
        self._has_seconds |= bool(clock["second"])
        for order, day in enumerate(days):
            self._days[order].append(day)
            if day is None:
                self._unreadable[order] = self._unreadable[order] or place
        return 3600 * hour + 60 * minute + second + float(f"0.{clock['fraction'] or 0}")

    def seconds(self, column: str) -> tuple[list[float], str]:
        """From the earliest; and how they were read."""
        with at(f"column {column}"):
            values, how = self._from_dates() if self._days[0] else self._from_numbers()
        first = min(values)
        return [round(x - first, 7) for x in values], how

    def _from_numbers(self) -> tuple[list[float], str]:
        values = self._ungrouped()
        least = min(values)
        unit = self._unit or self._unit_of(values)
        return [(x - least) * unit for x in values], _UNIT_NAMES[unit]

    def _unit_of(self, values: list[float]) -> float:
        least, most, are_whole = min(values), max(values), all(x % 1 == 0 for x in values)
        if least > _EPOCH_SECONDS:
            return next(x for x in (1e-9, 1e-6, 1e-3, 1) if least * x > _EPOCH_SECONDS)
        if _SERIAL_DAYS[0] <= least and most < _SERIAL_DAYS[1]:
            is_brief = most - least < _FEW_DAYS and not are_whole
            if is_brief or self._usual == "days":
                return _DAY
        return 1e-3 if self._usual == "ms" and are_whole else 1

    def _from_dates(self) -> tuple[list[float], str]:
        if not self._has_seconds and len(self._values) > 1:
            raise Error(f"its times have lost their seconds; {_FORMAT}")
        orders = (x for x, place in zip(self._days, self._unreadable, strict=True) if not place)
        readings = [[(x or 0) - (days[0] or 0) for x in days] for days in orders]
        if not readings:
            raise Error("{} has the day first, and {} the month".format(*self._unreadable))
        if readings[0] != readings[-1]:
            raise Error(f"its dates may have the day or the month first; {_FORMAT}")
        days = readings[0]
        if not self._days[0][0]:  # times of day alone, which may pass midnight
            falls = (a - b > _DAY / 2 for a, b in itertools.pairwise(self._values))
            days = list(itertools.accumulate(map(int, falls), initial=0))
        return [_DAY * day + x for day, x in zip(days, self._values, strict=True)], "clock times"
