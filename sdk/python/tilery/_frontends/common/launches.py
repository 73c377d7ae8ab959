"""Passing each launch's report to the calls and the profiles that count it."""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator

from tilery import _native
from tilery._frontends.common import watch

_listeners: dict[Callable[[_native.Report], None], int] = {}  # and the thread that added each


class CallSum:
    """The launches that this thread makes for one call of Tilery's own, such as an estimate."""

    def __init__(self, empty: _native.Report) -> None:
        self.report = _native.Report() + empty

    def __enter__(self) -> CallSum:
        self._token = _calls.set((*_calls.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _calls.reset(self._token)


_calls: contextvars.ContextVar[tuple[CallSum, ...]] = contextvars.ContextVar("calls", default=())


@contextlib.contextmanager
def listening(add: Callable[[_native.Report], None]) -> Iterator[None]:
    """Passes `add` each launch that a profile opened on this thread counts."""
    with watch.lock:
        _listeners[add] = threading.get_ident()
    try:
        yield
    finally:
        with watch.lock:
            _listeners.pop(add, None)


def record(report: _native.Report) -> None:
    for call in _calls.get():
        call.report = call.report + report
    with watch.lock:
        for add, opener in _listeners.items():
            if watch.counts_this_thread(opener):
                add(report)
