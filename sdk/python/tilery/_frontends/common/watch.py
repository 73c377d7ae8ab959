"""Passing launches, and what the front ends see outside Tilery, to the open profiles' tallies."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence

from tilery import _native
from tilery._frontends.common.tally import Call, Tally

# It guards the open profiles and their tallies. A finaliser may run an operator while it is held.
lock = threading.RLock()
# So does a forked data loader, which must not inherit the lock from another thread.
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

_open: dict[Tally, int] = {}  # and the thread that opened each


class Hook:
    """Something installed in a framework while any profile holds it, whichever leaves first."""

    def __init__(self, install: Callable[[], Callable[[], None]]) -> None:
        """`install` returns what removes it."""
        self._install = install
        self.holders = 0

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with lock:
            if not self.holders:
                self._remove = self._install()
            self.holders += 1
        try:
            yield
        finally:
            with lock:
                self.holders -= 1
                if not self.holders:
                    self._remove()


@contextlib.contextmanager
def tallying(tally: Tally) -> Iterator[None]:
    with lock:
        _open[tally] = threading.get_ident()
    try:
        yield
    finally:
        with lock:
            _open.pop(tally, None)


def is_wanted() -> bool:
    return bool(_open)


def _tallies() -> list[Tally]:
    """A profile covers the thread that opened it and, if that is the main one, every other."""
    openers = threading.get_ident(), threading.main_thread().ident
    return [tally for tally, opener in _open.items() if opener in openers]


def launched(report: _native.Report) -> None:
    with lock:
        for tally in _tallies():
            tally.launched(report, threading.get_ident())


def notice(calls: Sequence[Call]) -> None:
    thread = threading.get_ident()
    with lock:
        for tally in _tallies():
            for call in calls:
                tally.add(call, thread)


def remark(note: str) -> None:
    with lock:
        for tally in _tallies():
            tally.remark(note)
