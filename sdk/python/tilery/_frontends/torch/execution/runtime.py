"""PyTorch's tensors as the arguments and results of launches."""

from __future__ import annotations

import weakref
from collections.abc import Hashable

import torch

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.settings import Settings
from tilery._frontends.common.runtime import BaseRuntime, Operand
from tilery._frontends.torch.aten.tensors import Layout, as_bytes
from tilery._frontends.torch.partition.segment import Port, Segment
from tilery._frontends.torch.partition.stages import Values


class _Result:
    """A new tensor, whose values arrive dense with its axes in `order`."""

    def __init__(self, port: Port, order: list[int]) -> None:
        self._node, self._tensor = port.node, port.layout.empty()
        self._in_order = self._tensor.permute(order)
        self._dense = self._in_order.contiguous()
        self.bytes = as_bytes(self._dense)

    def add_to(self, values: Values) -> None:
        if self._dense is not self._in_order:
            self._in_order.copy_(self._dense)
        values[self._node] = self._tensor


class Runtime(BaseRuntime):
    def __init__(
        self, chip: Chip, target: str, settings: Settings, timing_only: bool = False
    ) -> None:
        super().__init__(chip, target, settings, timing_only)
        # Each goes when its tensor's memory is freed.
        self._residents: weakref.WeakKeyDictionary[object, dict[Hashable, _native.Resident]]
        self._residents = weakref.WeakKeyDictionary()

    def close(self) -> None:
        self._residents.clear()
        super().close()

    def resident_of(self, tensor: torch.Tensor, layout: Layout) -> _native.Resident:
        """A transposed view travels as the same bytes, and so has the same place."""
        views = self._residents.setdefault(tensor.untyped_storage(), {})
        key = layout.dtype, layout.packed_axes, tensor.storage_offset()
        return views.get(key) or views.setdefault(key, self.native.add_resident())

    def launch(self, segment: Segment, values: Values) -> _native.Report:
        """Runs a segment on `values`, and adds its outputs and updates to them."""
        _native.set_host_threads(torch.get_num_threads())
        self._compiled(segment)
        outputs = [_Result(port, port.layout.order) for port in segment.outputs]
        updates = {old: _Result(new, old.layout.order) for old, new in segment.updates.items()}
        operands = []
        for port in segment.inputs:
            data = as_bytes(port.packed(values))
            updated = updates[port].bytes if updates and port in updates else None
            operands.append(Operand(self._resident(segment, port, values), data, updated))
        report = self._launch(segment, operands, [output.bytes for output in outputs])
        for result in [*outputs, *updates.values()]:
            result.add_to(values)
        return report

    def _resident(self, segment: Segment, port: Port, values: Values) -> _native.Resident | None:
        return self.resident_of(values[port.node], port.layout) if segment.keeps(port) else None
