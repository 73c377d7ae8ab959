"""Undoing what a model's own code does to anything that its caller can reach."""

from __future__ import annotations

import contextlib
import functools
import random
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch.nn.utils import parametrize
from torch.utils._pytree import tree_leaves

from tilery._frontends.common.snapshot import Snapshot
from tilery._frontends.torch.aten.modes import EagerMode

# Larger tensors are copied only when they are about to be written. That misses writes through
# NumPy, and batch norm's to its statistics, which its schema does not declare.
_COPIED_BYTES = 1 << 20


@contextlib.contextmanager
def same_generators() -> Iterator[None]:
    """Leaves the global generators of random numbers as they were."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextlib.contextmanager
def preserved(*roots: object) -> Iterator[None]:
    """Afterwards the roots are as they were, with all that they hold and their code names."""
    snapshot = _TorchSnapshot([*roots, parametrize._cache])
    try:
        with snapshot.storages:
            yield
    finally:
        snapshot.restore()


class _Storages(EagerMode):
    def __init__(self) -> None:
        super().__init__()
        self.copies: weakref.WeakKeyDictionary[torch.UntypedStorage, torch.UntypedStorage]
        self.copies = weakref.WeakKeyDictionary()

    def keep(self, tensor: object, limit: float = float("inf")) -> None:
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
        if isinstance(tensor, torch.Tensor) and is_plain and tensor.layout == torch.strided:
            storage = tensor.untyped_storage()
            if tensor.is_cpu and storage not in self.copies and storage.nbytes() <= limit:
                self.copies[storage] = storage.clone()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        schema = getattr(func, "_schema", None)
        if schema is not None and schema.is_mutable:
            names = (each.name for each in schema.arguments)
            given = dict(zip(names, args, strict=False)) | (kwargs or {})
            for tensor in tree_leaves([given.get(x.name) for x in schema.arguments if x.is_write]):
                self.keep(tensor)
        return func(*args, **(kwargs or {}))

    def restore(self) -> None:
        for storage, copy in list(self.copies.items()):
            if storage.nbytes() != copy.nbytes():
                storage.resize_(copy.nbytes())
            # Memory that was mapped for reading must not be written, even with its own bytes.
            now, before = (torch.empty(0, dtype=torch.uint8).set_(x) for x in (storage, copy))
            if not torch.equal(now, before):
                now.copy_(before)


class _TorchSnapshot(Snapshot):
    def __init__(self, roots: Iterable[object]) -> None:
        self.storages = _Storages()
        with torch._C.DisableTorchFunction():
            super().__init__(roots)

    def restore(self) -> None:
        with torch._C.DisableTorchFunction(), torch.no_grad():
            self.storages.restore()
            super().restore()

    def _visit_own(self, x: Any) -> list[object] | None:
        kind = type(x)
        if kind is torch.Generator:
            self._undo.append(functools.partial(x.set_state, x.get_state()))
            return []
        if not issubclass(kind, torch.nn.Module | torch.Tensor):
            return None

        def restore_class() -> None:
            if type(x) is not kind:  # as a lazy one's is not
                x.__class__ = kind

        self._undo.append(restore_class)
        return self._keep_tensor(x) if issubclass(kind, torch.Tensor) else []

    def _keep_tensor(self, x: torch.Tensor) -> list[object]:
        self.storages.keep(x, _COPIED_BYTES)
        data, gradient = x.data, x.grad if x.is_leaf else None
        version = None if x.is_inference() else x._version

        def undo() -> None:
            if type(data) is torch.Tensor:
                x.data = data
            if x.is_leaf:
                x.grad = gradient
            if version is not None:  # or a backward pass to come would refuse it
                torch._C._autograd._unsafe_set_version_counter((x,), (version,))

        self._undo.append(undo)
        return [gradient]
