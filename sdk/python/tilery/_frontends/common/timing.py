"""Launches without values, for every front end's estimates and for sweeps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.progress import observe
from tilery._base.settings import DEFAULT_SETTINGS, Settings
from tilery._frontends.common.runtime import BaseRuntime, Launchable


@dataclass(frozen=True)
class Operand:
    """An argument of such a launch."""

    dtype: str
    shape: Sequence[int]
    # For a tensor that stays on the device, a number that is the same in every launch.
    place: int | None = None
    is_weight: bool = False
    # Its bytes, if they are given and may steer the chip: see `Graph.steering_inputs`.
    data: bytes | None = None


@dataclass(eq=False)
class _Kept:
    buffer: _native.Buffer | None = None
    data: bytes | None = None


class TimingRuntime(BaseRuntime):
    """It allocates as a run does, since addresses move cycles."""

    def __init__(self, chip: Chip, settings: Settings = DEFAULT_SETTINGS) -> None:
        super().__init__(chip, "sim", timing_only=True, settings=settings)
        self._kept: dict[int, _Kept] = {}

    def close(self) -> None:
        self._kept.clear()
        super().close()

    def time(self, segment: Launchable, operands: Sequence[Operand]) -> _native.Report:
        return self._making_room(lambda: self._time(segment, operands))

    def _time(self, segment: Launchable, operands: Sequence[Operand]) -> _native.Report:
        compiled = self._compile(segment)  # first: it knows best what does not fit
        weights = [x for x in operands if x.is_weight]
        largest = max(weights, key=lambda x: math.prod(x.shape), default=None)
        program = self._program(segment, self._keep(largest) if largest else segment, compiled)
        try:
            return self._run(program, operands)
        except _native.OutOfMemory:
            raise
        except _native.Error as error:
            if all(x.data is None for x in operands):
                raise
            cause = str(error).partition("\n")[0]
        # Sample inputs are often made for their shapes alone.
        report = self._run(program, [replace(x, data=None) for x in operands])
        note = f"The inputs' values were set aside, as a run would fail on them: {cause}."
        report.notes = [*report.notes, note]
        return report

    def _run(self, program: _native.Program, operands: Sequence[Operand]) -> _native.Report:
        buffers = {}
        for number, operand in enumerate(operands):
            if operand.place is not None:
                kept = self._keep(operand)
                if kept.buffer is None or kept.data != operand.data:
                    kept.buffer = None  # first, to make room
                    kept.buffer, kept.data = self._buffer(operand), operand.data
                buffers[number] = kept.buffer
        arguments = [buffers.get(n) or self._buffer(x) for n, x in enumerate(operands)]
        return self.device.run(program, arguments, observe)[1]

    def _keep(self, operand: Operand) -> _Kept:
        assert operand.place is not None
        return self._kept.setdefault(operand.place, _Kept())

    def _buffer(self, operand: Operand) -> _native.Buffer:
        if operand.data is None:
            return self.device.allocate(operand.dtype, operand.shape, observe)
        return self.device.upload(operand.dtype, operand.shape, operand.data, observe)
