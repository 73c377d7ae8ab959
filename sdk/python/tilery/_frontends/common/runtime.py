"""A device, with the programs that stay on it between calls. Each front end adds its weights."""

from __future__ import annotations

import gc
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Protocol, Self, TypeVar

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.progress import observe, shown
from tilery._base.settings import DEFAULT_SETTINGS, Settings

_Result = TypeVar("_Result")


class Launchable(Protocol):
    graph: _native.Graph


_shared: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()


class BaseRuntime:
    def __init__(
        self,
        chip: Chip,
        target: str,
        timing_only: bool = False,
        settings: Settings = DEFAULT_SETTINGS,
    ) -> None:
        self.chip, self.target, self.timing_only = chip, target, timing_only
        self.settings = settings
        with shown():
            self.device = _native.Device.open(
                chip._native, target, timing_only, observe, settings.native(), settings.num_chips
            )
        self._lock = threading.RLock()
        # Weak keys throughout: a loaded program, which holds packed copies of weights, goes
        # with its segment or with an owner that the front end chooses.
        self._executables: weakref.WeakKeyDictionary[Launchable, _native.Executable]
        self._executables = weakref.WeakKeyDictionary()
        self._programs: weakref.WeakKeyDictionary[
            Launchable, weakref.WeakKeyDictionary[object, _native.Program]
        ] = weakref.WeakKeyDictionary()
        # How often each was loaded: one that keeps losing its place keeps being set up.
        self._loads: weakref.WeakKeyDictionary[Launchable, weakref.WeakKeyDictionary[object, int]]
        self._loads = weakref.WeakKeyDictionary()

    @classmethod
    def shared(cls, chip: Chip, target: str, settings: Settings = DEFAULT_SETTINGS) -> Self:
        """A front end's functions for the same chip, target and settings share one device."""
        key = cls.__module__, chip, target, settings
        return _shared.get(key) or _shared.setdefault(key, cls(chip, target, settings=settings))

    def options(self, strict: bool) -> dict[str, object]:
        """Entries for a report's workload."""
        chosen = {"chip": self.chip.name, "target": self.target, "strict": strict}
        pinned = self.settings.mappings.decode(errors="replace").splitlines()
        options = {"options": {**chosen, **self.settings.to_dict()}}
        return {**options, "mappings": pinned} if pinned else {**options}

    def empty_report(self) -> _native.Report:
        """A report of no launches. Any sum that it joins gets this runtime's cost options."""
        return self.device.empty_report().priced(self.settings.cost)

    def unload(self, segment: Launchable) -> None:
        """Frees the device memory of a segment's program. It is loaded again when next needed."""
        with self._lock:
            self._programs.pop(segment, None)

    def close(self) -> None:
        """Frees the device now. A front end's caches may hold the runtime itself for ever."""
        with self._lock:
            self._programs.clear()
            self._executables.clear()
            del self.device

    def _making_room(self, launch: Callable[[], _Result]) -> _Result:
        """If the device's memory runs out, unloads every program and tries once more."""
        try:
            return launch()
        except _native.OutOfMemory:
            pass  # retried outside the handler, whose traceback holds the first try's buffers
        with self._lock:
            self._programs.clear()
        gc.collect()
        return launch()

    def _compile(self, segment: Launchable) -> _native.Program | None:
        """A new program, unless the segment's executable is known or the target has none."""
        if self.target == "cpu" or segment in self._executables:
            return None
        program = self.device.compile(segment.graph, observe)
        self._executables[segment] = program.executable()
        return program

    def _program(
        self, segment: Launchable, owner: object, compiled: _native.Program | None
    ) -> _native.Program:
        """The segment's program that goes with `owner`, given what `_compile` returned."""
        programs = self._programs.setdefault(segment, weakref.WeakKeyDictionary())
        if compiled or owner not in programs:
            loads = self._loads.setdefault(segment, weakref.WeakKeyDictionary())
            programs[owner] = compiled or self._load(segment, loads.get(owner, 0))
            loads[owner] = loads.get(owner, 0) + 1
        return programs[owner]

    def _load(self, segment: Launchable, earlier_loads: int) -> _native.Program:
        if segment in self._executables:
            return self.device.load(self._executables[segment], earlier_loads)
        return self.device.compile(segment.graph, observe)
