"""PyTorch's tensors as the arguments and results of launches."""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypeGuard

import torch

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.settings import Settings
from tilery._frontends.common.runtime import BaseRuntime, Bytes, Operand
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


@dataclass(frozen=True)
class Patch:
    """The new value of some state, as its changes to the old. Nothing reads it during the call."""

    tensor: torch.Tensor
    memory: Bytes
    update: _native.Update

    def apply(self) -> torch.Tensor:
        """PyTorch copies the result into the state, which is free when they are the same memory."""
        self.update.apply(self.memory)
        return self.tensor.detach()


def _can_watch(tensor: torch.Tensor, layout: Layout) -> bool:
    """Any other travels as a copy, or may be written by a GPU, which marks no pages."""
    return tensor.is_cpu and tensor.permute(layout.order).is_contiguous() and not tensor.is_pinned()


def _is_strided(x: object) -> TypeGuard[torch.Tensor]:
    return isinstance(x, torch.Tensor) and x.layout == torch.strided and not x.is_nested


def _extent(tensor: Any) -> Hashable:
    return tensor.dtype, tensor.numel()


class Runtime(BaseRuntime):
    def __init__(
        self, chip: Chip, target: str, settings: Settings, timing_only: bool = False
    ) -> None:
        super().__init__(chip, target, settings, timing_only)
        # Each goes when its tensor's memory is freed.
        self._residents: weakref.WeakKeyDictionary[object, dict[Hashable, _native.Resident]]
        self._residents = weakref.WeakKeyDictionary()
        # Likewise for the outputs that later launches may take, each of which fills its memory.
        self._results: weakref.WeakKeyDictionary[object, tuple[Hashable, _native.Resident]]
        self._results = weakref.WeakKeyDictionary()

    def close(self) -> None:
        self._residents.clear()
        self._results.clear()
        super().close()

    def resident_of(self, tensor: torch.Tensor, layout: Layout) -> _native.Resident:
        """A transposed view travels as the same bytes, and so has the same place."""
        views = self._residents.setdefault(tensor.untyped_storage(), {})
        key = layout.dtype, layout.packed_axes, tensor.storage_offset()
        if key not in views:
            is_watched = not self.timing_only and _can_watch(tensor, layout)
            views.setdefault(key, self.native.add_resident(is_watched=is_watched))
        return views[key]

    def launch(self, segment: Segment, values: Values) -> _native.Report:
        """Runs a segment on `values`, and adds its outputs and updates to them."""
        _native.set_host_threads(torch.get_num_threads())
        self._compile(segment)
        outputs = [_Result(port, port.layout.order) for port in segment.outputs]
        updates: dict[Port, Patch] = {}
        operands, takes_results = [], False
        for port in segment.inputs:
            data, updated = as_bytes(port.packed(values)), None
            if segment.updates and port in segment.updates:
                updated = _native.Update()
                updates[port] = Patch(values[port.node], data, updated)
            resident = self._resident(segment, port, values)
            if resident is None and (resident := self._result_in(values[port.node])):
                takes_results = True
            operands.append(Operand(resident, data, updated))
        results = [
            self.native.add_resident()
            if self.target != "cpu" and segment.hands_over(port, takes_results)
            else None
            for port in segment.outputs
        ]
        report = self._launch(segment, operands, [output.bytes for output in outputs], results)
        for result in outputs:
            result.add_to(values)
        for old, patch in updates.items():
            new = segment.updates[old]
            if new.node in segment.patched and patch.memory.ctypes.data == patch.tensor.data_ptr():
                values[new.node] = patch
            else:
                whole = _Result(new, old.layout.order)
                patch.update.copy_to(whole.bytes)
                whole.add_to(values)
        for port, made in zip(segment.outputs, results, strict=True):
            if made is not None:
                tensor = values[port.node]
                self._results[tensor.untyped_storage()] = _extent(tensor), made
        return report

    def note_copy(self, source: object, destination: object) -> None:
        """PyTorch is about to copy a result into the argument that the graph changes in place."""
        if (result := self._result_in(source)) and _is_strided(destination):
            self._results[destination.untyped_storage()] = _extent(source), result

    def _result_in(self, x: object) -> _native.Resident | None:
        """Any view of all of it will do: the runtime checks that the bytes are the same."""
        if not (self._results and _is_strided(x)):
            return None
        extent, result = self._results.get(x.untyped_storage(), (None, None))
        return result if extent == _extent(x) else None

    def _resident(self, segment: Segment, port: Port, values: Values) -> _native.Resident | None:
        return self.resident_of(values[port.node], port.layout) if segment.keeps(port) else None
