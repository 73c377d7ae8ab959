"""The rivals' prices and measured results: the built-in ones, and any of the user's."""

from __future__ import annotations

import functools
import re
import statistics
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilery._base.causes import at
from tilery._base.choice import choose
from tilery._base.files import read_text
from tilery._base.reading import parse_toml, quantity, table_of, text_of
from tilery._native import CostSettings, Error
from tilery._workloads.spec import positive

FORMAT_VERSION = 1
MAX_BYTES = 4 * 2**20
_PRECISIONS = {"mixed": "bf16", "fp16": "bf16", "mxfp4": "fp4", "nvfp4": "fp4"}
_TYPES = ("fp32", "bf16", "fp8", "int8", "fp4", "int4", *_PRECISIONS)


def precision_of(dtype: str | None) -> str:
    """Of a scheme that mixes types, the narrowest."""
    names = [_PRECISIONS.get(x, x) for x in (dtype or "").lower().split("+")]
    return min(names, key=lambda x: (not x.endswith("4"), not x.endswith("8")))


def allowance_text(allowance: Mapping[str, Any]) -> str:
    return (
        "A simulated chip has ideal software. Real H200s take {typical:.2f} times as long as a "
        "simulated chip of their sizes ({low:.2f} to {high:.2f}); that is the allowance."
    ).format(**allowance)


def _lengths(value: object) -> list[int]:
    if not (isinstance(value, list) and len(value) == 2):
        raise Error(f"it is the tokens in and out, such as [1024, 128], not {value!r}")
    return [positive(x) for x in value]


def _usd(value: object) -> float:
    return quantity(value, "USD")


def _type(value: object) -> str:
    return choose(
        re.sub("^bfloat", "bf", text_of(value).lower()).replace("float", "fp"), _TYPES, "type"
    )


def _date(value: object) -> str:
    if not re.fullmatch(r"\d{4}(-\d\d){0,2}", str(value)):
        raise Error(f'{value!r} is not a date such as 2026-11-05 or "2026-11"')
    return str(value)


_Readers = Mapping[str, Callable[[Any], Any]]
_CHIP: _Readers = {"own": _usd, "rent": _usd, "source": text_of, "assumption": text_of}
_RESULT: _Readers = {
    **dict.fromkeys(("model", "chip", "note", "source"), text_of),
    **dict.fromkeys(("chips", "batch", "concurrency"), positive),
    **dict.fromkeys(("per_second", "ttft_ms", "tpot_ms"), quantity),
    "date": _date,
    "dtype": _type,
    "tokens": _lengths,
    "plan": text_of,
}


def _read(given: object, readers: _Readers) -> dict[str, Any]:
    fields = table_of(given, readers)
    for key, value in fields.items():
        with at(key):
            fields[key] = readers[key](value)
    return fields


def _listed(given: object) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _tables(table: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(entries := table.get(key, {}), dict):
        raise Error(f"{key} must be a table, not {entries!r}")
    return entries


@dataclass(frozen=True)
class Rivals:
    allowance: dict[str, Any]
    chips: dict[str, dict[str, Any]]  # by name, in lower case, as are the next
    parameters: dict[str, int]
    rows: list[dict[str, Any]]

    @staticmethod
    def load(path: Path | None = None) -> Rivals:
        if path is None:
            return _built_in()
        text = read_text(path, MAX_BYTES)
        with at(path):
            rivals = _built_in()._with(parse_toml(text))
            for row in rivals.rows[len(_built_in().rows) :]:
                if not row["dtype"]:
                    raise Error(
                        f"a result for {row['chip']} has no dtype, so nothing would match it"
                    )
        return rivals

    def _key(self, chip: str) -> str:
        """H100 stands for H100 SXM."""
        name = " ".join(chip.lower().split())
        longer = [x for x in self.chips if x.startswith(f"{name} ")]
        return longer[0] if len(longer) == 1 and name not in self.chips else name

    def _with(self, parsed: Mapping[str, Any]) -> Rivals:
        table = table_of(parsed, ("format_version", "allowance", "chips", "parameters", "study"))
        if (version := table.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise Error(
                f"its format_version is {version!r}, and this Tilery reads {FORMAT_VERSION}"
            )
        added = Rivals(dict(self.allowance), dict(self.chips), dict(self.parameters), [*self.rows])
        with at("allowance"):
            ends = dict.fromkeys(("low", "typical", "high"), quantity)
            added.allowance.update(_read(table.get("allowance", {}), ends))
        for name, given in _tables(table, "chips").items():
            with at(f"chip {name!r}"):
                old, new = added.chips.get(added._key(name), {"name": name}), _read(given, _CHIP)
                stated = {"source": "the user's file"} | (
                    {"assumption": None} if "rent" in new else {}
                )
                added.chips[added._key(name)] = old | stated | new
        for name, count in _tables(table, "parameters").items():
            with at(f"parameters of {name!r}"):
                added.parameters[name.lower()] = int(quantity(count))
        for number, study in enumerate(_listed(table.get("study", [])), 1):
            with at(f"study {number}"):
                shared = table_of(study, [*_RESULT, "results"])
                for place, row in enumerate(_listed(shared.pop("results", {})), 1):
                    with at(f"result {place}"):
                        added.rows.append(added._row(_read(shared, _RESULT) | _read(row, _RESULT)))
        return added

    def _row(self, given: dict[str, Any]) -> dict[str, Any]:
        for key in "model", "chip", "chips", "tokens", "source":
            if key not in given:
                raise Error(f"it has no {key}")
        if self._key(given["chip"]) not in self.chips:
            raise Error(f"the chip {given['chip']!r} has no prices; add it under [chips]")
        first, each = (given[x] / 1000 if x in given else None for x in ("ttft_ms", "tpot_ms"))
        (prompt, answer), rate = given["tokens"], given.get("per_second")
        if not rate and first and each and "concurrency" in given:
            rate = given["concurrency"] * answer / (first + each * (answer - 1))
        if not rate:
            raise Error("it needs per_second, or else concurrency, ttft_ms and tpot_ms")
        return {
            "model": " ".join(given["model"].split()),
            "chip": self.chips[self._key(given["chip"])]["name"],
            "num_chips": given["chips"],
            "input_tokens": prompt,
            "output_tokens": answer,
            **{key: given.get(key) for key in ("dtype", "plan", "concurrency", "date", "source")},
            "batch": given.get("batch", given.get("concurrency")),
            "time_to_first_token": first,
            "time_per_token": each,
            "output_tokens_per_second": rate,
            "output_tokens_per_second_per_chip": rate / given["chips"],
            "note": given.get("note", given["model"]),
        }

    def results(self, parameters: int, name: str = "") -> list[dict[str, Any]]:
        """A model is known by its exact size, which its fine-tuned forms share; or by its name."""
        names = {x for x, count in self.parameters.items() if count == parameters} | {name.lower()}
        return [row for row in self.rows if row["model"].lower() in names]

    @functools.cached_property
    def markup(self) -> float:
        """What renting a chip costs over owning it: the median."""
        both = (x for x in self.chips.values() if "own" in x and "rent" in x)
        return statistics.median(x["rent"] / x["own"] for x in both)

    def rent_on_demand(self, chip: str, cost: CostSettings) -> dict[str, Any] | None:
        """Its `low`, `typical`, `high` and `source`, if the cost model assumes one."""
        if not (key := self.chips[self._key(chip)].get("assumption")):
            return None
        kind, _, name = key.partition(".")
        if not (rent := _assumptions(cost.to_toml()).get(kind, {}).get(name, {}).get("rent")):
            raise Error(f"there is no assumption {key}.rent, which the rival {chip} names")
        return {x: rent[x] for x in ("low", "typical", "high", "source")}

    def priced(self, row: Mapping[str, Any], cost: CostSettings) -> dict[str, Any]:
        """The row, with the dollars for a million output tokens."""
        chip = self.chips[self._key(row["chip"])]
        own, rent, source = chip.get("own"), chip.get("rent"), chip["source"]
        if not rent and (assumed := self.rent_on_demand(row["chip"], cost)):
            rent, source = assumed["typical"], assumed["source"]
        hours = 1e6 / row["output_tokens_per_second_per_chip"] / 3600
        return dict(row) | {
            "owning_usd_per_chip_hour": own,
            "rental_usd_per_chip_hour": rent,
            "owning_usd_per_million_output_tokens": own and own * hours,
            "rental_usd_per_million_output_tokens": rent and rent * hours,
            "price_source": source,
        }


_assumptions = functools.lru_cache(1)(tomllib.loads)


@functools.cache
def _built_in() -> Rivals:
    rivals = Rivals({}, {}, {}, [])
    for name in "chips.toml", "measured.toml":
        text = Path(__file__).with_name(name).read_text(encoding="utf-8")
        rivals = rivals._with(tomllib.loads(text))
    return rivals
