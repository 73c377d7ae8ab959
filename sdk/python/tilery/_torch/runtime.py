"""A device, with the weights, state and programs that stay on it between calls."""

from __future__ import annotations

import contextlib
import math
import weakref

import torch

from tilery import _native
from tilery._chip import Chip
from tilery._progress import observe
from tilery._runtime import BaseRuntime
from tilery._torch.residents import Resident, Residents
from tilery._torch.segment import Port, Segment
from tilery._torch.stages import Values
from tilery._torch.tensors import as_bytes, chip_dtype


class Runtime(BaseRuntime):
    def __init__(self, chip: Chip, target: str, timing_only: bool = False) -> None:
        super().__init__(chip, target, timing_only)
        self._residents = Residents()

    def launch(self, segment: Segment, values: Values) -> _native.Report:
        """Runs a segment on `values`, and adds its outputs and updates to them."""

        def attempt() -> _native.Report:
            try:
                # No other thread may find a buffer between its update and its host copy's.
                with self._lock if segment.updates else contextlib.nullcontext():
                    return self._launch(segment, values)
            except _native.OutOfMemory:
                with self._lock:
                    self._residents.evict_all_but_weights()
                raise

        return self._making_room(attempt)

    def _launch(self, segment: Segment, values: Values) -> _native.Report:
        with self._lock:
            program = self._compile(segment)  # first: it knows best what does not fit
            kept = {
                port: self._resident(port, values)
                for port in segment.inputs
                if not self.timing_only and (port.is_weight or port in segment.updates)
            }
            # A program goes with its largest weight.
            weights = [port for port in kept if port.is_weight]
            largest = max(weights, key=lambda port: math.prod(port.layout.shape), default=None)
            owner = segment if largest is None else kept[largest]
            programs = self._programs.setdefault(segment, weakref.WeakKeyDictionary())
            program = programs[owner] = program or programs.get(owner) or self._load(segment)
            arguments = {
                port: (port in kept and kept[port].buffer) or self._input(port, values)
                for port in segment.inputs
            }
        for port in kept.keys() & segment.updates.keys():
            kept[port].contents = None  # and so they stay, if the launch fails
        outputs, report = self.device.run(program, list(arguments.values()), observe)
        for port, buffer in zip(segment.outputs, outputs, strict=True):
            values[port.node] = self._download(port, buffer)
        for old, new in segment.updates.items():
            updated = self._download(old, arguments[old])
            values[new.node] = new.layout.empty().copy_(updated)
            if old in kept:
                kept[old].contents = old.layout.pack(updated)
        return report

    def _resident(self, port: Port, values: Values) -> Resident:
        """The tensor on the device, sent now unless it is there and unchanged."""
        packed = port.packed(values)
        resident = self._residents.of(values[port.node], port.layout)
        resident.is_weight |= port.is_weight
        if not resident.holds(packed):
            resident.evict()  # first, to make room
            copy = packed.clone()
            resident.buffer, resident.contents = self._upload(port, copy), copy
        return resident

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
