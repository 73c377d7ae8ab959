"""Reading TOML files and quantities, as people type them."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Collection, Mapping
from typing import Any

from tilery._base.choice import choose
from tilery._native import Error

MAX_BYTES = 64 * 1024
MAX_DEPTH = 16
# tomllib's time grows with the square of a dotted key's length.
_MAX_DOTS = 1000

# For each unit, its spellings in lower case. A bare number is allowed where no prefix is in use.
_UNITS: dict[str, dict[str, float]] = {
    "s": {"s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9, "min": 60, "h": 3600},
    "J": {"j": 1, "kj": 1e3, "mj": 1e-3, "uj": 1e-6, "nj": 1e-9},
    "W": {"w": 1, "kw": 1e3, "mw": 1e-3, "": 1},
    "mm2": {"mm2": 1, "mm²": 1, "mm^2": 1, "": 1},
    "USD": {"usd": 1, "$": 1, "": 1},
}


def parse_toml(text: str) -> dict[str, Any]:
    too_deep = Error(f"it is nested more than {MAX_DEPTH} deep")
    if any(line.count(".") > _MAX_DOTS for line in text.split("\n")):
        raise Error(f"a line has more than {_MAX_DOTS:,} dots")
    try:
        parsed = tomllib.loads(text)
    except ValueError as error:
        raise Error(f"it is not TOML: {error}") from None
    except RecursionError:
        raise too_deep from None
    level: list[Any] = [parsed]
    for _ in range(MAX_DEPTH):
        level = [y for x in level for y in _parts(x) if isinstance(y, dict | list)]
    if level:
        raise too_deep
    return parsed


def _parts(value: dict[str, Any] | list[Any]) -> Collection[Any]:
    return value.values() if isinstance(value, dict) else value


def table_of(value: object, names: Collection[str], what: str = "key") -> dict[str, Any]:
    """A table whose keys are among `names`, in any letter case."""
    if not isinstance(value, Mapping):
        raise Error(f"it must be a table, not {value!r}")
    table: dict[str, Any] = {}
    for given, entry in value.items():
        if (key := choose(given, names, what)) in table:
            raise Error(f"{key} is given twice")
        table[key] = entry
    return table


def text_of(value: object) -> str:
    if not (isinstance(value, str) and value.strip()) or "\0" in value:
        raise Error(f"it must be text in quotes, not {value!r}")
    return value


def quantity(value: object, unit: str = "") -> float:
    """A positive number of `unit`, from such as "5 ms" or "$40"."""
    scales = _UNITS.get(unit, {"": 1.0})
    text = re.sub(r"^\$(.*)", r"\1$", str(value).strip())
    match = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\S*)", text)
    # In mW and MW, the letter case is all the difference.
    if match and match[2].lower() in scales and match[2] not in ("MW", "MJ"):
        number = float(match[1]) * scales[match[2].lower()]
        if 0 < number < 1e30:
            return float(f"{number:.12g}")
    example = {"s": "5 ms", "J": "20 mJ", "W": "15 W", "mm2": "100 mm2", "USD": "$40"}.get(unit)
    wanted = f'a quantity above 0, such as "{example}"' if example else "a number above 0"
    raise Error(f"{value!r} is not {wanted}")
