"""Which of a model's layers do the same work, found by running it once on the meta device.

Two layers are equal if they call the same operators, on tensors that are either the same ones or
each layer's own. Neither their names nor their settings are looked at.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from tilery._frontends.torch.aten.tensors import Layout
from tilery._workloads.llm.meta_runs import PlainMode

Place = int | str  # of an argument: its position or its keyword


def by_place(args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Place, Any]:
    return dict([*enumerate(args), *kwargs.items()])


@dataclass(frozen=True)
class Layer:
    path: str
    module: nn.Module
    places: tuple[Place, ...]  # of the arguments that no other layer takes
    tensors: list[torch.Tensor]  # its own weights and state, in the order of their use
    results: tuple[Layout | None, ...]
    returns_tuple: bool


@dataclass(eq=False)
class _Call:
    """What happened within one layer, or else outside them all."""

    path: str = ""
    places: dict[int, Place] = field(default_factory=dict)  # by the tensor's `id`
    steps: list[object] = field(default_factory=list)
    taken: dict[int, tuple[int, torch.Tensor]] = field(default_factory=dict)  # likewise, numbered
    made: list[weakref.ref[torch.Tensor]] = field(default_factory=list)
    written: set[torch.UntypedStorage] = field(default_factory=set)
    results: tuple[Layout | None, ...] = ()
    returns_tuple: bool = False
    is_closed: bool = False  # whether it hands on nothing but its results


class _Recorder(PlainMode):
    def __init__(self) -> None:
        super().__init__()
        self.outside = self._call = _Call()
        self.calls: dict[nn.Module, list[_Call]] = collections.defaultdict(list)
        self._makers: dict[int, tuple[_Call, int]] = {}  # by an `id`, which others may have had

    def maker(self, tensor: torch.Tensor) -> tuple[_Call, int] | None:
        """A new tensor's call, and its number there."""
        found = self._makers.get(id(tensor))
        return found if found and found[0].made[found[1]]() is tensor else None

    def begin(self, path: str, module: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        self._call = _Call(path, {id(x): place for place, x in by_place(args, kwargs).items()})
        self.calls[module].append(self._call)

    def end(self, _: nn.Module, __: object, result: Any) -> None:
        call = self._call
        call.returns_tuple = type(result) is tuple
        results = result if call.returns_tuple else (result,)
        tensors = [x for x in results if isinstance(x, torch.Tensor) and not x.is_complex()]
        if tensors and len(tensors) == sum(x is not None for x in results):
            call.steps.append(self._describe(result))
            call.results = tuple(None if x is None else Layout.of(x) for x in results)
            held = {id(x) for each in tensors for x in (each, each._base)}
            call.is_closed = all(x is None or id(x) in held for x in (y() for y in call.made))
        self._call = self.outside

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        call, kwargs = self._call, kwargs or {}
        call.steps.append((func, self._describe(args), self._describe(list(kwargs.items()))))
        for number, formal in enumerate(func._schema.arguments if func._schema.is_mutable else ()):
            if formal.alias_info and formal.alias_info.is_write:
                given = args[number] if number < len(args) else kwargs.get(formal.name)
                call.written.update(x.untyped_storage() for x in _tensors(given))
        result = func(*args, **kwargs)
        for tensor in _tensors(result):
            if not self.maker(tensor) and id(tensor) not in call.taken:
                self._makers[id(tensor)] = call, len(call.made)
                call.made.append(weakref.ref(tensor))
        return result

    def _describe(self, value: Any) -> object:
        if isinstance(value, list | tuple):
            return tuple(map(self._describe, value))
        if not isinstance(value, torch.Tensor):
            return type(value), value
        maker, number = self.maker(value) or (None, 0)
        if maker is self._call:
            return "made", number
        taken = self._call.taken
        return "taken", taken.setdefault(id(value), (len(taken), value))[0]


def _tensors(value: object) -> list[torch.Tensor]:
    leaves = [value] if isinstance(value, torch.Tensor) else tree_leaves(value)
    return [x for x in leaves if isinstance(x, torch.Tensor)]


def _listed(module: nn.Module, path: str = "") -> Iterator[tuple[str, nn.Module]]:
    """The members of its outermost lists of modules."""
    for name, child in module.named_children():
        if isinstance(module, nn.ModuleList):
            yield path + name, child
        else:
            yield from _listed(child, f"{path}{name}.")


def _record(model: nn.Module, arguments: Mapping[str, Any]) -> _Recorder:
    recorder = _Recorder()
    with contextlib.ExitStack() as stack:
        for path, layer in _listed(model):
            begin = functools.partial(recorder.begin, path)
            stack.enter_context(layer.register_forward_pre_hook(begin, with_kwargs=True))
            stack.enter_context(layer.register_forward_hook(recorder.end))
        # The model must take the path that it takes when traced, which looks at no values.
        stack.enter_context(mock.patch.object(torch.compiler, "is_compiling", return_value=True))
        with recorder:
            model(**arguments)
    return recorder


def equal_layers(model: nn.Module, arguments: Mapping[str, Any]) -> list[list[Layer]]:
    """Each set of two or more, in the order that they run. It calls the model."""
    recorder = _record(model, arguments)
    calls = [call for each in recorder.calls.values() for call in each]
    takers = collections.Counter(key for call in calls for key in call.taken)
    users: dict[torch.UntypedStorage, set[_Call]] = collections.defaultdict(set)
    for call in [recorder.outside, *calls]:
        for _, tensor in call.taken.values():
            users[tensor.untyped_storage()].add(call)

    kinds: dict[Hashable, list[Layer]] = collections.defaultdict(list)
    for module, (call, *again) in recorder.calls.items():
        places, own, roles, is_repeatable = [], [], [], call.is_closed and not again
        for key, (_, tensor) in call.taken.items():
            storage = tensor.untyped_storage()
            role: Hashable
            if key in call.places and takers[key] == 1 and not tensor.is_complex():
                role = "argument", call.places[key]
                places.append(call.places[key])
            elif users[storage] == {call} and not recorder.maker(tensor):
                role = "own"
                own.append(tensor)
            else:
                role = key
            roles.append((role, Layout.of(tensor)))
            is_repeatable &= role == "own" or storage not in call.written
        if is_repeatable and places:
            layer = Layer(call.path, module, tuple(places), own, call.results, call.returns_tuple)
            kinds[tuple(call.steps), tuple(roles), call.returns_tuple].append(layer)
    return [layers for layers in kinds.values() if len(layers) > 1]
