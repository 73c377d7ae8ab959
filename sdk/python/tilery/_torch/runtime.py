"""A device, with the weights and programs that stay on it between calls."""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from dataclasses import dataclass

import torch

from tilery import _native
from tilery._chip import Chip
from tilery._progress import observe
from tilery._runtime import BaseRuntime
from tilery._torch.segment import Port, Segment
from tilery._torch.stages import Values
from tilery._torch.tensors import as_bytes, chip_dtype


@dataclass(eq=False)
class _Weight:
    """Only its bytes show every write to a tensor: version counters miss `.data` and NumPy."""

    buffer: _native.Buffer
    uploaded: torch.Tensor


class Runtime(BaseRuntime):
    def __init__(self, chip: Chip, target: str, timing_only: bool = False) -> None:
        super().__init__(chip, target, timing_only)
        # A weight goes with its tensor's memory, and a program with its largest weight.
        self._weights: weakref.WeakKeyDictionary[torch.UntypedStorage, dict[Hashable, _Weight]]
        self._weights = weakref.WeakKeyDictionary()

    def launch(self, segment: Segment, values: Values) -> _native.Report:
        """Runs a segment on `values`, and adds its outputs to them."""
        return self._making_room(lambda: self._launch(segment, values))

    def _launch(self, segment: Segment, values: Values) -> _native.Report:
        with self._lock:
            program = self._compile(segment)  # first: it knows best what does not fit
            resident = [] if self.timing_only else [p for p in segment.inputs if p.is_weight]
            weights = {port.name: self._weight(port, values) for port in resident}
            owner = max(weights.values(), key=lambda w: w.uploaded.nbytes, default=segment)
            programs = self._programs.setdefault(segment, weakref.WeakKeyDictionary())
            program = programs[owner] = program or programs.get(owner) or self._load(segment)
            arguments = [
                weights[port.name].buffer if port.name in weights else self._input(port, values)
                for port in segment.inputs
            ]
        outputs, report = self.device.run(program, arguments, observe)
        for port, buffer in zip(segment.outputs, outputs, strict=True):
            values[port.node] = self._download(port, buffer)
        return report

    def _weight(self, port: Port, values: Values) -> _Weight:
        tensor, packed = values[port.node], port.packed(values)
        views = self._weights.setdefault(tensor.untyped_storage(), {})
        key = port.layout, tensor.storage_offset()
        weight = views.get(key)
        if weight is None or not _native.equal_bytes(as_bytes(weight.uploaded), as_bytes(packed)):
            weight = views.pop(key, None)
            copy = packed.clone()
            if weight is None:
                weight = _Weight(self._upload(port, copy), copy)
            else:  # the same object, so that the programs it owns stay loaded
                del weight.buffer
                weight.buffer, weight.uploaded = self._upload(port, copy), copy
            views[key] = weight
        return weight

    def _input(self, port: Port, values: Values) -> _native.Buffer:
        if self.timing_only:
            layout = port.layout
            return self.device.allocate(chip_dtype(layout.dtype), layout.packed_shape, observe)
        return self._upload(port, port.packed(values))

    def _upload(self, port: Port, packed: torch.Tensor) -> _native.Buffer:
        dtype = chip_dtype(packed.dtype)
        try:
            return self.device.upload(dtype, packed.shape, as_bytes(packed), observe)
        except _native.Error as error:
            raise type(error)(f"cannot send {port.describe()} to the chip: {error}") from None

    def _download(self, port: Port, buffer: _native.Buffer) -> torch.Tensor:
        tensor = port.layout.empty()
        if self.timing_only:
            return tensor.zero_()
        in_memory_order = tensor.permute(port.layout.order)
        dense = in_memory_order.contiguous()
        buffer.download(as_bytes(dense), observe)
        if dense is not in_memory_order:
            in_memory_order.copy_(dense)
        return tensor
