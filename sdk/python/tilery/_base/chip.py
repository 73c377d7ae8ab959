from __future__ import annotations

import functools
import json
import numbers
import os
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from tilery import _native
from tilery._base.tables import flattened
from tilery._native import Error

ChipLike: TypeAlias = "Chip | str | os.PathLike[str]"

DEFAULT_CHIP = "edge"

UNITS = _native.chip_key_units()  # in `to_dict`, of each key that has one


def keys_of(description: Mapping[str, Any]) -> dict[str, Any]:
    """The dotted keys in what `to_dict` gave, without the figures that follow from them."""
    derived = ("peak_flops", "dram_bandwidth")
    return flattened({key: value for key, value in description.items() if key not in derived})


def _as_text(key: str, value: object) -> str:
    if isinstance(value, str):
        return value
    text = json.dumps(value, default=str).strip('"')
    return f"{text} {UNITS[key]}" if isinstance(value, numbers.Real) and key in UNITS else text


class Chip:
    """An immutable, validated chip description. Get one from `Chip.load`."""

    def __init__(self, native: _native.Chip) -> None:
        if not isinstance(native, _native.Chip):
            raise TypeError("use Chip.load(name_or_path) to make a chip")
        self._native = native

    @staticmethod
    def load(chip: ChipLike) -> Chip:
        """The chip of a preset's name or a chip file's path. A `Chip` is returned as it is."""
        if isinstance(chip, Chip):
            return chip
        if not isinstance(chip, str | os.PathLike):
            raise Error(f"a chip is a preset's name, a path or a tilery.Chip, not {chip!r}")
        if re.search("[\ud800-\udfff]", name := os.fspath(chip)):
            raise Error(f"the name {os.fsencode(name)!r} is not UTF-8; rename the file")
        return Chip(_native.Chip.load(name))

    @staticmethod
    def presets() -> list[str]:
        """The names that `load` knows."""
        return _native.Chip.presets()

    @staticmethod
    def from_dict(description: Mapping[str, Any]) -> Chip:
        """Opens what `to_dict` gave, such as the `chip` of a report."""
        if not isinstance(description, Mapping):
            raise Error(f"a chip's description is a dictionary, not {description!r}")
        keys, base = keys_of(description), Chip.load(DEFAULT_CHIP)
        # The name goes last, or it would be marked as modified.
        return base.replace(keys).replace({"name": keys.get("name", base.name)})

    def replace(self, settings: Mapping[str, object]) -> Chip:
        """A copy with some dotted keys changed: `{"core.count": 1, "clock": "1.2 GHz"}`.

        A number is in the unit that `to_dict` gives the key.
        """
        texts = {str(key): _as_text(str(key), value) for key, value in settings.items()}
        return Chip(self._native.replace(texts))

    @property
    def name(self) -> str:
        return self._native.name

    def to_dict(self) -> dict[str, Any]:
        """Every key, nested, in SI units, plus `peak_flops` by type and `dram_bandwidth`."""
        return json.loads(self._native.to_json())

    def to_toml(self) -> str:
        """A chip file with every key, which loads to an equal chip."""
        return self._toml

    @functools.cached_property
    def _toml(self) -> str:
        return self._native.to_toml()

    def __getstate__(self) -> str:
        return self._toml

    def __setstate__(self, state: str) -> None:
        self._native = _native.Chip.parse(state)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Chip) and self.to_toml() == other.to_toml()

    def __hash__(self) -> int:
        return hash(self.to_toml())

    def __deepcopy__(self, memo: object) -> Chip:
        return self

    def __repr__(self) -> str:
        return f"<tilery.Chip {self.name}>"
