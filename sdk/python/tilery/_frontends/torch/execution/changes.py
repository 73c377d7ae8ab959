"""Noticing weights and state that are really inputs: those that are new or changed at every call.

Left as weights, they would be set up again at each call, and all the graph's other weights with
them. Left as state, they would cross the host link for nothing.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import fx

from tilery import _native
from tilery._frontends.torch.aten.tensors import Bytes, Layout, as_bytes
from tilery._frontends.torch.capture.aot import Argument, Role
from tilery._frontends.torch.execution.residents import Resident, Usage
from tilery._frontends.torch.execution.runtime import Runtime
from tilery._frontends.torch.partition.stages import Values


@dataclass
class _Seen:
    """A tensor, as the graph's last call with it left it."""

    version: int
    is_replacement: bool  # of the tensor that the call before had in its place
    contents: Bytes | None = None  # only if it had changed
    role: Role | None = None  # that it was given in place of its own


@dataclass(frozen=True)
class _Last:
    """What an argument was at the last call."""

    tensor: weakref.ref[torch.Tensor]
    resident: weakref.ref[Resident]
    usage: Usage
    seen: _Seen


def _bytes_of(tensor: torch.Tensor) -> Bytes:
    return as_bytes(Layout.of(tensor).pack(tensor))


class Changes:
    """Of one graph, which several modules may share, each with its own weights."""

    def __init__(self, arguments: Mapping[fx.Node, Argument], runtime: Runtime) -> None:
        self._runtime = runtime
        self._roles = {
            n: a.role for n, a in arguments.items() if a.role in (Role.WEIGHT, Role.STATE)
        }
        self._seen: weakref.WeakKeyDictionary[Resident, _Seen] = weakref.WeakKeyDictionary()
        self._last: dict[fx.Node, _Last] = {}

    def begin(self, values: Values) -> tuple[dict[fx.Node, Role], bool]:
        """The roles that differ for this call, and whether any did not at the call before."""
        residents = {
            node: self._runtime.resident_of(x)
            for node in self._roles
            if isinstance(x := values[node], torch.Tensor)
            and x.layout == torch.strided
            and x.is_cpu
        }
        knows_others = any(resident in self._seen for resident in residents.values())
        has_parameters = any(isinstance(values[node], torch.nn.Parameter) for node in residents)
        is_same_module = has_parameters and all(
            node in self._last and self._last[node].resident() is resident
            for node, resident in residents.items()
            if isinstance(values[node], torch.nn.Parameter)
        )
        roles, is_news = {}, False
        for node, resident in residents.items():
            tensor, last = values[node], self._last.get(node)
            seen = self._seen.get(resident)
            if seen is not None:
                before, seen.is_replacement = seen.role, False
                seen.role = self._role_if_changed(tensor, resident, seen)
                # Batches that come round again, as in a second epoch, are still inputs.
                follows_input = last and last.seen.role is Role.INPUT and last.seen is not seen
                if is_same_module and follows_input and self._roles[node] is Role.WEIGHT:
                    before = seen.role = Role.INPUT
            else:
                replaces = self._replaces(node, tensor, knows_others, has_parameters)
                seen = self._seen[resident] = _Seen(resident.usage.version, replaces)
                before = last.seen.role if last else None
                # Loading other parameters, once, is no sign of more to come.
                is_parameter = isinstance(tensor, torch.nn.Parameter)
                if last and replaces and last.usage.calls == 1:
                    seen.role = Role.INPUT if last.seen.is_replacement or not is_parameter else None
            if seen.role is not None:
                roles[node], is_news = seen.role, is_news or before is None
            resident.usage.calls += 1
            self._last[node] = _Last(
                weakref.ref(tensor), weakref.ref(resident), resident.usage, seen
            )
        return roles, is_news

    def end(self) -> None:
        """After the call, whose launches have compared each weight with the device's copy."""
        for node, last in self._last.items():
            resident, seen = last.resident(), last.seen
            if resident is None or self._roles[node] is not Role.WEIGHT:
                continue
            if seen.version != last.usage.version and seen.role is None:
                seen.contents = resident.contents
            seen.version = last.usage.version

    def _role_if_changed(
        self, tensor: torch.Tensor, resident: Resident, seen: _Seen
    ) -> Role | None:
        """If it changed before the last call, and has again."""
        if seen.contents is None:
            return None
        contents = _bytes_of(tensor)
        if _native.equal_bytes([(seen.contents, contents)])[0]:
            seen.contents = None
            return None
        seen.contents = contents.copy()
        is_on_device = resident.usage.version != seen.version
        return Role.VARIABLE if is_on_device else Role.INPUT

    def _replaces(
        self, node: fx.Node, tensor: torch.Tensor, knows_others: bool, has_parameters: bool
    ) -> bool:
        """Whether new memory takes the place of the last call's, and is not another module's."""
        last = self._last.get(node)
        if last is None or last.tensor() is tensor:
            return last is not None
        is_gone = last.resident() is None
        if isinstance(tensor, torch.nn.Parameter):
            return is_gone and knows_others
        return knows_others or (not has_parameters and (is_gone or self._roles[node] is Role.STATE))
