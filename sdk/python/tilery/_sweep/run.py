"""Running a study: every point that the folder lacks."""

from __future__ import annotations

import collections
import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tilery import _native
from tilery._base import progress
from tilery._base.causes import at
from tilery._base.identity import code_identity, digest
from tilery._native import Error
from tilery._report.formatting import counted
from tilery._sweep import store
from tilery._sweep.capture import Capture, capture
from tilery._sweep.dispatch import Workers, open_workers, outcomes
from tilery._sweep.extrapolation import extrapolated
from tilery._sweep.job import ACCIDENTS, Job, Outcome, check_priceable, timed_out
from tilery._sweep.ranking import Standing, judge
from tilery._sweep.results import Sweep
from tilery._sweep.search import Grid, Optuna
from tilery._sweep.space import CHIP, Design, Position
from tilery._sweep.store import Candidate, Store
from tilery._sweep.study import Study
from tilery._sweep.workers import capture_apart
from tilery._workloads.serving.spec import ServingSpec
from tilery._workloads.spec import model_path, runs_code


def default_folder(study: Path) -> Path:
    return study.with_name(f"{study.stem}.sweep")


def inputs_of(study: Study) -> list[Path]:
    """The files that it names."""
    folder = study.path.parent
    models = (model_path(x.model, folder) for x in study.specs)
    traces = (folder / x.requests for x in study.specs if isinstance(x, ServingSpec) and x.requests)
    return [study.path, *study.space.inputs, *filter(None, models), *traces]


def run(study: Study, folder: Path, jobs: int | None, scheduler: str | None, retry: bool) -> Sweep:
    store.check_folder(folder)
    written = {os.path.realpath(folder / name) for name in store.EXPORTS}
    for path in inputs_of(study):
        if os.path.realpath(path) in written:
            raise Error(f"the results would overwrite the input '{path}'; copy it, or give --out")
    searcher = Grid(study) if study.search.method == "grid" else Optuna(study)
    with progress.shown(), open_workers(jobs, scheduler) as workers:
        captures = _capture_all(study)
        plan = _plan(study, captures, searcher.name)
        with store.writing(folder) as database:
            store.remove_exports(folder)  # or a kill would leave another study's answer
            key = database.begin(plan, study.text, captures.values())
            running = _Running(study, captures, database, key, plan, workers, retry)
            searcher.explore(running.try_chips)
            results = Sweep(folder, database, key, plan, running.ran)
            results._export()
    return results


def _capture_all(study: Study) -> dict[str, Capture]:
    """By the `repr` of each spec."""
    captures = {}
    for workload in study.workloads:
        for name, spec in {repr(x): x for x in workload.variants.values()}.items():
            with at(f"{study.path}: workload {workload.name!r}"):
                progress.announce("capture")
                make = capture_apart if runs_code(spec.model) else capture
                captures[name] = make(spec, study.path.parent)
    return captures


def _plan(study: Study, captures: Mapping[str, Capture], search: str) -> dict[str, Any]:
    """What the results are read with. Two sweeps with equal plans have the same points."""
    space = study.space
    return {
        "tilery_version": _native.version,
        "code": code_identity(),
        "inputs": space.identity(),
        "name": study.name,
        "base": next((x.text for x in space.fixed if x.key == CHIP), None),
        "set": {x.key: x.typed for x in space.fixed if x.key != CHIP},
        "remap": study.remap,
        "timeout": study.timeout,
        "search": search,
        "planned": study.chips * len(study.workloads),
        "axes": [{"name": x.name, "keys": x.keys, "values": x.labels} for x in space.axes],
        "workloads": [
            {"name": x.name, "weight": x.weight, "recipe": x.spec.to_dict()}
            for x in study.workloads
        ],
        "captures": [x.key for x in captures.values()],
        "figures": study.figures,
        "objectives": study.objectives,
        "constraints": [dataclasses.asdict(constraint) for constraint in study.constraints],
    }


class _Running:
    def __init__(
        self,
        study: Study,
        captures: Mapping[str, Capture],
        database: Store,
        sweep: str,
        plan: dict[str, Any],
        workers: Workers,
        retry: bool,
    ) -> None:
        self._study, self._captures, self._workers = study, captures, workers
        self._database, self._sweep, self._plan = database, sweep, plan
        self._to_run = ("pending", *ACCIDENTS) if retry else ("pending",)
        self._compiled_for = None if study.remap else study.space.design(()).chip.to_toml()
        self._chips = 0
        self._statuses: collections.Counter[str] = collections.Counter()
        self.ran = 0

    def try_chips(self, positions: Sequence[Position]) -> list[Standing]:
        """Returns when each of their points has an outcome in the database."""
        work: dict[str, tuple[Job, Capture]] = {}
        impossible: dict[str, Outcome] = {}
        chips: list[Candidate] = []
        for position in positions:
            if len(positions) > 1000:
                progress.observe("plan", len(chips), len(positions))
            chips.append(self._candidate(position, work, impossible))
        self._database.add_chips(self._sweep, chips, impossible)

        # Two points that are the same in every way share a job.
        points = collections.Counter(key for chip in chips for key in chip.results)
        for key, count in points.items():
            if self._stands(outcome := self._database.outcome(key)):
                work.pop(key, None)
                self._statuses[outcome.status] += count
        self._show()
        for job, outcome in outcomes(self._workers, work.values(), self._study.timeout):
            self._database.record(job, outcome)
            self._statuses[outcome.status] += points[job.key]
            self.ran += points[job.key]
            self._show()
        return [judge(self._plan, list(map(self._database.outcome, x.results))) for x in chips]

    def _stands(self, stored: Outcome) -> bool:
        had_other_timeout = stored.status == "timeout" and stored != timed_out(self._study.timeout)
        return stored.status not in self._to_run and not had_other_timeout

    def _candidate(
        self,
        position: Position,
        work: dict[str, tuple[Job, Capture]],
        impossible: dict[str, Outcome],
    ) -> Candidate:
        """Adds its points to `work`, or their outcome to `impossible`."""
        space = self._study.space
        self._chips += 1
        settings = {x.key: x.typed for x in space.settings(position)}
        quantities = {x.key: x.quantity for x in space.settings(position) if x.quantity is not None}
        values = {x.name: x.labels[i] for x, i in zip(space.axes, position, strict=True)}
        design = None
        try:
            design = space.design(position)
            check_priceable(design)
        except Error as error:
            keys = [digest(str(error))] * len(self._study.workloads)
            impossible[keys[0]] = Outcome("infeasible", str(error))
        else:
            chip, keys = design.chip.to_toml(), []
            for each in (self._captures[repr(x)] for x in self._study.specs_at(position)):
                options = design.options, design.files, self._compiled_for
                job = Job(code_identity(), each.key, chip, *options)
                keys.append(job.key)
                work[keys[-1]] = job, each
        chip_file, beyond = (_chip_file(design), extrapolated(design)) if design else (None, [])
        return Candidate(self._chips, settings, quantities, values, chip_file, beyond, keys)

    def _show(self) -> None:
        done, planned = self._statuses.total(), self._study.chips * len(self._study.workloads)
        others = [
            f"{count:,} {status}" for status, count in self._statuses.items() if status != "ok"
        ]
        remark = ", ".join([f"{done:,} of {counted(planned, 'point')}", *others])
        progress.observe("sweep", done, planned, remark)


def _chip_file(design: Design) -> str:
    options = [f"# with {key} = {json.dumps(text)}\n" for key, text in design.options.items()]
    return "".join(options) + design.chip.to_toml()
