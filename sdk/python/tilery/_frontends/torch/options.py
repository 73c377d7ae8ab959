"""What the `options` of `torch.compile` ask for at this moment."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from typing import Any

from tilery._base.chip import DEFAULT_CHIP, Chip
from tilery._base.settings import (
    COST_PREFIX,
    DEFAULT_SETTINGS,
    NUM_CHIPS,
    PARALLEL,
    PREFIXES,
    Settings,
)
from tilery._frontends.torch.execution.runtime import Runtime
from tilery._native import Error

_DEFAULTS: Mapping[str, Any] = {
    "chip": DEFAULT_CHIP,
    "target": "sim",
    "strict": False,
    NUM_CHIPS: 1,
    PARALLEL: None,
}
_PRESETS = {name: Chip.load(name) for name in Chip.presets()}

_last_read: dict[str, Chip] = {}  # by a chip file's path, as it was given


def resolve(options: Mapping[str, Any]) -> tuple[Runtime, bool]:
    """The runtime, and whether to be strict."""
    dotted = {key: options[key] for key in options if str(key).startswith((*PREFIXES, COST_PREFIX))}
    for name in options:
        if name not in _DEFAULTS and name not in dotted:
            known = ", ".join([*_DEFAULTS, *DEFAULT_SETTINGS.to_dict(), f"{COST_PREFIX}*"])
            raise Error(f"unknown option {name!r}; the options are {known}")
    settings = DEFAULT_SETTINGS
    if dotted or NUM_CHIPS in options or PARALLEL in options:
        settings = Settings.parse(dotted, options.get(NUM_CHIPS), options.get(PARALLEL))
    chosen = {**_DEFAULTS, **options}
    if not isinstance(chosen["strict"], bool):
        raise Error(f"strict is True or False, not {chosen['strict']!r}")
    return Runtime.shared(_chip(chosen["chip"]), str(chosen["target"]), settings), chosen["strict"]


def forget_chip_files() -> None:
    _last_read.clear()


def _chip(chip: Any) -> Chip:
    if not isinstance(chip, str | os.PathLike):
        return Chip.load(chip)
    path = os.fspath(chip)
    if path in _PRESETS:
        return _PRESETS[path]
    if path in _last_read and not os.path.exists(path):
        warnings.warn(f"the chip file {path} is gone; Tilery keeps what it last held", stacklevel=1)
    else:
        _last_read[path] = Chip.load(path)
    return _last_read[path]
