"""A trace's column of times: numbers, or dates as logs and spreadsheets spell them."""

from __future__ import annotations

import calendar
import functools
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
_EPOCH_SECONDS = 1e9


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

    def __init__(self, unit: float | None, are_dates: bool, decimal_mark: str) -> None:
        """A `unit` of None is seconds, unless the numbers can only be a date's."""
        self._unit, self._are_dates, self._mark = unit, are_dates, decimal_mark
        self._values = array("d")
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
        if grouped := _GROUPED.fullmatch(cell):
            mark = grouped["mark"]
            is_lone = mark in ".," and not cell.replace(mark, "", 1).strip("0123456789")
            if not is_lone or (self._unit and self._unit < 1) or mark not in (".", self._mark):
                cell = cell.replace(mark, "")
        if not _NUMBER.fullmatch(cell):
            raise Error(f"{cell!r} is neither a number from 0 up nor a date and time")
        return float(cell.replace(",", "."))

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
        """From the earliest; and how they were read, if that is not plain."""
        with at(f"column {column}"):
            values, how = self._from_dates() if self._days[0] else self._from_numbers()
        first = min(values)
        return [round(x - first, 7) for x in values], how

    def _from_numbers(self) -> tuple[list[float], str]:
        unit, how, least = self._unit or 1.0, "", min(self._values)
        if self._are_dates and _SERIAL_DAYS[0] <= least and max(self._values) < _SERIAL_DAYS[1]:
            unit, how = _DAY, "a spreadsheet's dates, in days"
        elif not self._unit:
            how = "seconds"
            for scale, name in (1e3, "milli"), (1e6, "micro"), (1e9, "nano"):
                if least > scale * _EPOCH_SECONDS:
                    unit, how = 1 / scale, f"{name}seconds since 1970"
        return [(x - least) * unit for x in self._values], how

    def _from_dates(self) -> tuple[list[float], str]:
        if not self._has_seconds and len(self._values) > 1:
            raise Error(f"its times have lost their seconds; {_FORMAT}")
        orders = (x for x, place in zip(self._days, self._unreadable, strict=True) if not place)
        readings = [[(x or 0) - (days[0] or 0) for x in days] for days in orders]
        if not readings:
            raise Error("{} has the day first, and {} the month".format(*self._unreadable))
        if readings[0] != readings[-1]:
            raise Error(f"its dates may have the day or the month first; {_FORMAT}")
        return [_DAY * day + x for day, x in zip(readings[0], self._values, strict=True)], ""
