"""What the commands do with a PyTorch model. `tilery._workloads.calls` has the contracts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

import torch

from tilery._base.chip import Chip
from tilery._base.settings import Settings
from tilery._frontends.common.recording import Recorded
from tilery._frontends.common.runtime import BaseRuntime
from tilery._frontends.torch.comparing import verify_call
from tilery._frontends.torch.execution.estimator import Estimator
from tilery._frontends.torch.export import export_call
from tilery._frontends.torch.one_graph import Recorder
from tilery._frontends.torch.whole_model import estimate_call
from tilery._report.report import Report
from tilery._report.verification import Comparison
from tilery._workloads.check import checked_run, eager_outputs
from tilery._workloads.models.prepare import prepare
from tilery._workloads.spec import ModelSpec

__all__ = ["checked_run", "estimate", "exporter", "record", "verify"]


def estimate(
    spec: ModelSpec, chip: Chip, settings: Settings
) -> tuple[Report, BaseRuntime, list[str]]:
    runtime = Estimator(chip, settings)
    workload = prepare(spec, False, chip, settings.num_chips)
    report = estimate_call(workload.model, workload.args, workload.kwargs, runtime)
    return report, runtime, workload.notes()


def record(spec: ModelSpec, chip: Chip | None, num_chips: int) -> Recorded:
    recorder = Recorder()
    with torch.random.fork_rng():
        workload = prepare(spec, False, chip, num_chips)
        report = estimate_call(workload.model, workload.args, workload.kwargs, recorder)
    return Recorded(report._native, recorder, workload.notes(), workload.least_bytes)


def verify(
    spec: ModelSpec, chip: Chip, kernel: str | None, waves: Path | None, settings: Settings
) -> tuple[Comparison, list[str]]:
    workload = prepare(spec, True, chip, settings.num_chips)
    call = workload.model, workload.args, workload.kwargs
    return verify_call(*call, chip, kernel, waves, settings), workload.notes()


def exporter(spec: ModelSpec) -> tuple[Callable[[Path], None], list[str]]:
    workload = prepare(spec, with_values=True)
    eager_outputs(workload)  # for a plain message, should the inputs not suit the model
    call = workload.model, workload.args, workload.kwargs
    return functools.partial(export_call, *call), workload.notes()
