"""What the commands do with an ONNX file. `tilery._workloads.calls` has the contracts."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tilery import _native
from tilery._base.causes import failing_as
from tilery._base.chip import Chip
from tilery._base.settings import DEFAULT_SETTINGS, Settings
from tilery._frontends.common.recording import Recorded, Recording
from tilery._frontends.common.runtime import BaseRuntime
from tilery._frontends.onnx import api
from tilery._frontends.onnx.dtypes import WIDE_FLOATS, numpy_type
from tilery._frontends.onnx.file import MissingDataError, ModelFile, is_external
from tilery._frontends.onnx.lowerings import Options
from tilery._frontends.onnx.nodes import RANDOM, Data
from tilery._frontends.onnx.runtime import Runtime
from tilery._native import Error
from tilery._report.report import Report
from tilery._report.verification import Comparison
from tilery._workloads import tolerances
from tilery._workloads.onnx.inputs import add_samples, shaped_inputs
from tilery._workloads.onnx.narrow import narrowed
from tilery._workloads.onnx.reference import Reference, rounds_activations
from tilery._workloads.spec import ModelSpec
from tilery._workloads.tolerances import largest_error

_QDQ = ("QuantizeLinear", "DequantizeLinear")


@dataclass(frozen=True)
class _Prepared:
    call: api.ModelCall
    notes: list[str]
    unrounded: ModelFile | None  # if the flags have made anything narrow


@contextlib.contextmanager
def _prepared(spec: ModelSpec, with_values: bool) -> Iterator[_Prepared]:
    """Whatever goes wrong within is put down to the file."""
    with failing_as(spec.model, also_ours=True):
        if spec.kv_dtype:
            raise Error(
                "--kv-dtype does not apply to an ONNX file, which keeps its cache as exported"
            )
        file, floats = ModelFile(Path(spec.model)), WIDE_FLOATS.get(spec.dtype or "")
        inputs, notes = shaped_inputs(file, spec.batch, spec.inputs)
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        drawn = sum(x.size for x in inputs if with_values or x.dtype.kind != "f")
        if 16 * drawn > memory:  # each is drawn in 8 bytes, converted and sent
            raise Error(f"its inputs, of {drawn:,} elements, do not fit this computer's memory")
        notes += _check_data(file, with_values)
        add_samples(file, inputs, floats, with_values)
        unrounded = None
        if spec.weight_dtype or spec.activation_dtype:
            unrounded, (file, more) = file, narrowed(file, spec.narrow)
            notes += more
        yield _Prepared(api.ModelCall(file, inputs, Options(floats)), notes, unrounded)


def _check_data(file: ModelFile, is_needed: bool) -> list[str]:
    """Refuses external data that is missing, or notes it if that could move an estimate."""
    nodes = [node for body in file.bodies() for node in body.node]
    zero_points = {x for node in nodes if node.op_type in _QDQ for x in node.input[2:]}
    for tensor in filter(is_external, file.tensors()):
        try:
            file.locate(tensor)
        except MissingDataError:
            if is_needed:
                raise
            if math.prod(tensor.dims) == 1 or tensor.name in zero_points:
                return [
                    f"The data of scalars or zero points, such as {tensor.name}, is missing. They "
                    "are timed as tensors, so a run may take fewer cycles."
                ]
    return []


def checked_run(
    spec: ModelSpec, chip: Chip, target: str, settings: Settings, strict: bool = False
) -> Report:
    with _prepared(spec, with_values=True) as prepared:
        call, runtime = prepared.call, Runtime(chip, target, settings)
        actual, report, draws = api.run_call(call, runtime, strict)
        runtime.native.check_mappings_used()
        runtime.close()
        reference = Reference(call, draws)
        expected, notes = reference.outputs(), prepared.notes
        allowed = _tolerance(call, expected)
        if rounds_activations(call.file):
            allowed, note = tolerances.with_flips(
                allowed,
                lambda noise, seed: largest_error(reference.outputs(noise, seed), expected),
                reference.name,
            )
            notes.append(note)
        report.set_check(reference.name, largest_error(actual, expected), allowed)
        if prepared.unrounded is not None:
            wide = Reference(replace(call, file=prepared.unrounded), draws).outputs()
            tolerances.add_loss(report, largest_error(actual, wide))
        report.add_notes([*notes, *reference.notes, *_caveats(call.file, reference, expected)])
        return Report(report)


def _tolerance(call: api.ModelCall, expected: Sequence[Data]) -> float:
    """For the least precise type among the weights, inputs and outputs."""
    dtypes = [numpy_type(tensor.data_type) for tensor in call.file.tensors()]
    dtypes += [*(value.dtype for value in call.inputs), *(x.dtype for x in expected)]
    return tolerances.tolerance([call.options.floats, *(WIDE_FLOATS.get(x.name) for x in dtypes)])


def _caveats(file: ModelFile, reference: Reference, expected: Sequence[Data]) -> list[str]:
    notes = tolerances.caveats(expected, reference.name)
    random = f"The model draws random numbers, and {reference.name} draws others."
    nodes = (node for body in file.bodies() for node in body.node if node.op_type in RANDOM)
    return notes if all(node.output[0] in reference.draws for node in nodes) else [*notes, random]


def _estimated(spec: ModelSpec, runtime: Runtime) -> tuple[_native.Report, list[str]]:
    with _prepared(spec, with_values=False) as prepared:
        report = api.run_call(prepared.call, runtime).report
        runtime.native.check_mappings_used()
        return report, prepared.notes


def estimate(
    spec: ModelSpec, chip: Chip, settings: Settings
) -> tuple[Report, BaseRuntime, list[str]]:
    runtime = Runtime(chip, "sim", settings, timing_only=True)
    report, notes = _estimated(spec, runtime)
    return Report(report), runtime, notes


class _Recorder(Recording, Runtime):
    def __init__(self) -> None:
        super().__init__("sim", DEFAULT_SETTINGS, True)


def record(spec: ModelSpec, chip: Chip | None, num_chips: int) -> Recorded:
    recorder = _Recorder()
    report, notes = _estimated(spec, recorder)
    return Recorded(report, recorder, notes)


def verify(
    spec: ModelSpec, chip: Chip, kernel: str | None, waves: Path | None, settings: Settings
) -> tuple[Comparison, list[str]]:
    with _prepared(spec, with_values=True) as prepared:
        return api.verify_call(prepared.call, chip, kernel, waves, settings), prepared.notes


def exporter(spec: ModelSpec) -> tuple[Callable[[Path], None], list[str]]:
    with _prepared(spec, with_values=True) as prepared:
        call = prepared.call
        segment = api.one_segment(call)
        expected = Reference(call).outputs()
    return lambda folder: api.save(segment, expected, folder), prepared.notes
