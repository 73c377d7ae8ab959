"""One call of a model as plain data that knows no chip: from the cache on disk, or captured."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tilery._base.causes import failing_as
from tilery._base.chip import Chip
from tilery._base.settings import DEFAULT_SETTINGS, Settings
from tilery._frontends.common.recording import Recorded
from tilery._frontends.common.runtime import Operand
from tilery._workloads.calls import calls_for
from tilery._workloads.capacity import check_fits_chips
from tilery._workloads.keeping.store import Store
from tilery._workloads.models.checkpoint import Checkpoint
from tilery._workloads.spec import ModelSpec, located, python_file, runs_code

# What a call's report has before any launch is added to it, besides its workload.
_HEADING = ("host_ops", "unseen_work", "notes", "samples", "samples_from")


@dataclasses.dataclass(frozen=True)
class RecordedCall:
    facts: dict[str, Any]  # as a sweep's database holds them
    # The rest is for a command's messages.
    labels: list[list[str]]  # of each graph's inputs
    has_loops: list[bool]
    notes: list[str]  # how the work differs from MODEL
    warnings: list[str]
    least_bytes: int


def record_call(
    spec: ModelSpec, chip: Chip | None = None, settings: Settings = DEFAULT_SETTINGS
) -> RecordedCall:
    """A named model that cannot fit the chips, if any are given, is refused without a capture."""
    is_new = False

    def capture() -> dict[str, Any]:
        nonlocal is_new
        is_new = True
        with _noting_warnings() as warned:
            recorded = calls_for(spec).record(spec, chip, settings.num_chips)
        return vars(_as_data(recorded, warned))

    with contextlib.ExitStack() as stack:
        model = spec.to_dict() | {"model": located(spec.model, Path())}
        if spec.model.startswith("hf:") and spec.model[3:]:
            with failing_as(f"cannot load {spec.model}"):
                model["checkpoint"] = vars(stack.enter_context(Checkpoint.pinned(spec.model[3:])))
        if runs_code(spec.model):  # whose own paths may be relative
            model["folder"] = os.getcwd()
        store = Store(model, settings.uses_cache, python_file(spec.model))
        call = RecordedCall(**store.recall("call", capture))
    if chip is not None:
        check_fits_chips(spec.model, call.least_bytes, chip, settings.num_chips)
    for message in () if is_new else call.warnings:
        warnings.warn(message, stacklevel=1)
    return call


@contextlib.contextmanager
def _noting_warnings() -> Iterator[list[str]]:
    """They are still shown as they come."""
    messages: list[str] = []
    show = warnings.showwarning

    def note(message: Warning | str, *args: Any, **kwargs: Any) -> None:
        messages.append(str(message))
        show(message, *args, **kwargs)

    warnings.showwarning = note
    try:
        yield messages
    finally:
        warnings.showwarning = show


def _as_data(recorded: Recorded, warned: list[str]) -> RecordedCall:
    heading, recorder, notes, least_bytes = recorded
    recorder.close()
    heading.add_notes(notes)
    numbers = {segment: number for number, segment in enumerate(dict(recorder.launched))}
    graphs = [
        {
            "text": segment.graph.to_text(),
            "inputs": [
                [*segment.graph.type(value), segment.keeps(port)]
                for value, port in zip(segment.graph.inputs(), segment.inputs, strict=True)
            ],
        }
        for segment in numbers
    ]
    places: dict[object, int] = {}

    def stored(operand: Operand, is_weight: bool) -> list[object]:
        place = operand.resident and places.setdefault(operand.resident, len(places))
        data = b"" if operand.data is None else operand.data.tobytes()
        return [place, is_weight, base64.b64encode(data).decode() or None]

    facts = {
        "heading": {"workload": heading.workload.to_json()}
        | {name: getattr(heading, name) for name in _HEADING},
        "graphs": graphs,
        "launches": [numbers[segment] for segment, _ in recorder.launched],
        "operands": [
            list(map(stored, operands, (port.is_weight for port in segment.inputs)))
            for segment, operands in recorder.launched
        ],
    }
    labels, has_loops = [x.labels() for x in numbers], [x.has_loops for x in numbers]
    return RecordedCall(facts, labels, has_loops, notes, warned, least_bytes)
