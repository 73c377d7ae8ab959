"""From a report, or the result of generating text, and the model that it names."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tilery._base.causes import plain_errors
from tilery._base.chip import Chip
from tilery._base.settings import MAPPINGS, NUM_CHIPS, PARALLEL, PREFIXES, Settings
from tilery._native import Error
from tilery._report.facts import Facts, is_generation, phases
from tilery._report.report import Report
from tilery._sweep.capture import capture
from tilery._sweep.job import settings_from
from tilery._sweep.replay import Replay
from tilery._sweep.rerun import Run
from tilery._workloads.calls import calls_for
from tilery._workloads.replay import estimate
from tilery._workloads.spec import LlmSpec, WorkloadSpec, located, model_path, parse_spec


class StoredReport:
    def __init__(self, stored: Any) -> None:
        """Raises `Error` for what is no report with cycles."""
        if isinstance(stored, dict) and "points" in stored:
            raise Error("it is a whole sweep; give the sweep's folder")
        parts = [stored]
        if isinstance(stored, dict) and is_generation(stored):
            parts = [stored["prefill"], *filter(None, [stored.get("decode")])]
        self._reports: dict[str, Facts] = {}
        for part in parts:
            # Of generating text, the last phase has the options that were given.
            self._last = Report.from_dict(part).to_dict()
            if "chip" not in self._last:
                raise Error("it ran on no chip, and so has no cycles")
            workload = self._last["workload"]
            self._reports |= _by_phase(self._last)
        self.version: str = self._last["tilery_version"]
        self.spec = parse_spec(workload["recipe"]) if "recipe" in workload else None
        self._chip = Chip.from_dict(self._last["chip"])
        other = workload.get("compiled_for")
        self._compiled_for = Chip.from_dict(other) if other else None

    def rerun(self, spec: WorkloadSpec, folders: Sequence[Path]) -> list[Run]:
        """A file that the spec names is in the first of `folders` that has it."""
        folder = next((x for x in folders if model_path(spec.model, x)), folders[0])
        workload = self._last["workload"]
        stored = workload.get("options", {})
        options = {k: v for k, v in stored.items() if k.startswith(PREFIXES) or k == PARALLEL}
        options |= {"cost.enabled": "false", NUM_CHIPS: str(self._last["num_chips"])}
        is_pinned = "mappings" in workload and options.get(MAPPINGS)
        files = {MAPPINGS: "\n".join(workload["mappings"])} if is_pinned else {}
        with settings_from(options, files) as (settings, _):
            now = _by_phase(self._run(spec, folder, settings))
        if not now.keys() >= self._reports.keys():
            raise Error("the report is of generating text; give no MODEL")
        return [
            Run(name, report["cycles"], now[name]["cycles"], _other_work(report, now[name]))
            for name, report in self._reports.items()
        ]

    def _run(self, spec: WorkloadSpec, folder: Path, settings: Settings) -> Facts:
        if self._compiled_for or isinstance(spec, LlmSpec):
            replay = Replay(capture(spec, folder).text)
            return replay.run(self._chip, settings, self._compiled_for)
        here = dataclasses.replace(spec, model=located(spec.model, folder))
        with plain_errors():
            if self._last["timing_only"]:
                return estimate(here, self._chip, settings)[0].to_dict()
            report = calls_for(here).checked_run(here, self._chip, self._last["target"], settings)
        return report.to_dict()


def _by_phase(result: Facts) -> dict[str, Facts]:
    if is_generation(result):
        return phases(result)
    return {result["workload"].get("phase", "report"): result}


def _other_work(stored: Facts, now: Facts) -> str:
    differing = [key for key in ("launches", "flops") if stored[key] != now[key]]
    counts = [f"{stored[key]:,} {key} were stored, and this has {now[key]:,}" for key in differing]
    return f"it is other work: {counts[0]}" if counts else ""
