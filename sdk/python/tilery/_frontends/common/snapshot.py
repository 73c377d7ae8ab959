"""The state of all that some Python objects hold and their code names, to be put back later."""

from __future__ import annotations

import collections
import functools
import gc
import random
import sys
import threading
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tilery._base.causes import is_installed

# Their code and globals are no model's state, though their objects, such as an optimiser, may be.
_LIBRARIES = sys.stdlib_module_names | {"jax", "jaxlib", "numpy", "tilery", "torch"}
# Modules whose objects other threads, or the compiler, rely on.
_MACHINERY = (
    *("asyncio", "concurrent", "importlib", "logging", "multiprocessing", "selectors", "threading"),
    *("_frozen_importlib", "_io", "jax._src", "tilery", "typing", "torch._", "torch.library"),
    *("torch.fx.experimental", "torch.fx.graph", "torch.fx.node", "torch.utils.data.dataloader"),
)
_CONTAINERS = (dict, list, set, collections.deque)
# Built-in types that hold objects in other ways than as attributes.
_HOLDERS = (
    *_CONTAINERS,
    *(tuple, frozenset, staticmethod, classmethod, property, functools.partial, types.MethodType),
)
_ABSENT = object()


class Snapshot:
    """A framework adds its own objects in `_visit_own`. Iterators and files are not restored."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._undo: list[Callable[[], object]] = []
        seen: dict[int, object] = {}  # held, so that no other object takes an id
        pending = list(roots)
        while pending:
            each = pending.pop()
            if id(each) not in seen:
                seen[id(each)] = each
                pending += self._visit(each)

    def restore(self) -> None:
        for undo in self._undo:
            undo()

    def _visit_own(self, x: Any) -> list[object] | None:
        """As `_visit`, for what is no attribute of `x`. None if it is not the framework's."""
        return None

    def _visit(self, x: Any) -> Iterable[object]:
        """Notes how to restore `x` itself, and gives what it holds."""
        kind = type(x)
        if kind is types.FunctionType:
            return self._visit_function(x)
        if kind is types.CellType:
            return self._keep_members(x, [vars(kind)["cell_contents"]])
        if issubclass(kind, type):
            return () if _is_library(x.__module__) else self._visit_class(x)
        held = self._visit_own(x)
        if held is None and (
            issubclass(kind, types.ModuleType) or str(kind.__module__).startswith(_MACHINERY)
        ):
            return ()
        held = [*(held or ()), *self._visit_opaque(x)]
        slots = [
            member
            for base in kind.__mro__
            if "__slots__" in vars(base)
            for member in vars(base).values()
            if isinstance(member, types.MemberDescriptorType)
        ]
        held += self._keep_members(x, slots)
        if kind.__dictoffset__:
            held.append(object.__getattribute__(x, "__dict__"))
        if issubclass(kind, _HOLDERS) or not _is_library(kind.__module__):
            held += gc.get_referents(x)
        return [*held, kind]

    def _visit_opaque(self, x: Any) -> list[object]:
        """Keeps the state that a built-in type has outside its attributes."""
        kind = type(x)
        if issubclass(kind, _CONTAINERS):
            self._keep_container(x)
        elif kind is np.ndarray and x.flags.writeable:
            self._undo.append(functools.partial(np.copyto, x, x.copy()))
        elif kind is random.Random:
            self._undo.append(functools.partial(x.setstate, x.getstate()))
        elif kind is np.random.RandomState:
            self._undo.append(functools.partial(x.set_state, x.get_state(legacy=False)))
        elif kind is np.random.Generator:
            self._undo.append(
                functools.partial(setattr, x.bit_generator, "state", x.bit_generator.state)
            )
        elif issubclass(kind, threading.local):
            return [x.__dict__]
        return []

    def _visit_function(self, function: types.FunctionType) -> list[object]:
        held = [
            function.__closure__,
            function.__defaults__,
            function.__kwdefaults__,
            vars(function),
        ]
        if _is_library(function.__globals__.get("__name__")):
            return list(held)
        names: set[str] = set()
        codes = [function.__code__]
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
