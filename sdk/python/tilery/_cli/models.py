"""The commands that take a MODEL: run, estimate, verify and export."""

from __future__ import annotations

import argparse
import json
import warnings

import torch

from tilery import _native, _progress
from tilery._causes import failing_as
from tilery._chip import Chip
from tilery._cli import check, outputs
from tilery._cli.drafts import drafted
from tilery._models.prepare import prepare
from tilery._models.workload import Workload
from tilery._native import Error
from tilery._recipe import ModelRecipe, describe_origin
from tilery._report import Report, describe_workload
from tilery._settings import Settings
from tilery._torch.comparing import verify_call
from tilery._torch.export import export_call
from tilery._torch.isolation import preserved, same_generators
from tilery._torch.recording import RecordingRuntime
from tilery._torch.runtime import Runtime
from tilery._torch.whole_model import estimate_call, run_call


def _eager_outputs(workload: Workload) -> list[torch.Tensor]:
    """Leaves the inputs, the model and the seed as the compiled run should find them."""
    _progress.observe("run eager PyTorch")
    with (
        torch.no_grad(),
        same_generators(),
        preserved(workload.model, workload.args, workload.kwargs),
    ):
        with failing_as("the model fails in eager PyTorch"):
            result = workload.model(*workload.args, **workload.kwargs)
        copies = [output.clone() for output in check.tensors_in(result)]
    if not copies:
        raise Error("the model returns no tensor to check")
    return copies


def _printed(report: Report, arguments: argparse.Namespace) -> str:
    describe_origin(report._native, arguments.recipe)
    return outputs.printed(report, arguments)


def checked_run(
    recipe: ModelRecipe, chip: Chip, target: str, settings: Settings, strict: bool = False
) -> Report:
    """A run with values, whose report has their check against eager PyTorch."""
    workload = prepare(recipe, True, None if target == "cpu" else chip, settings.num_chips)
    expected = _eager_outputs(workload)
    runtime = Runtime(chip, target, settings=settings)
    result, report = run_call(workload.model, workload.args, workload.kwargs, runtime, strict)
    runtime.device.check_mappings_used()
    error = check.largest_error(check.tensors_in(result), expected)
    tolerance = check.tolerance([*workload.parameters(), *workload.inputs(), *expected])
    report._native.set_check("eager PyTorch", error, tolerance)
    report._native.notes = [*report._native.notes, *workload.notes(), *check.caveats(expected)]
    return report


def run(arguments: argparse.Namespace, chip: Chip) -> tuple[str, int]:
    report = checked_run(
        arguments.recipe, chip, arguments.target, arguments.settings, arguments.strict
    )
    return _printed(report, arguments), 0 if report.to_dict()["check"]["passed"] else 1


def estimate(arguments: argparse.Namespace, chip: Chip) -> tuple[str, int]:
    runtime = RecordingRuntime(chip, arguments.settings)
    workload = prepare(arguments.recipe, False, chip, arguments.num_chips)
    report = estimate_call(workload.model, workload.args, workload.kwargs, runtime)
    report._native.notes = [*report._native.notes, *workload.notes()]
    if arguments.save_mappings is not None:
        _native.write_file(str(arguments.save_mappings), runtime.mappings(), "mappings file")
    text = _printed(report, arguments)
    if arguments.explain is None:
        return text, 0
    for note in workload.notes():  # an explanation has no notes
        warnings.warn(note, stacklevel=1)
    explanation = runtime.explain(arguments.explain)
    return explanation.to_json() if arguments.json else explanation.to_text().rstrip("\n"), 0


def verify(arguments: argparse.Namespace, chip: Chip) -> tuple[str, int]:
    workload = prepare(arguments.recipe, True, chip, arguments.num_chips)
    comparison = verify_call(
        workload.model,
        workload.args,
        workload.kwargs,
        chip,
        arguments.kernel,
        arguments.waves,
        arguments.settings,
    )
    describe_workload(comparison._report, model=arguments.model)
    comparison._native.notes = [*comparison._native.notes, *workload.notes()]
    text = json.dumps(comparison.to_dict(), indent=2) if arguments.json else str(comparison)
    return text, 0 if comparison.identical else 1


def export(arguments: argparse.Namespace) -> str:
    workload = prepare(arguments.recipe, with_values=True)
    _eager_outputs(workload)  # for a plain message, should the inputs not suit the model
    with failing_as(f"cannot export to {arguments.output}"), drafted(arguments.output) as draft:
        export_call(workload.model, workload.args, workload.kwargs, draft)
    done = f"Wrote model.graph and weights, inputs and outputs.safetensors to {arguments.output}"
    return "\n".join([done, *workload.notes()])
