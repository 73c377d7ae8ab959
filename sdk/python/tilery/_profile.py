"""Adding up launches."""

from __future__ import annotations

import contextlib
import contextvars
import sys
import threading
import warnings
from collections.abc import Iterator
from types import TracebackType

from tilery import _native, _watch
from tilery._native import Error
from tilery._report import Report
from tilery._tally import Tally

_open: dict[Profile, int] = {}  # and the thread that opened each
_WATCHED_JAX = "0.10."


@contextlib.contextmanager
def _watching(tally: Tally) -> Iterator[None]:
    """Watches the frameworks that the program has imported, and imports no other."""
    with contextlib.ExitStack() as watchers:
        if sys.modules.get("torch"):
            from tilery._torch import eager as torch_eager

            watchers.enter_context(torch_eager.watching())
        # A PyTorch program may have any version of JAX beside it.
        version = getattr(sys.modules.get("jax"), "__version__", "")
        if version.startswith(_WATCHED_JAX):
            from tilery._jax import eager as jax_eager

            watchers.enter_context(jax_eager.watching())
        elif version:
            tally.remark(f"Work in JAX {version} is not watched: that needs JAX {_WATCHED_JAX}x.")
        with _watch.tallying(tally):
            yield


class Profile:
    """The launches of a `with tilery.profile()` block, and the arithmetic that ran beside them."""

    def __init__(self) -> None:
        self._sum: _native.Report | None = None
        self._conflict: Error | None = None
        self._tally = Tally()
        self._watchers = contextlib.ExitStack()

    @property
    def report(self) -> Report:
        """The sum so far. Raises `Error` if the launches were on different chips or targets."""
        if self._conflict is not None:
            raise Error(f"{self._conflict}; use a profile for each")
        with _watch.lock:
            # A copy, since later launches can change the verdict.
            report = _native.Report() + (self._sum or _native.Report())
            self._tally.annotate(report)
        return Report(report)

    def __enter__(self) -> Profile:
        self._watchers.enter_context(_watching(self._tally))
        with _watch.lock:
            _open[self] = threading.get_ident()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with _watch.lock:
            _open.pop(self, None)
        self._watchers.close()
        if kind is None and self._sum is None:
            warnings.warn(
                "nothing ran through Tilery in this profile: was the model compiled "
                'with backend="tilery", and did PyTorch capture it? fullgraph=True says why not.',
                stacklevel=2,
            )

    def _add(self, report: _native.Report) -> None:
        self._tally.launched(threading.get_ident())
        try:
            self._sum = (self._sum or _native.Report()) + report
        except Error as error:  # the model's own call should not fail for this
            self._conflict = error


def profile() -> Profile:
    """A context manager that adds up every launch made inside its block.

    PyTorch or JAX arithmetic that runs outside Tilery in the block is named in the report, and
    makes it incomplete unless it is cheap glue, such as choosing a token.

    Profiles nest. One opened on the main thread counts the launches of every thread; one opened on
    another thread counts only that thread's.
    """
    return Profile()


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
    with _watch.lock:
        for run, opener in _open.items():
            if _watch.counts_this_thread(opener):
                run._add(report)
