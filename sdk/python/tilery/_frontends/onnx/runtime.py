"""NumPy's arrays as the arguments and results of launches."""

from __future__ import annotations

import weakref

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.settings import Settings
from tilery._frontends.common.runtime import BaseRuntime, Operand
from tilery._frontends.onnx import host
from tilery._frontends.onnx.dtypes import as_bytes, empty_on_chip, from_chip, to_chip
from tilery._frontends.onnx.nodes import Value
from tilery._frontends.onnx.segment import Port, Segment


class Runtime(BaseRuntime):
    def __init__(
        self, chip: Chip, target: str, settings: Settings, timing_only: bool = False
    ) -> None:
        super().__init__(chip, target, settings, timing_only)
        self._weights: weakref.WeakKeyDictionary[Value, _native.Resident]
        self._weights = weakref.WeakKeyDictionary()

    def close(self) -> None:
        self._weights.clear()
        super().close()

    def launch(self, segment: Segment) -> _native.Report:
        """Gives the segment's outputs their data, unless it only times them."""
        self._compile(segment)
        steering = zip(segment.inputs, segment.graph.steering_inputs(), strict=True)
        operands = [self._operand(port, steers) for port, steers in steering]
        if self.timing_only:
            return self._launch(segment, operands)
        outputs = [empty_on_chip(port.value, port.dtype) for port in segment.outputs]
        report = self._launch(segment, operands, list(map(as_bytes, outputs)))
        for port, data in zip(segment.outputs, outputs, strict=True):
            port.value.data = from_chip(data, port.value.dtype)
        return report

    def _operand(self, port: Port, steers: bool) -> Operand:
        value, data = port.value, None
        if not self.timing_only:
            data = host.data_of(value)
        elif steers:
            data = host.peek(value) if port.is_weight else value.data
        if port.is_weight and value not in self._weights:
            self._weights[value] = self.native.add_resident(is_immutable=not self.timing_only)
        sent = None if data is None else as_bytes(to_chip(data, port.dtype))
        return Operand(self._weights.get(value), sent)
