"""Undoing what a model's own code does to anything that its caller can reach."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import random
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tilery._causes import is_installed

# Their own objects and globals are machinery, such as locks and caches, and no model's state.
_LIBRARIES = sys.stdlib_module_names | {"numpy", "tilery", "torch"}
_CONTAINERS = (dict, list, set, collections.deque)
_HOLDERS = (
    *_CONTAINERS,
    *(tuple, frozenset, staticmethod, classmethod, property, functools.partial),
    *(types.MethodType, types.SimpleNamespace, torch.nn.Module, torch.Tensor),
    *(collections.UserDict, collections.UserList, collections.ChainMap),
)
# Larger tensors are copied only when they are about to be written. That misses writes through
# NumPy, and batch norm's to its statistics, which its schema does not declare.
_COPIED_BYTES = 1 << 20
_ABSENT = object()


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
    snapshot = _Snapshot(roots)
    try:
        with snapshot.storages:
            yield
    finally:
        snapshot.restore()


class _Storages(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.copies: weakref.WeakKeyDictionary[torch.UntypedStorage, torch.UntypedStorage]
        self.copies = weakref.WeakKeyDictionary()

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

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


class _Snapshot:
    def __init__(self, roots: Iterable[object]) -> None:
        self.storages = _Storages()
        self._undo: list[Callable[[], object]] = []
        seen: dict[int, object] = {}  # held, so that no other object takes an id
        pending = list(roots)
        with torch._C.DisableTorchFunction():
            while pending:
                each = pending.pop()
                if id(each) not in seen:
                    seen[id(each)] = each
                    pending += self._visit(each)

    def restore(self) -> None:
        with torch._C.DisableTorchFunction(), torch.no_grad():
            self.storages.restore()
            for undo in self._undo:
                undo()

    def _visit(self, x: Any) -> Iterable[object]:
        """Notes how to restore `x` itself, and gives what it holds."""
        kind = type(x)
        if kind is types.FunctionType:
            return self._visit_function(x)
        if kind is types.CellType:
            return self._keep_members(x, [vars(kind)["cell_contents"]])
        if issubclass(kind, type):
            return () if _is_library(x.__module__) else self._visit_class(x)
        if kind is torch.Generator:
            self._undo.append(functools.partial(x.set_state, x.get_state()))
        elif kind is np.ndarray and x.flags.writeable:
            self._undo.append(functools.partial(np.copyto, x, x.copy()))
        if issubclass(kind, types.ModuleType) or (
            _is_library(kind.__module__) and not issubclass(kind, _HOLDERS)
        ):
            return ()
        if issubclass(kind, _CONTAINERS):
            self._keep_container(x)
        if issubclass(kind, torch.nn.Module | torch.Tensor):  # a lazy one changes its class
            self._undo.append(lambda: type(x) is kind or setattr(x, "__class__", kind))
        held = self._keep_tensor(x) if issubclass(kind, torch.Tensor) else []
        slots = [
            member
            for base in kind.__mro__
            if "__slots__" in vars(base)
            for member in vars(base).values()
            if isinstance(member, types.MemberDescriptorType)
        ]
        held += self._keep_members(x, slots)
        own = object.__getattribute__(x, "__dict__") if kind.__dictoffset__ else None
        return [*held, own, kind, *gc.get_referents(x)]

    def _visit_function(self, function: types.FunctionType) -> list[object]:
        held = [
            function.__closure__,
            function.__defaults__,
            function.__kwdefaults__,
            vars(function),
        ]
        if _is_library(function.__globals__.get("__name__")):
            return list(held)
        names, codes = set(), [function.__code__]
        for code in codes:
            names.update(code.co_names)
            codes += [x for x in code.co_consts if isinstance(x, types.CodeType)]
        scopes = [function.__globals__]
        modules = [x for x in map(scopes[0].get, names) if type(x) is types.ModuleType]
        package = _package_of(function) if is_installed(function.__code__.co_filename) else None

        def is_followed(x: object) -> bool:
            """A library of models keeps no state of theirs in the other packages that it uses."""
            return package in (None, _package_of(x)) or _is_library(_package_of(x))

        scopes += [vars(x) for x in modules if is_followed(x) and not _is_library(x.__name__)]
        named = [x for scope in scopes for x in self._keep_names(scope, names)]
        return [*held, *filter(is_followed, named)]

    def _visit_class(self, kind: type) -> list[object]:
        before = dict(vars(kind))

        def undo() -> None:
            for name in {name for name in [*vars(kind), *before] if not name.startswith("__")}:
                if name not in before:
                    delattr(kind, name)
                elif vars(kind).get(name, _ABSENT) is not before[name]:
                    setattr(kind, name, before[name])

        self._undo.append(undo)
        return [*before.values(), *kind.__bases__]

    def _keep_names(self, scope: dict[str, Any], names: Iterable[str]) -> Iterable[object]:
        before = {name: scope.get(name, _ABSENT) for name in names}

        def undo() -> None:
            for name, value in before.items():
                if value is not _ABSENT:
                    scope[name] = value
                elif not isinstance(scope.get(name), types.ModuleType):  # an import stands
                    scope.pop(name, None)

        self._undo.append(undo)
        return before.values()

    def _keep_members(self, x: object, members: Iterable[Any]) -> list[object]:
        """Through their descriptors, since a subclass may hide a slot behind a property."""

        def read(member: Any) -> object:
            try:
                return member.__get__(x)
            except (AttributeError, ValueError):  # an empty slot or cell
                return _ABSENT

        def undo() -> None:
            for member, value in before.items():
                if read(member) is not value and value is _ABSENT:
                    member.__delete__(x)
                elif read(member) is not value:
                    member.__set__(x, value)

        before = {member: read(member) for member in members}
        if before:
            self._undo.append(undo)
        return list(before.values())

    def _keep_container(self, x: Any) -> None:
        """Through the built-in class's own methods, which a subclass may forbid."""
        base: Any = next(k for k in (collections.OrderedDict, *_CONTAINERS) if isinstance(x, k))
        is_dict = issubclass(base, dict)

        def contents() -> list[Any]:
            return [y for item in base.items(x) for y in item] if is_dict else [*base.__iter__(x)]

        def undo() -> None:
            if list(map(id, contents())) == list(map(id, before)):
                return
            base.clear(x)
            if is_dict:
                for key, value in zip(before[::2], before[1::2], strict=True):
                    base.__setitem__(x, key, value)
            else:
                (base.update if base is set else base.extend)(x, before)

        before = contents()
        self._undo.append(undo)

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


def _package_of(x: Any) -> str:
    kind = type(x)
    if kind is types.FunctionType:
        module = x.__globals__.get("__name__")
    elif issubclass(kind, types.ModuleType):
        module = x.__name__
    else:
        module = (x if issubclass(kind, type) else kind).__module__
    return str(module).partition(".")[0]


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES
