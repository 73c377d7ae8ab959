"""Watching what JAX runs through XLA: plain `jnp` calls, and functions under `jax.jit`.

JAX has no hook for that. Its post hook misses every first call, and `debug_nans` overwrites it; a
trace of our own would fail Flax's checks of the trace level. So while a profile is open, calls are
kept off the C++ fast path, and the Python function that then runs each one is wrapped.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from jax._src import config, pjit

from tilery._frontends.common import watch
from tilery._frontends.jax.eager_calls import calls_of

_UNWATCHED = "JAX work outside Tilery may be missing: import JAX before the profile opens."
_own = threading.local()
# It is in the key of the fast path's cache alone, so nothing is traced or compiled again.
_slow_path = config.config_ext.Config("tilery_watching", False, include_in_jit_key=True)


def _install() -> Callable[[], None]:
    run = pjit._pjit_call_impl_python

    def watched(*args: Any, **params: Any) -> Any:
        results, _, *others = run(*args, **params)
        if not getattr(_own, "is_working", False):
            watch.notice(calls_of(params["jaxpr"].jaxpr))
        return results, None, *others  # without the executable, the fast path caches nothing

    def remove() -> None:
        _slow_path.set_global(False)
        pjit._pjit_call_impl_python = run

    pjit._pjit_call_impl_python = watched
    _slow_path.set_global(True)
    return remove


_hook = watch.Hook(_install)


def watching() -> contextlib.AbstractContextManager[None]:
    """Watches every thread."""
    return _hook.held()


@contextlib.contextmanager
def own_work() -> Iterator[None]:
    """Hides what Tilery does to trace, plan and run a function."""
    if not _hook.holders:
        watch.remark(_UNWATCHED)
    was_working, _own.is_working = getattr(_own, "is_working", False), True
    try:
        yield
    finally:
        _own.is_working = was_working
