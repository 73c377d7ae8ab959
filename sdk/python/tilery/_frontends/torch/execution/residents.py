"""Tensors that stay on a device between launches: weights, and inputs that a graph updates."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import torch

from tilery import _native
from tilery._frontends.torch.aten.tensors import Bytes, Layout, as_bytes


@dataclass
class Usage:
    """What is worth knowing of a tensor, even once it is gone."""

    calls: int = 0  # of any graph
    version: int = 0  # rises whenever the device's copy is found stale, or is updated


@dataclass(eq=False)
class Resident:
    """A tensor's place on the device. It outlives its buffers, and so can own programs."""

    buffer: _native.Buffer | None = None
    contents: Bytes | None = None  # a host copy of the buffer, while that is known
    is_weight: bool = False
    usage: Usage = field(default_factory=Usage)

    def evict(self) -> None:
        self.buffer = self.contents = None


def evict_changed(residents: Sequence[Resident], packed: Sequence[torch.Tensor]) -> None:
    """Only its bytes show every write to a tensor: version counters miss `.data` and NumPy."""
    known, pairs = [], []
    for resident, tensor in zip(residents, packed, strict=True):
        if resident.contents is None:
            resident.evict()
        else:
            known.append(resident)
            pairs.append((resident.contents, as_bytes(tensor)))
    for resident, equal in zip(known, _native.equal_bytes(pairs), strict=True):
        if not equal:
            resident.evict()
            resident.usage.version += 1


class Residents:
    """Each goes when its tensor's memory is freed."""

    def __init__(self) -> None:
        self._storages: weakref.WeakKeyDictionary[torch.UntypedStorage, dict[Hashable, Resident]]
        self._storages = weakref.WeakKeyDictionary()

    def of(self, tensor: torch.Tensor, layout: Layout) -> Resident:
        """A transposed view travels as the same bytes, and so has the same place."""
        views = self._storages.setdefault(tensor.untyped_storage(), {})
        key = layout.dtype, layout.packed_axes, tensor.storage_offset()
        return views.get(key) or views.setdefault(key, Resident())

    def evict_all_but_weights(self) -> None:
        for views in list(self._storages.values()):
            for resident in views.values():
                if not resident.is_weight:
                    resident.evict()
