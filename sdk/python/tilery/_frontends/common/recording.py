"""Keeping what an estimate would launch, to be compiled and timed apart from its capture."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tilery import _native
from tilery._base.chip import Chip
from tilery._frontends.common.runtime import BaseRuntime, Bytes, Operand, Results


class Recording(BaseRuntime):
    """A front end adds its runtime, which only times."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(Chip.load("tiny"), *arguments)  # graphs know no chip
        self.launched: list[tuple[Any, Sequence[Operand]]] = []

    def refuses_loops(self, segments: Iterable[Any]) -> str | None:
        return None

    def _compile(self, segment: Any) -> None:
        pass

    def _launch(
        self,
        segment: Any,
        operands: Sequence[Operand],
        outputs: Sequence[Bytes] = (),
        results: Results = (),
    ) -> _native.Report:
        self.launched.append((segment, operands))
        return self.native.empty_report()


class Recorded(NamedTuple):
    heading: _native.Report  # an estimate's report without its launches
    recording: Recording  # and those
    notes: list[str]
    least_bytes: int = 0  # of its weights and inputs, if it is refused on chips that hold less
