"""The commands that take a MODEL: run, estimate, verify and export."""

from __future__ import annotations

import argparse
import json
import warnings

from tilery import _native
from tilery._base.causes import failing_as
from tilery._base.chip import Chip
from tilery._base.progress import observe
from tilery._cli import outputs
from tilery._cli.drafts import drafted
from tilery._frontends.torch.comparing import verify_call
from tilery._frontends.torch.execution.estimator import Estimator
from tilery._frontends.torch.export import export_call
from tilery._frontends.torch.whole_model import estimate_call
from tilery._report.formatting import as_utf8
from tilery._report.report import Report
from tilery._workloads.check import checked_run, eager_outputs
from tilery._workloads.models.prepare import prepare
from tilery._workloads.spec import describe_origin


def _printed(report: Report, arguments: argparse.Namespace) -> str:
    describe_origin(report._native, arguments.spec)
    return outputs.printed(report, arguments)


def run(arguments: argparse.Namespace, chip: Chip) -> tuple[str, int]:
    report = checked_run(
        arguments.spec, chip, arguments.target, arguments.settings, arguments.strict
    )
    return _printed(report, arguments), 0 if report._native.passed() else 1


def estimate(arguments: argparse.Namespace, chip: Chip) -> tuple[str, int]:
    runtime = Estimator(chip, arguments.settings)
    workload = prepare(arguments.spec, False, chip, arguments.num_chips)
    report = estimate_call(workload.model, workload.args, workload.kwargs, runtime)
    report._native.add_notes(workload.notes())
    if arguments.save_mappings is not None:
        _native.write_file(str(arguments.save_mappings), runtime.native.mappings(), "mappings file")
    text = _printed(report, arguments)
    if arguments.explain is None:
        return text, 0
    for note in workload.notes():  # an explanation has no notes
        warnings.warn(note, stacklevel=1)
    explanation = runtime.native.explain(arguments.explain, observe)
    return explanation.to_json() if arguments.json else explanation.to_text().rstrip("\n"), 0


def verify(arguments: argparse.Namespace, chip: Chip) -> tuple[str, int]:
    workload = prepare(arguments.spec, True, chip, arguments.num_chips)
    comparison = verify_call(
        workload.model,
        workload.args,
        workload.kwargs,
        chip,
        arguments.kernel,
        arguments.waves,
        arguments.settings,
    )
    comparison._report.workload.model = as_utf8(arguments.model)
    comparison._native.notes = [*comparison._native.notes, *workload.notes()]
    text = json.dumps(comparison.to_dict(), indent=2) if arguments.json else str(comparison)
    return text, 0 if comparison.identical else 1


def export(arguments: argparse.Namespace) -> str:
    workload = prepare(arguments.spec, with_values=True)
    eager_outputs(workload)  # for a plain message, should the inputs not suit the model
    with failing_as(f"cannot export to {arguments.output}"), drafted(arguments.output) as draft:
        export_call(workload.model, workload.args, workload.kwargs, draft)
    done = f"Wrote model.graph and weights, inputs and outputs.safetensors to {arguments.output}"
    return "\n".join([done, *workload.notes()])
