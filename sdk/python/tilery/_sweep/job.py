"""One workload on one design: all that decides a result, as plain data."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.identity import digest
from tilery._base.settings import NUM_CHIPS, Settings
from tilery._native import Error, exact
from tilery._report.facts import faults, is_serving, serving_faults
from tilery._sweep.figures import measure
from tilery._sweep.replay import Replay
from tilery._sweep.space import Design

# These say nothing of the design, so they may go away when the point is run again.
ACCIDENTS = ("crashed", "timeout")


@dataclass(frozen=True)
class Job:
    code: str  # the identity of the Tilery that is to run it
    capture: str  # its key
    chip: str  # a chip file
    options: dict[str, str]
    files: dict[str, str]
    compiled_for: str | None = None  # a chip file, if that is not `chip`

    @property
    def key(self) -> str:
        return digest(dataclasses.asdict(self))


@dataclass(frozen=True)
class Outcome:
    status: str  # ok, incomplete, infeasible, or one of ACCIDENTS
    reason: str = ""
    measures: dict[str, Any] | None = None
    report: str | None = None  # JSON


def timed_out(timeout: float) -> Outcome:
    return Outcome("timeout", f"it took longer than the timeout of {exact(timeout, 's')}")


def perform(job: Job, replay: Replay) -> Outcome:
    chip = Chip(_native.Chip.parse(job.chip))
    compiled_for = Chip(_native.Chip.parse(job.compiled_for)) if job.compiled_for else None
    try:
        with settings_from(job.options, job.files) as (settings, names):
            result = replay.run(chip, settings, compiled_for)
    except Error as error:
        return Outcome("infeasible", str(error))
    report, measures = json.dumps(result), measure(result)
    for scratch, name in names.items():
        report = report.replace(json.dumps(scratch)[1:-1], json.dumps(name)[1:-1])
    if is_serving(result) and (found := serving_faults(result)):
        status = "infeasible" if result["complete"] else "incomplete"
        return Outcome(status, " ".join([*found, result["notes"][0]]), measures, report)
    if result["complete"]:
        return Outcome("ok", "", measures, report)
    return Outcome("incomplete", " ".join(faults(result) + measures["notes"]), measures, report)


def check_priceable(design: Design) -> None:
    with settings_from(design.options, design.files) as (settings, _):
        settings.check_chip(design.chip)


@contextlib.contextmanager
def settings_from(
    options: Mapping[str, str], files: Mapping[str, str]
) -> Iterator[tuple[Settings, dict[str, str]]]:
    """Files are read from copies, since the worker may be elsewhere or the file changed by now.

    Also gives the name that each copy stands for.
    """
    with contextlib.ExitStack() as stack:
        given, names = dict(options), {}
        for key, text in files.items():
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tilery-")), key)
            copy.write_text(text, encoding="utf-8")
            names[str(copy)], given[key] = given[key], str(copy)
        try:
            count = int(given.pop(NUM_CHIPS, 1))
            yield Settings.parse(given, count), names
        except Error as error:
            message = str(error)
            for scratch, name in names.items():
                message = message.replace(scratch, name)
            raise Error(message) from None
