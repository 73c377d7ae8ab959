"""Watching PyTorch's eager operators, with one dispatch mode on each watched thread."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack, _pop_mode, _push_mode

from tilery._frontends.common import watch
from tilery._frontends.torch.aten.modes import EagerMode
from tilery._frontends.torch.eager import inductor
from tilery._frontends.torch.eager.calls import describe, is_composite, tensors_in

_Key = torch._C.DispatchKey
_LAZY_VIEW_KEYS = (_Key.Conjugate, _Key.Negative, _Key.ZeroTensor)
_FUSED_LAYERS = (
    torch.ops.aten._native_multi_head_attention.default,
    torch.ops.aten._transformer_encoder_layer_fwd.default,
)
_UNWATCHED = (
    "PyTorch work outside Tilery may be missing: a launch came from a thread that started before "
    "the profile, or PyTorch was imported after it opened. Open a profile in that thread, after "
    "the import."
)


class _Watcher(EagerMode):
    """It is pushed and not entered: `__enter__` sets flags that all threads share."""

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        inputs = tensors_in((*args, *kwargs.values()))
        with _callers_keys(func):
            if is_composite(func, inputs):  # as under inference_mode: its parts say what it is
                _push_mode(self)
                try:
                    return func._op_dk(_Key.CompositeImplicitAutograd, *args, **kwargs)
                finally:
                    _pop_mode()
            result = func(*args, **kwargs)
        if watch.is_wanted() and (call := describe(func, args, kwargs, inputs, result)):
            watch.notice([call])
        return result


def _callers_keys(func: Any) -> Any:
    """PyTorch turns keys off around a mode, but kernels that call other operators rely on some."""
    keys = list(_LAZY_VIEW_KEYS)
    if getattr(func, "namespace", "aten") != "aten" or func in _FUSED_LAYERS:
        with torch.overrides.enable_reentrant_dispatch():
            keys += [_Key.AutocastCPU] if torch.is_autocast_enabled("cpu") else []
    excluded = torch._C._dispatch_tls_local_exclude_set()
    for key in keys:
        excluded = excluded.remove(key)
    return torch._C._ForceDispatchKeyGuard(torch._C._dispatch_tls_local_include_set(), excluded)


def _position() -> int | None:
    """How many modes lie above this thread's watcher, if it has one."""
    modes = reversed(_get_current_dispatch_mode_stack())
    return next((n for n, mode in enumerate(modes) if isinstance(mode, _Watcher)), None)


@contextlib.contextmanager
def _beneath(count: int) -> Iterator[None]:
    above = [_pop_mode() for _ in range(count)]
    try:
        yield
    finally:
        for mode in reversed(above):
            _push_mode(mode)


def _install_watcher() -> Callable[[], None]:
    def remove() -> None:
        if (position := _position()) is not None:
            with _beneath(position):
                _pop_mode()

    _push_mode(_Watcher())
    return remove


class _Thread(threading.local):
    def __init__(self) -> None:
        self.watcher = watch.Hook(_install_watcher)
        self.hold: _HoldUntilExit | None = None


_thread = _Thread()


class _HoldUntilExit:
    """Only a thread can remove its own mode, so one started in a profile keeps it until it ends.

    It must go then: PyTorch would free it too late, when Python may be shutting down.
    """

    def __init__(self) -> None:
        self._owner = threading.get_ident()
        self._remove = _install_watcher()

    # A fork, and the end of the process, free this from another thread.
    def __del__(self, this_thread: Callable[[], int] = threading.get_ident) -> None:
        if self._owner == this_thread():
            self._remove()


def _install_in_new_threads() -> Callable[[], None]:
    previous = threading.getprofile()

    def start(frame: FrameType, event: Any, argument: Any) -> None:
        sys.setprofile(previous)
        if _thread.hold is None:
            _thread.hold = _HoldUntilExit()
        if previous is not None:
            previous(frame, event, argument)

    def remove() -> None:
        if threading.getprofile() is start:
            threading.setprofile(previous)

    threading.setprofile(start)
    return remove


_new_threads, _inductor = watch.Hook(_install_in_new_threads), watch.Hook(inductor.install)


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Watches this thread and, if it is the main one, the threads that start meanwhile."""
    with contextlib.ExitStack() as hooks:
        hooks.enter_context(_inductor.held())
        if _thread.hold is None:
            hooks.enter_context(_thread.watcher.held())
        if threading.current_thread() is threading.main_thread():
            hooks.enter_context(_new_threads.held())
        yield


@contextlib.contextmanager
def own_work() -> Iterator[None]:
    """Hides what Tilery's runtime does for a launch. The user's own modes stay."""
    position = _position()
    if position is None:
        if not (_thread.hold or _thread.watcher.holders):
            watch.remark(_UNWATCHED)
        yield
        return
    with _beneath(position):
        watcher = _pop_mode()
    try:
        yield
    finally:
        with _beneath(position):
            _push_mode(watcher)
