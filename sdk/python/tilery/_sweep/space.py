"""A study's `[set]` and `[space]`, and the designs that they span."""

from __future__ import annotations

import itertools
import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from tilery import _native
from tilery._base.causes import at
from tilery._base.chip import Chip
from tilery._base.files import read_text
from tilery._base.identity import digest
from tilery._base.reading import text_of
from tilery._base.settings import (
    ASSUMPTIONS,
    COST_PREFIX,
    MAPPINGS,
    MAX_FILE_BYTES,
    NUM_CHIPS,
    PARALLEL,
    PREFIXES,
    SIMULATOR_DEFAULTS,
    Settings,
    plan_text,
)
from tilery._base.tables import leaves
from tilery._native import Error

CHIP = "chip"
WORKLOAD_PREFIX = "workload."

# For each axis, the index of a value.
Position: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Setting:
    key: str
    typed: Any
    text: str  # equal for two spellings of one value
    shapes_program: bool
    quantity: float | None = None  # in SI, if the key has a unit

    @property
    def is_of_workloads(self) -> bool:
        return self.key.startswith(WORKLOAD_PREFIX)

    @property
    def is_option(self) -> bool:
        return self.key.startswith((*PREFIXES, COST_PREFIX)) or self.key in (NUM_CHIPS, PARALLEL)


@dataclass(frozen=True)
class Axis:
    name: str
    values: list[list[Setting]]  # each sets all of the axis's keys
    labels: list[str]

    @property
    def keys(self) -> list[str]:
        return [setting.key for setting in self.values[0]]


@dataclass(frozen=True)
class Design:
    """A chip, and the options that it is compiled for and priced with."""

    chip: Chip
    options: dict[str, str]
    files: dict[str, str]  # the text of each file that an option names, by that option


class Space:
    """Reading it names every mistake that one value makes. Values may still not suit each other."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._chips: dict[str, Chip] = {}
        self._files: dict[str, str] = {}
        self.fixed: list[Setting] = []
        self.axes: list[Axis] = []
        self.inputs: list[Path] = []  # the files that were read

    @property
    def size(self) -> int:
        return math.prod(len(axis.values) for axis in self.axes)

    def identity(self) -> str:
        """Of what its files said."""
        return digest([{name: chip.to_toml() for name, chip in self._chips.items()}, self._files])

    def position(self, index: int) -> Position:
        """In the order of the grid, where the last axis changes fastest."""
        indices = []
        for axis in reversed(self.axes):
            index, rest = divmod(index, len(axis.values))
            indices.append(rest)
        return tuple(reversed(indices))

    def settings(self, position: Position) -> list[Setting]:
        return [x for axis, i in zip(self.axes, position, strict=False) for x in axis.values[i]]

    def design(self, position: Position) -> Design:
        """Raises `Error` if there can be no such chip. The position () has the fixed keys alone."""
        settings = self.fixed + self.settings(position)
        keys = {x.key: x.text for x in settings if not (x.is_option or x.is_of_workloads)}
        chip = self._chips[keys.pop(CHIP)].replace(keys)
        options = {x.key: x.text for x in settings if x.is_option}
        files = {k: self._files[options[k]] for k in (MAPPINGS, ASSUMPTIONS) if options.get(k)}
        return Design(chip, options, files)

    def workload_keys(self, position: Position) -> dict[str, Any]:
        """That take the place of the workloads' own."""
        settings = (x for x in self.fixed + self.settings(position) if x.is_of_workloads)
        return {x.key.removeprefix(WORKLOAD_PREFIX): x.typed for x in settings}

    def workload_positions(self) -> Iterator[Position]:
        """One for each way in which the workloads vary."""
        varies = (any(x.is_of_workloads for x in axis.values[0]) for axis in self.axes)
        counts = (len(x.values) if y else 1 for x, y in zip(self.axes, varies, strict=True))
        return itertools.product(*map(range, counts))

    def fix(self, key: str, value: object) -> None:
        setting = self._read(key, value)
        self._claim([setting.key])
        self.fixed.append(setting)

    def read_axes(self, table: Mapping[str, Any]) -> None:
        """A list is an axis. Text names the key that this one follows."""
        entries = list(leaves(table))
        for key, given in sorted(entries, key=lambda entry: not isinstance(entry[1], list)):
            with at(key):
                if isinstance(given, list):
                    self._add_axis(key.split(","), given)
                else:
                    self._link(key, given)

    def _add_axis(self, keys: list[str], given: list[Any]) -> None:
        if not given:
            raise Error("it has no values")
        values = []
        for value in given:
            parts = [value] if len(keys) == 1 else value
            if not (isinstance(parts, list) and len(parts) == len(keys)):
                raise Error(f"{value!r} is not a list of {len(keys)} values, one for each key")
            values.append([self._read(key, part) for key, part in zip(keys, parts, strict=True)])
        labels = [", ".join(setting.text or "none" for setting in value) for value in values]
        seen: set[str] = set()
        for label, value in zip(labels, values, strict=True):
            if label in seen:
                raise Error(f"it has the value {label} twice")
            seen.add(label)
            self.check_options(value)
        axis = Axis(", ".join(setting.key for setting in values[0]), values, labels)
        self._claim(axis.keys)
        self.axes.append(axis)

    def _link(self, key: str, leader: object) -> None:
        name = leader.strip().lower() if isinstance(leader, str) else None
        for number, axis in enumerate(self.axes):
            if name in axis.keys:
                place = axis.keys.index(name)
                values = [[*value, self._read(key, value[place].typed)] for value in axis.values]
                self._claim([follower := values[0][-1].key])
                self.axes[number] = Axis(f"{axis.name} = {follower}", values, axis.labels)
                return
        raise Error(
            f"{leader!r} is neither a list of values nor another key of [space] to follow; "
            "a key with one value goes in [set]"
        )

    def _claim(self, keys: Sequence[str]) -> None:
        taken = [x.key for x in self.fixed] + [key for axis in self.axes for key in axis.keys]
        for number, key in enumerate(keys):
            if key in taken or key in keys[:number]:
                raise Error(f"{key} is given twice in this study")

    def _read(self, given: str, value: object) -> Setting:
        key, text = given.strip().lower(), _as_text(value)
        if key == CHIP:
            self._load_chip(text_of(value))
            return Setting(key, value, text, shapes_program=True)
        if key.startswith(WORKLOAD_PREFIX):  # each workload reads it
            return Setting(key, value, text, shapes_program=False)
        if key == NUM_CHIPS:
            count = int(text) if re.fullmatch(r"[0-9]{1,9}", text) else value
            return Setting(key, value, str(Settings.parse({}, count).num_chips), True)
        if key == PARALLEL:  # only a design has the number of chips to check it against
            return Setting(key, value, plan_text(value) or "auto", True)
        if key in (MAPPINGS, ASSUMPTIONS):
            if text:
                self.inputs.append(self._path(text_of(value)))
                self._files[text] = read_text(self.inputs[-1], MAX_FILE_BYTES)
                if key == MAPPINGS:
                    _check_mappings(self.inputs[-1])
            return Setting(key, value, text, shapes_program=key == MAPPINGS)
        if key.startswith(PREFIXES):
            parsed_options = SIMULATOR_DEFAULTS | Settings.parse({key: text.lower()}).to_dict()
            return Setting(key, value, parsed_options[key], key not in SIMULATOR_DEFAULTS)
        if key.startswith(COST_PREFIX):
            text = text.lower() if key == "cost.enabled" else text
            return Setting(key, value, text, shapes_program=False)
        parsed = _native.ChipSetting.parse(key, text)
        return Setting(parsed.key, value, parsed.value, parsed.in_stamp, parsed.quantity)

    def _path(self, name: str) -> Path:
        return self._folder / os.path.expanduser(name)

    def _load_chip(self, name: str) -> None:
        path = self._path(name)
        is_file = name.lower() not in Chip.presets() and (path.suffix or os.path.exists(path))
        self._chips[name] = Chip.load(path.absolute() if is_file else name)
        self.inputs += [path] if is_file else []

    def check_options(self, more: Sequence[Setting] = ()) -> None:
        options = {x.key: x.text for x in [*self.fixed, *more] if x.key.startswith(COST_PREFIX)}
        if name := options.pop(ASSUMPTIONS, ""):
            options[ASSUMPTIONS] = str(self._path(name))
        _native.CostSettings.parse(options).check()


def _check_mappings(path: Path) -> None:
    """A device parses them as it opens."""
    Settings.parse({MAPPINGS: path}).open_runtime(Chip.load("tiny"))


def _as_text(value: object) -> str:
    """As it would be typed after --set."""
    if isinstance(value, str):
        return value.strip()
    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise Error(f"{value} is not a value that any key takes") from None
