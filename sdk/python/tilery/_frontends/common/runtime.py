"""A front end's hold on the runtime of sdk/src/runtime/runtime.hpp, which has the contracts."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.progress import observe
from tilery._base.settings import DEFAULT_SETTINGS, Settings

if TYPE_CHECKING:  # a sweep's workers do without NumPy
    import numpy as np
    import numpy.typing as npt

    from tilery._frontends.common.segment import BaseSegment

Bytes: TypeAlias = "npt.NDArray[np.uint8]"
# For each output of a launch, a new resident if later launches may take it.
Results: TypeAlias = Sequence[_native.Resident | None]

_shared: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()


class Operand(NamedTuple):
    """An argument of a launch."""

    resident: _native.Resident | None
    data: Bytes | None
    updated: _native.Update | None = None


class BaseRuntime:
    """Each front end adds which of its tensors are residents, and what their bytes are."""

    def __init__(
        self,
        chip: Chip,
        target: str,
        settings: Settings = DEFAULT_SETTINGS,
        timing_only: bool = False,
    ) -> None:
        self.chip, self.target, self.timing_only = chip, target, timing_only
        self.settings = settings
        self.native = settings.open_runtime(chip, target, timing_only)
        self._pinned = settings.mappings.decode(errors="replace").splitlines() or None
        self._graphs: weakref.WeakKeyDictionary[BaseSegment[Any, Any], _native.CachedGraph]
        self._graphs = weakref.WeakKeyDictionary()

    @classmethod
    def shared(cls, chip: Chip, target: str, settings: Settings = DEFAULT_SETTINGS) -> Self:
        """A front end's functions for the same chip, target and settings share one device."""
        key = cls.__module__, chip, target, settings
        return _shared.get(key) or _shared.setdefault(key, cls(chip, target, settings))

    def heading(self, inputs: list[_native.Input] | None, strict: bool = False) -> _native.Report:
        """A report of no launches that says what a call asked for."""
        report = self.native.empty_report()
        chosen = {"chip": self.chip.name, "target": self.target, **self.settings.to_dict()}
        report.workload.options = {**chosen, "strict": strict}
        report.workload.inputs, report.workload.mappings = inputs, self._pinned
        return report

    def unload(self, segment: BaseSegment[Any, Any]) -> None:
        if graph := self._graphs.get(segment):
            self.native.unload(graph)

    def refuses_loops(self, segments: Iterable[BaseSegment[Any, Any]]) -> str | None:
        """Why the chip cannot run the loops of one of them. Only the compiler can tell."""
        try:
            for segment in segments:
                if segment.has_loops and self.target != "cpu":
                    self._executable(segment)
        except _native.LoopTooLarge as reason:
            return str(reason)
        return None

    def close(self) -> None:
        """Frees the device now. A front end's caches may hold this object itself for ever."""
        self._graphs.clear()
        del self.native

    def _graph(self, segment: BaseSegment[Any, Any]) -> _native.CachedGraph:
        if segment not in self._graphs:
            self._graphs.setdefault(segment, self.native.add_graph(segment.graph, segment.labels()))
        return self._graphs[segment]

    def _executable(self, segment: BaseSegment[Any, Any]) -> _native.Executable:
        return self.native.executable(self._graph(segment), observe)

    def _compile(self, segment: BaseSegment[Any, Any]) -> None:
        """Ask before making any large tensor: the compiler knows best what does not fit.

        On several chips it waits for the launch, which knows where the arguments lie.
        """
        if segment not in self._graphs and self.target != "cpu" and self.settings.num_chips == 1:
            self._executable(segment)

    def _launch(
        self,
        segment: BaseSegment[Any, Any],
        operands: Sequence[Operand],
        outputs: Sequence[Bytes] = (),
        results: Results = (),
    ) -> _native.Report:
        return self.native.launch(self._graph(segment), operands, outputs, observe, results)
