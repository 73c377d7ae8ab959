"""Segments launched without values."""

from __future__ import annotations

import itertools
import weakref

import torch

from tilery import _native
from tilery._chip import Chip
from tilery._settings import DEFAULT_SETTINGS, Settings
from tilery._timing import Operand, TimingRuntime
from tilery._torch.residents import Resident, Residents
from tilery._torch.segment import Port, Segment
from tilery._torch.stages import Values
from tilery._torch.tensors import Layout, as_bytes, chip_dtype


class Estimator(TimingRuntime):
    """Results are zeros. It remembers which those are, so that none of them steers the chip."""

    def __init__(self, chip: Chip, settings: Settings = DEFAULT_SETTINGS) -> None:
        super().__init__(chip, settings)
        self._residents, self._numbers = Residents(), itertools.count()
        self._places: weakref.WeakKeyDictionary[Resident, int] = weakref.WeakKeyDictionary()
        # For memory that does not hold its tensor's true values: those, if anything does.
        self._truths: weakref.WeakKeyDictionary[torch.UntypedStorage, torch.Tensor | None]
        self._truths = weakref.WeakKeyDictionary()

    def launch(self, segment: Segment, values: Values) -> _native.Report:
        """Times a segment, and adds placeholders for its outputs and updates to `values`."""
        steering = zip(segment.inputs, segment.graph.steering_inputs(), strict=True)
        operands = [self._operand(segment, port, values, steers) for port, steers in steering]
        report = self.time(segment, operands)
        for port in [*segment.outputs, *segment.updates.values()]:
            values[port.node] = self.placeholder(port.layout)
        return report

    def placeholder(self, layout: Layout) -> torch.Tensor:
        tensor = layout.empty().zero_()
        self.forget(tensor)
        return tensor

    def forget(self, tensor: torch.Tensor) -> None:
        """Its values are no longer those that a run would have."""
        self._truths[tensor.untyped_storage()] = None

    def moved(self, tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
        """Stands for `tensor` on another device, to or from the meta device."""
        if tensor.device == device:
            return tensor
        stand_in = torch.zeros_like(tensor, device=device)
        truth = None
        if not tensor.is_meta and tensor.layout == torch.strided:
            truth = torch.empty_like(stand_in, device=tensor.device).copy_(tensor.detach())
        self._truths[stand_in.untyped_storage()] = truth
        return stand_in

    def _operand(self, segment: Segment, port: Port, values: Values, steers: bool) -> Operand:
        value, place, data = values[port.node], None, None
        if segment.keeps(port):
            resident = self._residents.of(value, port.layout)
            place = self._places.setdefault(resident, next(self._numbers))
        if steers and (truth := self._truth(value)) is not None:
            data = as_bytes(port.packed({port.node: truth})).tobytes()
        dtype, shape = chip_dtype(port.layout.dtype), port.layout.packed_shape
        return Operand(dtype, shape, place, port.is_weight, data)

    def _truth(self, value: object) -> object:
        if not isinstance(value, torch.Tensor):  # a Python number
            return value
        if value.untyped_storage() not in self._truths:
            return None if value.is_meta else value
        truth = self._truths[value.untyped_storage()]
        if truth is None or truth.dtype != value.dtype:
            return None
        return truth.as_strided(value.shape, value.stride(), value.storage_offset())
