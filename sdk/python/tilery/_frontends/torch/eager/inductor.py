"""Noticing `torch.compile` without `backend="tilery"`. Inductor's kernels pass no dispatch mode."""

from __future__ import annotations

import inspect
from collections.abc import Callable

from torch._C._dynamo.eval_frame import set_guard_complete_hook
from torch._dynamo.callback import callback_handler

from tilery._frontends.common import watch
from tilery._frontends.common.tally import Call, Kind
from tilery._frontends.torch.eager.left_eager import is_compile_wrapper


def _notice(_: object = None) -> None:
    frame = inspect.currentframe()
    while frame is not None and not is_compile_wrapper(frame.f_code):
        frame = frame.f_back
    # Only Inductor gives the wrapper a configuration.
    if frame is not None and getattr(frame.f_locals.get("self"), "compiler_config", None):
        cause = 'torch.compile used its default back end: pass backend="tilery".'
        watch.notice([Call("inductor", Kind.WORK, cause=cause)])


def install() -> Callable[[], None]:
    """Watches every thread, until the result is called."""

    def after_guards(cache_hit: bool) -> bool:
        if cache_hit:
            _notice()
        return cache_hit if previous is None else previous(cache_hit)

    def remove() -> None:
        set_guard_complete_hook(previous)
        if _notice in callback_handler.start_callbacks:  # torch.compiler.reset() removes it
            callback_handler.remove_start_callback(_notice)

    previous = set_guard_complete_hook(after_guards)
    callback_handler.register_start_callback(_notice)  # a first call has no guards
    return remove
