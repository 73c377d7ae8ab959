"""Seeing the files, the folders and the modules that a capture reads.

Python's functions are wrapped for as long as it lasts. An audit hook would see the same, but could
never be removed, and Dynamo would try to compile it.
"""

from __future__ import annotations

import builtins
import contextlib
import io
import os
import socket
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tilery._base.causes import is_installed
from tilery._workloads.keeping.dependencies import State, is_own, names_in, state_of
from tilery._workloads.keeping.own_code import LIBRARIES

_MACHINE = ("/proc/", "/sys/", os.devnull)  # libraries ask there about the processor
_PATH_SEARCHERS = ("importlib.metadata", "importlib_metadata")
# A clock's tick, on a file system that keeps fractions of a second and on one that does not.
_FINE_TICK, _COARSE_TICK = 0.02, 2.0

_one_at_a_time = threading.RLock()


class Watch:
    """It adds up all the blocks that it has watched."""

    def __init__(self) -> None:
        self.states: dict[str, State] = {}  # each as it was before it was first touched
        self.listings: dict[str, list[str]] = {}
        self.sought: set[str] = set()
        self.loaded: dict[str, str] = {}  # the file of each module that was imported meanwhile
        self.saw_all = True
        self._made: set[str] = set()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with _one_at_a_time, contextlib.ExitStack() as stack:
            before, start = set(sys.modules), time.time_ns()
            if close := getattr(sys.modules.get("huggingface_hub"), "close_session", None):
                close()  # or a request could go unseen over a connection that is open
            for owner, name, note in self._hooks():
                stack.enter_context(_noting(owner, name, note))
            sys.meta_path.insert(0, self)
            stack.callback(sys.meta_path.remove, self)
            yield
        self._note_modules(before, start)
        # Libraries make folders for their own caches, which the next process will find there.
        self.states |= {folder: state_of(folder) for folder in self._made}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """Every import asks this first."""
        if not (path and all(is_installed(x) or is_own(x) for x in map(str, path))):
            self.sought.add(name.rpartition(".")[2])

    def _hooks(self) -> list[tuple[object, str, Callable[[Any], None]]]:
        import safetensors

        # It opens files in Rust, and each of its parts has its own name for the function.
        parts = [safetensors, *(sys.modules.get(f"safetensors.{x}") for x in ("torch", "numpy"))]
        return [
            *((owner, "open", self._touch) for owner in (builtins, io, os)),
            *((os, name, self._touch) for name in ("stat", "lstat", "access", "readlink")),
            *((os, name, self._list) for name in ("listdir", "scandir")),
            *((part, "safe_open", self._touch) for part in parts if part),
            (io, "open_code", self._touch),
            (os, "mkdir", self._make),
            (os, "chdir", self._lose_sight),
            (socket, "getaddrinfo", self._lose_sight),
        ]

    def _touch(self, given: object) -> None:
        path = _as_path(given)
        if path is None or path in self.states or path.startswith(_MACHINE) or is_own(path):
            return
        if is_installed(path) and os.path.splitext(path)[1] in ("", ".py"):
            return  # transformers reads all its sources, of which only those that it imports count
        self.states[path] = state = state_of(path)
        if len(state) > 1:
            self.saw_all &= stat.S_ISREG(state[1]) and _has_settled(path, state)

    def _list(self, given: object) -> None:
        self._touch(given)
        if (path := _as_path(given)) and self.states.get(path):  # else it is the capture's own
            self.listings.setdefault(path, names_in(path))

    def _make(self, given: object) -> None:
        self._touch(given)
        if (path := _as_path(given)) and self.states.get(path) == ():
            self._made.add(path)

    def _lose_sight(self, _: object) -> None:
        self.saw_all = False

    def _note_modules(self, before: set[str], start: int) -> None:
        """A file that has changed since it may have been imported is not the code that ran."""
        process_start = _process_start()
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            package, is_new = name.partition(".")[0], name not in before
            if not (isinstance(file, str) and os.path.isabs(file)) or is_own(file):
                continue
            if is_new or package in LIBRARIES:
                self.sought.add(package)
                if is_new:
                    self.loaded[name] = file
                if state := self.states.setdefault(file, state_of(file)):
                    self.saw_all &= state[-1] < (start if is_new else process_start)


def _process_start() -> int:
    ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.time_ns() - int(age * 1e9)


def _as_path(given: object) -> str | None:
    """A descriptor's file has been seen as it was opened."""
    return os.fsdecode(given) if isinstance(given, str | bytes | os.PathLike) else None


def _has_settled(path: str, state: State) -> bool:
    """Waits for the tick of its last change to end, since another in it would leave no trace."""
    changed = state[-1]
    tick = _FINE_TICK if changed % 10**9 else _COARSE_TICK
    if (age := (time.time_ns() - changed) / 1e9) >= tick:
        return True
    time.sleep(tick - max(age, 0))
    return state_of(path) == state


@contextlib.contextmanager
def _noting(owner: object, name: str, note: Callable[[Any], None]) -> Iterator[None]:
    """`note` gets the first argument of each call. A module may hold on to the wrapper."""
    own, is_on = getattr(owner, name), True

    def call(*args: Any, **kwargs: Any) -> Any:
        # The import path has its own check, which a new file that is no module does not trip.
        is_import = is_on and sys._getframe(1).f_globals.get("__name__") in _PATH_SEARCHERS
        if is_on and not is_import and kwargs.get("dir_fd") is None:
            named = (kwargs[key] for key in ("file", "filename", "path") if key in kwargs)
            note(args[0] if args else next(named, os.curdir))
        return own(*args, **kwargs)

    # Like a built-in function, this does not become a method if a class holds it.
    setattr(owner, name, staticmethod(call))
    try:
        yield
    finally:
        is_on = False
        setattr(owner, name, own)
