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
from tilery._report.formatting import as_utf8
from tilery._report.report import Report
from tilery._workloads import replay
from tilery._workloads.calls import calls_for
from tilery._workloads.spec import describe_origin


def _printed(report: Report, arguments: argparse.Namespace) -> str:
    describe_origin(report._native, arguments.spec)
    return outputs.printed(report, arguments)


def run(arguments: argparse.Namespace, chip: Chip) -> tuple[str, int]:
    report = calls_for(arguments.spec).checked_run(
        arguments.spec, chip, arguments.target, arguments.settings, arguments.strict
    )
    return _printed(report, arguments), 0 if report._native.passed() else 1


def estimate(arguments: argparse.Namespace, chip: Chip) -> tuple[str, int]:
    report, runtime, notes = replay.estimate(arguments.spec, chip, arguments.settings)
    if arguments.save_mappings is not None:
        _native.write_file(str(arguments.save_mappings), runtime.native.mappings(), "mappings file")
    text = _printed(report, arguments)
    if arguments.explain is None:
        return text, 0
    for note in notes:  # an explanation has no notes
        warnings.warn(note, stacklevel=1)
    explanation = runtime.native.explain(arguments.explain, observe)
    return explanation.to_json() if arguments.json else explanation.to_text().rstrip("\n"), 0


def verify(arguments: argparse.Namespace, chip: Chip) -> tuple[str, int]:
    comparison, notes = calls_for(arguments.spec).verify(
        arguments.spec, chip, arguments.kernel, arguments.waves, arguments.settings
    )
    comparison._report.workload.model = as_utf8(arguments.model)
    comparison._native.notes = [*comparison._native.notes, *notes]
    text = json.dumps(comparison.to_dict(), indent=2) if arguments.json else str(comparison)
    return text, 0 if comparison.identical else 1


def export(arguments: argparse.Namespace) -> str:
    write, notes = calls_for(arguments.spec).exporter(arguments.spec)
    with failing_as(f"cannot export to {arguments.output}"), drafted(arguments.output) as draft:
        write(draft)
    done = f"Wrote model.graph and weights, inputs and outputs.safetensors to {arguments.output}"
    return "\n".join([done, *notes])
