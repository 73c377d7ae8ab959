"""`tilery rerun`."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
from pathlib import Path

from tilery import _native
from tilery._cli.stored import opening
from tilery._native import Error
from tilery._report.formatting import columns, counted
from tilery._sweep.rerun import Run
from tilery._sweep.rerun.report import StoredReport
from tilery._sweep.rerun.sweep import rerun_sweep

FORMAT_VERSION = 1
_LISTED = 20


def rerun(arguments: argparse.Namespace) -> tuple[str, int]:
    runs, version = _runs(arguments)
    differing = [run for run in runs if run.cycles != run.stored_cycles]
    if arguments.json:
        facts = {
            "format_version": FORMAT_VERSION,
            "tilery_version": _native.version,
            "stored_version": version,
            "identical": not differing,
            "runs": [dataclasses.asdict(run) for run in runs],
        }
        return json.dumps(facts, indent=2), int(bool(differing))
    rows = [["", "stored cycles", "now", ""]]
    for run in (differing or runs)[:_LISTED]:
        now = "-" if run.cycles is None else f"{run.cycles:,}"
        rows.append([run.name, f"{run.stored_cycles:,}", now, run.reason])
    verdict = f"The same cycles in {len(runs):,} of {counted(len(runs), 'run')}."
    if differing:
        verdict = f"OTHER cycles in {len(differing):,} of {counted(len(runs), 'run')}."
        if version != _native.version:
            verdict += f" Tilery {version} stored them, and this is {_native.version}."
    return "\n".join([*columns(rows, "<>><"), verdict]), int(bool(differing))


def _runs(arguments: argparse.Namespace) -> tuple[list[Run], str]:
    path = arguments.report
    if os.path.isdir(path):
        if arguments.spec is not None:
            raise Error("a sweep's folder has its workloads; give no MODEL")
        return rerun_sweep(path, arguments.point, arguments.jobs)
    if arguments.point or arguments.jobs:
        raise Error("--point and --jobs are for the folder of a sweep")
    with opening(path) as facts:
        stored = StoredReport(facts)
    if arguments.spec is not None:
        return stored.rerun(arguments.spec, [Path()]), stored.version
    if stored.spec is None:
        raise Error(
            f"'{path}' was not made by a command, so it does not say how to build its model. "
            "Give that as MODEL, such as FILE.py:FUNCTION"
        )
    # A model's path was relative to wherever the command ran, or to a study.
    folders = [Path(), *path.absolute().parents[:2]]
    return stored.rerun(stored.spec, folders), stored.version
