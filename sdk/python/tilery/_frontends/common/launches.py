"""Passing each launch's report to the calls and the profiles that count it."""

from __future__ import annotations

import contextvars

from tilery import _native
from tilery._frontends.common import watch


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


def record(report: _native.Report) -> None:
    for call in _calls.get():
        call.report = call.report + report
    watch.launched(report)
