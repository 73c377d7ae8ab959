"""PyTorch's weights and state, as sdk/src/runtime/role_tracker.hpp needs to see them."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Mapping

import torch
from torch import fx

from tilery import _native
from tilery._frontends.common.runtime import Bytes
from tilery._frontends.torch.aten.tensors import Layout, as_bytes
from tilery._frontends.torch.capture.aot import Argument, Role
from tilery._frontends.torch.execution.runtime import Runtime
from tilery._frontends.torch.partition.stages import Values

_CHANGED_ROLES = {_native.Role.INPUT: Role.INPUT, _native.Role.VARIABLE: Role.VARIABLE}
# So that what a layout works out about itself lasts from call to call.
_shared_layout = functools.lru_cache(maxsize=4096)(Layout)


class Changes:
    """Of one graph."""

    def __init__(self, arguments: Mapping[fx.Node, Argument], runtime: Runtime) -> None:
        self._runtime = runtime
        self._nodes = [n for n, a in arguments.items() if a.role in (Role.WEIGHT, Role.STATE)]
        self._tracker = _native.RoleTracker([arguments[n].role is Role.STATE for n in self._nodes])
        self._last: weakref.WeakValueDictionary[fx.Node, torch.Tensor]
        self._last = weakref.WeakValueDictionary()

    def begin(self, values: Values) -> tuple[dict[fx.Node, Role], bool]:
        """The roles that differ for this call, and whether any did not at the call before."""

        def read(number: int) -> Bytes:
            tensor = values[self._nodes[number]]
            return as_bytes(Layout.of(tensor).pack(tensor))

        roles, has_new = self._tracker.begin([self._see(n, values[n]) for n in self._nodes], read)
        changed = zip(self._nodes, map(_CHANGED_ROLES.get, roles), strict=True)
        return {node: role for node, role in changed if role}, has_new

    def end(self) -> None:
        self._tracker.end()

    def _see(self, node: fx.Node, x: object) -> tuple[_native.Resident | None, bool, bool]:
        if not (isinstance(x, torch.Tensor) and x.layout == torch.strided and x.is_cpu):
            return None, False, False
        is_same = self._last.get(node) is x
        self._last[node] = x
        resident = self._runtime.resident_of(
            x, _shared_layout(x.dtype, tuple(x.shape), x.stride(), x.device)
        )
        return resident, isinstance(x, torch.nn.Parameter), is_same
