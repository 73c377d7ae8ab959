"""The comparison of the simulator with the RTL."""

from __future__ import annotations

import json
import os
from typing import Any

from tilery import _native
from tilery._base.chip import Chip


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
        return json.loads(self._native.to_json()) | {
            "workload": json.loads(self._report.workload.to_json()),
            "host_ops": self._report.host_ops,
            "complete": not self._report.host_ops and not self._report.unseen_work,
        }

    def __str__(self) -> str:
        return self._native.to_text().rstrip("\n")

    __repr__ = __str__


def check_comparable(chip: Chip, waves: str | os.PathLike[str] | None) -> None:
    """Raises `Error` for what would stop `verify` whatever the model."""
    _native.check_comparable(chip._native, os.fspath(waves or ""))
