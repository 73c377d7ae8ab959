from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tilery import _native
from tilery._chip import DEFAULT_CHIP, Chip, ChipLike
from tilery._native import Error
from tilery._settings import COST_PREFIX, Settings

if TYPE_CHECKING:
    from torch.export import ExportedProgram


class Comparison:
    """What `verify` found. Print it, or read `to_dict`; docs/formats.md has the keys."""

    def __init__(self, native: _native.Comparison, report: _native.Report) -> None:
        self._native, self._report = native, report

    @property
    def identical(self) -> bool:
        """Whether every instruction wrote the same bytes on both targets. Cycles may differ."""
        return self._native.identical()

    def to_dict(self) -> dict[str, Any]:
        """The comparison as plain data."""
        comparison: dict[str, Any] = json.loads(self._native.to_json())
        return comparison | {
            "workload": json.loads(self._report.workload),
            "host_ops": self._report.host_ops,
            "complete": not self._report.host_ops and not self._report.unseen_work,
        }

    def __str__(self) -> str:
        return self._native.to_text().rstrip("\n")

    __repr__ = __str__


def check_comparable(chip: Chip, waves: str | os.PathLike[str] | None) -> None:
    """Raises `Error` for what would stop `verify` whatever the model."""
    _native.check_comparable(chip._native, os.fspath(waves or ""))


def verify(
    model: Callable[..., Any] | ExportedProgram,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    chip: ChipLike = DEFAULT_CHIP,
    kernel: str | None = None,
    waves: str | os.PathLike[str] | None = None,
    *,
    options: Mapping[str, object] | None = None,
) -> Comparison:
    """Runs one inference, `model(*args, **kwargs)`, on the simulator and on the RTL of `chip`.

    Compares the bytes that every instruction writes, and the cycles of every kernel. With `kernel`,
    only that one runs on both, from the state that the simulator reaches there. `waves` names an
    FST file to write. `args` may be a single tensor.
    `options` holds the compiler's, such as `{"compiler.effort": "high"}`.
    """
    chip, settings = Chip.load(chip), Settings.parse(options)
    if priced := [key for key in options or {} if str(key).startswith(COST_PREFIX)]:
        raise Error(f"verify prices nothing, so it takes no {priced[0]}")
    check_comparable(chip, waves)
    from tilery._torch.comparing import verify_call

    positional = tuple(args) if isinstance(args, tuple | list) else (args,)
    return verify_call(model, positional, dict(kwargs or {}), chip, kernel, waves, settings)
