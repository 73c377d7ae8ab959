"""Adding up launches."""

from __future__ import annotations

import sys
import threading
import warnings
from types import TracebackType

from tilery import _native
from tilery._native import Error
from tilery._report import Report, mark_incomplete

_lock = threading.Lock()
_open: dict[Profile, int] = {}  # and the thread that opened each


def _recompile_limits_hit() -> int:
    """How many functions Dynamo has stopped compiling, and now runs eagerly."""
    dynamo = sys.modules.get("torch._dynamo.utils")
    reasons = dynamo.counters["unimplemented"] if dynamo else {}
    return sum(count for reason, count in reasons.items() if "recompile limit" in reason)


class Profile:
    """The launches of a `with tilery.profile()` block."""

    def __init__(self) -> None:
        self._sum: _native.Report | None = None
        self._conflict: Error | None = None
        self._limits_hit = 0

    @property
    def report(self) -> Report:
        """The sum so far. Raises `Error` if the launches were on different chips or targets."""
        if self._conflict is not None:
            raise Error(f"{self._conflict}; use a profile for each")
        return Report(self._sum or _native.Report())

    def __enter__(self) -> Profile:
        self._limits_hit = _recompile_limits_hit()
        with _lock:
            _open[self] = threading.get_ident()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with _lock:
            _open.pop(self, None)
        if self._sum is not None and _recompile_limits_hit() > self._limits_hit:
            reason = (
                "PyTorch reached its recompile limit. The calls it ran eagerly are not counted."
            )
            mark_incomplete(self._sum, reason)
        if kind is None and self._sum is None:
            warnings.warn(
                "nothing ran through Tilery in this profile: was the model compiled "
                'with backend="tilery", and did PyTorch capture it? fullgraph=True says why not.',
                stacklevel=2,
            )

    def _add(self, report: _native.Report) -> None:
        try:
            self._sum = (self._sum or _native.Report()) + report
        except Error as error:  # the model's own call should not fail for this
            self._conflict = error


def profile() -> Profile:
    """A context manager that adds up every launch made inside its block.

    Profiles nest. One opened on the main thread counts the launches of every thread; one opened on
    another thread counts only that thread's.
    """
    return Profile()


def record(report: _native.Report) -> None:
    watching = threading.get_ident(), threading.main_thread().ident
    with _lock:
        for run, thread in _open.items():
            if thread in watching:
                run._add(report)
