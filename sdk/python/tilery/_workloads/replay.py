"""Timing a recorded call on a chip, without its framework."""

from __future__ import annotations

import base64
import contextlib
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from tilery import _native
from tilery._base.causes import at
from tilery._base.chip import Chip
from tilery._base.progress import observe
from tilery._base.settings import Settings
from tilery._frontends.common.runtime import BaseRuntime
from tilery._report.report import Report
from tilery._workloads.calls import calls_for
from tilery._workloads.recorded_call import record_call
from tilery._workloads.spec import ModelSpec, has_ending


class CallReplay:
    """Of the `facts` of one recorded call, of any version, on any number of chips."""

    def __init__(self, facts: Mapping[str, Any]) -> None:
        self._facts = facts
        self.graphs = [_native.Graph.parse(x["text"]) for x in facts["graphs"]]

    def run(self, runtime: BaseRuntime, graphs: Sequence[_native.CachedGraph]) -> _native.Report:
        """`runtime` is a new one that only times, and `graphs` are this call's, added to it."""
        stored, native = dict(self._facts["heading"]), runtime.native
        called = _native.Workload.from_json(stored.pop("workload"))
        heading = runtime.heading(called.inputs)
        heading.workload.batch = called.batch
        for name, value in stored.items():
            setattr(heading, name, value)
        resident = functools.cache(lambda place: None if place is None else native.add_resident())
        launches = []
        for launch, number in enumerate(self._facts["launches"]):
            operands = [(resident(x), data, None) for x, data in self._operands(launch)]
            launches.append(native.launch(graphs[number], operands, [], observe))
        return _native.one_call(heading, launches)

    def _operands(self, launch: int) -> list[tuple[int | None, bytes | None]]:
        """For each, the number of its resident and its values, if it has them."""
        facts = self._facts
        if "operands" in facts:
            operands = facts["operands"][launch]
            return [(place, data and base64.b64decode(data)) for place, _, data in operands]
        # In version 1 no two launches shared a tensor, and none was given values.
        inputs = facts["graphs"][facts["launches"][launch]]["inputs"]
        return [(launch << 32 | i if x[2] else None, None) for i, x in enumerate(inputs)]


def estimate(
    spec: ModelSpec, chip: Chip, settings: Settings
) -> tuple[Report, BaseRuntime, list[str]]:
    """The runtime can explain its kernels. The notes, which the report has too, are on MODEL."""
    runtime = BaseRuntime(chip, "sim", settings, timing_only=True)
    call = record_call(spec, chip, settings)
    replay = CallReplay(call.facts)
    with at(spec.model) if has_ending(spec.model, ".onnx") else contextlib.nullcontext():
        graphs = list(map(runtime.native.add_graph, replay.graphs, call.labels))
        if _takes_loops(runtime, list(itertools.compress(graphs, call.has_loops))):
            report = replay.run(runtime, graphs)
            runtime.native.check_mappings_used()
            return Report(report), runtime, call.notes
    # Only the front end can write a loop out or leave it to the host, for this chip alone.
    made, runtime, notes = calls_for(spec).estimate(spec, chip, settings)
    made._native.add_notes(notes)
    return made, runtime, notes


def _takes_loops(runtime: BaseRuntime, graphs: Sequence[_native.CachedGraph]) -> bool:
    try:
        for graph in graphs:
            runtime.native.executable(graph, observe)
    except _native.LoopTooLarge:
        return False
    return True
