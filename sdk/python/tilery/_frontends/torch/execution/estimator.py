"""Segments launched without values."""

from __future__ import annotations

import weakref
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.settings import DEFAULT_SETTINGS, Settings
from tilery._frontends.common.runtime import Operand
from tilery._frontends.torch.aten.modes import EagerMode
from tilery._frontends.torch.aten.tensors import Layout, as_bytes
from tilery._frontends.torch.execution.runtime import Runtime
from tilery._frontends.torch.partition.segment import Port, Segment
from tilery._frontends.torch.partition.stages import Values
from tilery._native import Error


class NeedsValuesError(Error):
    """An estimate has reached something that depends on values which it does not compute."""


class Estimator(Runtime):
    """Results are zeros. It remembers which those are, so that none of them steers the chip."""

    def __init__(self, chip: Chip, settings: Settings = DEFAULT_SETTINGS) -> None:
        super().__init__(chip, "sim", settings, timing_only=True)
        # For memory that does not hold its tensor's true values: those, if anything does.
        self._truths: weakref.WeakKeyDictionary[torch.UntypedStorage, torch.Tensor | None]
        self._truths = weakref.WeakKeyDictionary()

    def launch(self, segment: Segment, values: Values) -> _native.Report:
        """Times a segment, and adds placeholders for its outputs and updates to `values`."""
        steering = zip(segment.inputs, segment.graph.steering_inputs(), strict=True)
        operands = [self._operand(segment, port, values, steers) for port, steers in steering]
        report = self._launch(segment, operands)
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

    def is_unknown(self, x: object) -> bool:
        is_dense = isinstance(x, torch.Tensor) and x.layout == torch.strided and not x.is_nested
        return is_dense and isinstance(x, torch.Tensor) and x.untyped_storage() in self._truths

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
        truth = self._truth(values[port.node]) if steers else None
        # A copy, since a capture keeps it.
        data = None if truth is None else as_bytes(port.packed({port.node: truth})).copy()
        return Operand(self._resident(segment, port, values), data)

    def _truth(self, value: object) -> object:
        if not isinstance(value, torch.Tensor):  # a Python number
            return value
        if value.untyped_storage() not in self._truths:
            return None if value.is_meta else value
        truth = self._truths[value.untyped_storage()]
        if truth is None or truth.dtype != value.dtype:
            return None
        return truth.as_strided(value.shape, value.stride(), value.storage_offset())


class UnknownValues(EagerMode):
    """Follows placeholders through eager code, and stops it before it branches on their zeros."""

    def __init__(self, estimator: Estimator) -> None:
        super().__init__()
        self._estimator = estimator

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = func.name().partition("::")[2].partition(".")[0]
        takes_only_shapes = name.startswith("new_") or name.endswith("_like")
        is_view = getattr(func, "is_view", False)
        operands = () if takes_only_shapes or is_view else tree_leaves((args, kwargs))
        is_unknown = any(map(self._estimator.is_unknown, operands))
        if is_unknown and name in ("_local_scalar_dense", "equal", "allclose"):
            raise NeedsValuesError("the model's Python reads a value that was not computed")
        result = func(*args, **(kwargs or {}))
        for x in tree_leaves(result) if is_unknown else ():
            if isinstance(x, torch.Tensor) and x.layout == torch.strided and not x.is_nested:
                self._estimator.forget(x)
        return result
