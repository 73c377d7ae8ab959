"""From the database alone: neither the study nor its models are needed."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from tilery._base import progress
from tilery._base.identity import code_identity
from tilery._native import Error
from tilery._sweep import store
from tilery._sweep.dispatch import open_workers, outcomes
from tilery._sweep.rerun import Run


def rerun_sweep(folder: Path, numbers: Sequence[int], jobs: int | None) -> tuple[list[Run], str]:
    """The points with these numbers, or all that have cycles; and the version that stored them."""
    with store.reading(folder) as database:
        sweep, plan = database.latest()
        chips = database.chips(sweep, len(plan["workloads"]))
        keys = dict(enumerate((key for chip in chips for key in chip.results), start=1))
        for number in numbers:
            if number not in keys:
                raise Error(f"there is no point {number}; the sweep has {len(keys):,}")
            if (outcome := database.outcome(keys[number])).measures is None:
                raise Error(f"point {number} has no cycles: {outcome.reason}")
        points = {
            number: (dataclasses.replace(job, code=code_identity()), measures["cycles"])
            for number in numbers or keys
            if (measures := database.outcome(keys[number]).measures)
            and (job := database.job(keys[number]))
        }
        captures = {key: database.capture(key) for key in {x.capture for x, _ in points.values()}}
    if not points:
        raise Error("no point of this sweep has cycles")
    work = {job.key: (job, captures[job.capture]) for job, _ in points.values()}
    found: dict[str, tuple[int | None, str]] = {}
    with open_workers(jobs) as workers:
        for job, outcome in outcomes(workers, work.values(), plan["timeout"]):
            measures = outcome.measures
            found[job.key] = (measures["cycles"], "") if measures else (None, outcome.reason)
            progress.observe("rerun", len(found), len(work))
    runs = [Run(f"point {n}", cycles, *found[job.key]) for n, (job, cycles) in points.items()]
    return runs, plan["tilery_version"]
