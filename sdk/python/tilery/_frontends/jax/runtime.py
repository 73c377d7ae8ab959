"""JAX's arrays as the arguments and results of launches. Closed-over constants are weights."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.settings import Settings
from tilery._frontends.common.runtime import BaseRuntime, Operand
from tilery._frontends.jax.dtypes import as_bytes, empty_bytes, from_bytes
from tilery._frontends.jax.nodes import Value
from tilery._frontends.jax.segment import Segment


@dataclass(eq=False)
class _Weight:
    origin: object  # held so that nothing else takes its id
    resident: _native.Resident


@dataclass
class Handover:
    """A call's arguments that earlier calls gave, and its results, which later ones may take."""

    taken: dict[Value, _native.Resident] = field(default_factory=dict)
    made: dict[Value, _native.Resident] = field(default_factory=dict)


class Runtime(BaseRuntime):
    def __init__(
        self, chip: Chip, target: str, settings: Settings, timing_only: bool = False
    ) -> None:
        super().__init__(chip, target, settings, timing_only)
        # A weight stays for as long as any plan uses it.
        self._weights: weakref.WeakKeyDictionary[Value, _Weight] = weakref.WeakKeyDictionary()
        self._by_origin: weakref.WeakValueDictionary[int, _Weight] = weakref.WeakValueDictionary()
        self._results: dict[int, _native.Resident] = {}  # by the ids of their arrays

    def close(self) -> None:
        self._weights.clear()
        self._results.clear()
        super().close()

    def follow(self, array: Any, result: _native.Resident) -> None:
        """For as long as the array lives."""
        self._results[id(array)] = result
        weakref.finalize(array, self._results.pop, id(array), None)

    def result_in(self, array: object) -> _native.Resident | None:
        return self._results.get(id(array))

    def launch(
        self, segment: Segment, inputs: Sequence[Any], handover: Handover
    ) -> tuple[list[Any], _native.Report]:
        """In an estimate an input is None if it has no values, as all the outputs are."""
        self._compile(segment)
        if self.timing_only:
            steering = zip(inputs, segment.graph.steering_inputs(), strict=True)
            inputs = [data if steers else None for data, steers in steering]
        operands = [
            Operand(
                handover.taken.get(value) or self._resident(value),
                None if data is None else as_bytes(data, value.aval),
            )
            for value, data in zip(segment.inputs, inputs, strict=True)
        ]
        results = [self.native.add_resident(is_immutable=True) for _ in segment.outputs]
        handover.made.update(zip(segment.outputs, results, strict=True))
        if self.timing_only:
            return [None] * len(segment.outputs), self._launch(segment, operands, (), results)
        avals = [value.aval for value in segment.outputs]
        outputs = list(map(empty_bytes, avals))
        report = self._launch(segment, operands, outputs, results)
        return list(map(from_bytes, outputs, avals)), report

    def _resident(self, value: Value) -> _native.Resident | None:
        if value.known is None:
            return None
        if value not in self._weights:
            # Plans share a JAX array, which cannot change. A NumPy array may have by the next call.
            is_shared = self.timing_only or isinstance(value.known, jax.Array)
            origin = value.known if is_shared else object()
            # An estimate compares what it is given, since only some launches need the values.
            weight = _Weight(origin, self.native.add_resident(is_immutable=not self.timing_only))
            self._weights.setdefault(value, self._by_origin.setdefault(id(origin), weight))
        return self._weights[value].resident
