from __future__ import annotations

import json
from typing import Any

from tilery import _native


class Report:
    """What ran and what it took. Print it, or read `to_dict`; docs/report.md has the keys."""

    def __init__(self, native: _native.Report) -> None:
        self._native = native

    @property
    def cycles(self) -> int:
        """Of the main programs, without transfers or set-up. Zero on the target `cpu`."""
        return self._native.cycles()

    @property
    def seconds(self) -> float:
        """`cycles` over the chip's clock."""
        return self._native.seconds()

    @property
    def complete(self) -> bool:
        """Whether something ran, and nothing ran on the host or unseen."""
        return self._native.complete()

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data, in SI units."""
        report: dict[str, Any] = json.loads(self._native.to_json())
        return report

    def __getstate__(self) -> str:
        return self._native.to_json()

    def __setstate__(self, state: str) -> None:
        self._native = _native.Report.from_json(state)

    def __str__(self) -> str:
        return self._native.to_text().rstrip("\n")

    __repr__ = __str__


def describe_workload(report: _native.Report, **facts: object) -> None:
    report.workload = json.dumps(json.loads(report.workload) | facts)


def without_setup(report: _native.Report) -> _native.Report:
    """The same launches once their weights are set up."""
    repeated = json.loads(report.to_json()) | {"setup_runs": 0, "setup_cycles": 0}
    return _native.Report.from_json(json.dumps(repeated))


def mark_incomplete(report: _native.Report, reason: str) -> None:
    report.unseen_work = True
    report.notes = [*report.notes, reason]
