"""A device, with the weights, state and programs that stay on it between calls."""

from __future__ import annotations

import contextlib
import math

import torch

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.progress import observe
from tilery._base.settings import DEFAULT_SETTINGS, Settings
from tilery._frontends.common.runtime import BaseRuntime
from tilery._frontends.torch.aten.tensors import Layout, as_bytes, chip_dtype
from tilery._frontends.torch.execution.residents import Resident, Residents, evict_changed
from tilery._frontends.torch.partition.segment import Port, Segment
from tilery._frontends.torch.partition.stages import Values


class Runtime(BaseRuntime):
    def __init__(self, chip: Chip, target: str, settings: Settings = DEFAULT_SETTINGS) -> None:
        super().__init__(chip, target, settings=settings)
        self._residents = Residents()

    def close(self) -> None:
        self._residents = Residents()
        super().close()

    def resident_of(self, tensor: torch.Tensor) -> Resident:
        with self._lock:
            return self._residents.of(tensor, Layout.of(tensor))

    def launch(self, segment: Segment, values: Values) -> _native.Report:
        """Runs a segment on `values`, and adds its outputs and updates to them."""
        _native.set_host_threads(torch.get_num_threads())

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
            compiled = self._compile(segment)  # first: it knows best what does not fit
            kept = self._keep(segment, values)
            program = self._program(segment, self._owner(segment, kept), compiled)
            arguments = [
                (resident and resident.buffer) or self._upload(port, port.packed(values))
                for port, resident in zip(segment.inputs, kept, strict=True)
            ]
        updates = [
            (old, segment.updates[old], resident, buffer)
            for old, resident, buffer in zip(segment.inputs, kept, arguments, strict=True)
            if segment.updates and old in segment.updates
        ]
        for _, _, resident, _ in updates:
            if resident:
                resident.contents = None  # and so they stay, if the launch fails
                resident.usage.version += 1
        outputs, report = self.device.run(program, arguments, observe)
        for port, buffer in zip(segment.outputs, outputs, strict=True):
            values[port.node] = self._download(port, buffer)
        for old, new, resident, buffer in updates:
            updated = self._download(old, buffer)
            values[new.node] = new.layout.empty().copy_(updated)
            if resident:
                resident.contents = as_bytes(old.layout.pack(updated))
        return report

    def _keep(self, segment: Segment, values: Values) -> list[Resident | None]:
        """For each input that stays on the device, its place. It is sent unless it is unchanged."""
        kept: list[Resident | None] = []
        ports, residents, packed = [], [], []
        for port in segment.inputs:
            resident = None
            if segment.keeps(port):
                packed.append(port.packed(values))
                resident = self._residents.of(values[port.node], port.layout)
                resident.is_weight |= port.is_weight
                ports.append(port)
                residents.append(resident)
            kept.append(resident)
        evict_changed(residents, packed)  # first, to make room
        for port, resident, tensor in zip(ports, residents, packed, strict=True):
            if resident.buffer is None:
                copy = tensor.clone()
                resident.buffer, resident.contents = self._upload(port, copy), as_bytes(copy)
        return kept

    @staticmethod
    def _owner(segment: Segment, kept: list[Resident | None]) -> object:
        """A program goes with its largest weight."""
        weights = [
            (math.prod(port.layout.shape), resident)
            for port, resident in zip(segment.inputs, kept, strict=True)
            if resident and port.is_weight
        ]
        return max(weights, key=lambda weight: weight[0])[1] if weights else segment

    def _upload(self, port: Port, packed: torch.Tensor) -> _native.Buffer:
        dtype = chip_dtype(packed.dtype)
        try:
            return self.device.upload(dtype, packed.shape, as_bytes(packed), observe)
        except _native.Error as error:
            raise type(error)(f"cannot send {port.describe()} to the chip: {error}") from None

    def _download(self, port: Port, buffer: _native.Buffer) -> torch.Tensor:
        tensor = port.layout.empty()
        in_memory_order = tensor.permute(port.layout.order)
        dense = in_memory_order.contiguous()
        buffer.download(as_bytes(dense), observe)
        if dense is not in_memory_order:
            in_memory_order.copy_(dense)
        return tensor
