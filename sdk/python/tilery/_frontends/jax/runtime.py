"""A device, with the closed-over constants that stay on it between calls."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.progress import observe
from tilery._base.settings import DEFAULT_SETTINGS, Settings
from tilery._frontends.common.runtime import BaseRuntime
from tilery._frontends.common.timing import Operand, TimingRuntime
from tilery._frontends.jax.dtypes import as_bytes, chip_dtype, chip_shape, empty_bytes, from_bytes
from tilery._frontends.jax.nodes import Value
from tilery._frontends.jax.segment import Segment


@dataclass(eq=False)
class _Weight:
    origin: object  # held so that nothing else takes its id
    buffer: _native.Buffer


class Runtime(BaseRuntime):
    def __init__(self, chip: Chip, target: str, settings: Settings = DEFAULT_SETTINGS) -> None:
        super().__init__(chip, target, settings=settings)
        # A weight stays for as long as any plan uses it.
        self._weights: weakref.WeakKeyDictionary[Value, _Weight] = weakref.WeakKeyDictionary()
        self._by_origin: weakref.WeakValueDictionary[int, _Weight] = weakref.WeakValueDictionary()

    def launch(self, segment: Segment, inputs: Sequence[Any]) -> tuple[list[Any], _native.Report]:
        return self._making_room(lambda: self._launch(segment, inputs))

    def _launch(self, segment: Segment, inputs: Sequence[Any]) -> tuple[list[Any], _native.Report]:
        with self._lock:
            # Compiling comes first: it knows best what does not fit.
            program = self._program(segment, segment, self._compile(segment))
            # Weights take their room first, as in an estimate.
            weights = {x: self._weight(x) for x in segment.inputs if x.known is not None}
            arguments = [
                weights.get(value) or self._send(value, data)
                for value, data in zip(segment.inputs, inputs, strict=True)
            ]
        outputs, report = self.device.run(program, arguments, observe)
        return list(map(self._receive, segment.outputs, outputs)), report

    def _weight(self, value: Value) -> _native.Buffer:
        if value not in self._weights:
            # Plans share a JAX array, which cannot change. A NumPy array may have by the next plan.
            origin = value.known if isinstance(value.known, jax.Array) else object()
            weight = self._by_origin.get(id(origin))
            weight = weight or _Weight(origin, self._send(value, value.known))
            self._weights[value] = self._by_origin[id(origin)] = weight
        return self._weights[value].buffer

    def _send(self, value: Value, data: Any) -> _native.Buffer:
        dtype, shape = chip_dtype(value.aval.dtype), chip_shape(value.aval)
        try:
            return self.device.upload(dtype, shape, as_bytes(data, value.aval), observe)
        except _native.Error as error:
            raise type(error)(f"cannot send {value.name!r} to the chip: {error}") from None

    def _receive(self, value: Value, buffer: _native.Buffer) -> Any:
        data = empty_bytes(value.aval)
        buffer.download(data, observe)
        return from_bytes(data, value.aval)


class Estimator(TimingRuntime):
    def __init__(self, chip: Chip, settings: Settings) -> None:
        super().__init__(chip, settings)
        self._places: dict[int, tuple[int, object]] = {}  # by the id of an array, which is held

    def launch(self, segment: Segment, inputs: Sequence[Any]) -> tuple[list[Any], _native.Report]:
        """An input is None if it has no values, as all the outputs are."""
        operands = map(self._operand, segment.inputs, inputs, segment.graph.steering_inputs())
        return [None] * len(segment.outputs), self.time(segment, list(operands))

    def _operand(self, value: Value, data: Any, steers: bool) -> Operand:
        place = None
        if value.known is not None:
            place = self._places.setdefault(id(value.known), (len(self._places), value.known))[0]
        given = as_bytes(data, value.aval).tobytes() if steers and data is not None else None
        dtype, shape = chip_dtype(value.aval.dtype), chip_shape(value.aval)
        return Operand(dtype, shape, place, place is not None, given)
