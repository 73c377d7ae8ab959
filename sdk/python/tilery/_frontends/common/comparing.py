"""A call in which each launch is compared between `sim` and `rtl`."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.progress import observe
from tilery._base.settings import Settings
from tilery._frontends.common.launches import CallSum
from tilery._frontends.common.runtime import BaseRuntime, Bytes, Operand, Results
from tilery._frontends.common.segment import BaseSegment
from tilery._native import Error
from tilery._report.verification import Comparison

_LISTED_NAMES = 5


class _Answered(BaseException):
    """The rest of the model need not run. It is no `Exception`, which a model might catch."""


class Comparer(BaseRuntime):
    """The model goes on from each launch with the values of `sim`. A front end adds its runtime."""

    def __init__(
        self,
        chip: Chip,
        kernel: str | None,
        waves: str | os.PathLike[str] | None,
        settings: Settings,
    ) -> None:
        if settings.num_chips != 1:
            raise _native.Error(f"the target 'rtl' is one chip, not {settings.num_chips}")
        super().__init__(chip, "sim", settings)
        self.kernel, self._waves = kernel, Path(waves) if waves else None
        self.comparison = _native.Comparison()
        self.compared = False
        self.names: list[list[str]] = []  # of each launch's kernels
        self.wave_files: list[str] = []

    def _launch(
        self,
        segment: BaseSegment[Any, Any],
        operands: Sequence[Operand],
        outputs: Sequence[Bytes] = (),
        results: Results = (),
    ) -> _native.Report:
        executable = self._executable(segment)
        self.names.append(_native.kernel_names(executable))
        if self.kernel is None:
            self._compare(executable, operands, "")
            if not self.comparison.identical():
                raise _Answered
        elif (name := self.kernel.removeprefix(f"{len(self.names)}:")) in self.names[-1]:
            self.comparison.launches = len(self.names) - 1
            self._compare(executable, operands, name)
            raise _Answered
        return super()._launch(segment, operands, outputs, results)

    def _compare(
        self, executable: _native.Executable, operands: Sequence[Operand], kernel: str
    ) -> None:
        inputs = [operand.data for operand in operands if operand.data is not None]
        waves = self._next_wave_file()
        self.comparison.append(
            _native.compare_targets(self.chip._native, executable, inputs, kernel, waves, observe)
        )
        self.compared = True

    def _next_wave_file(self) -> str:
        path = self._waves
        if path is None:
            return ""
        if self.wave_files:
            path = path.with_name(f"{path.stem}.{len(self.names)}{path.suffix}")
        self.wave_files.append(str(path))
        return str(path)


def _no_such_kernel(kernel: str, launches: list[list[str]]) -> Error:
    names = [
        f"{number}:{name}" if len(launches) > 1 else name
        for number, names in enumerate(launches, 1)
        for name in names
    ]
    nearest = difflib.get_close_matches(kernel, names, _LISTED_NAMES, cutoff=0)
    return Error(
        f"there is no kernel '{kernel}'; of the model's {len(names)}, "
        f"the nearest are {', '.join(nearest)}"
    )


def _notes(runtime: Comparer, report: _native.Report, kernel: str | None) -> list[str]:
    notes = list(report.notes)
    if kernel is not None:
        notes.append(f"Only {kernel} ran on both, as a launch of its own, from the state of sim.")
    elif len(runtime.names) > 1:
        notes.append(
            f"The model makes {len(runtime.names)} launches, each compared on the inputs that sim "
            "gave it. A number before a name is the launch."
        )
    if report.host_ops:
        notes.append(f"These ran on the host, and are not compared: {', '.join(report.host_ops)}.")
    if runtime.wave_files:
        several = runtime.chip._native.cores > 1
        each = ", with .core0, .core1 and so on before the suffix" if several else ""
        notes.append(f"The waves are in {', '.join(runtime.wave_files)}{each}.")
    return notes


def compare_call(runtime: Comparer, call: Callable[[], _native.Report]) -> Comparison:
    """`call` runs the model through `runtime`, which is closed afterwards."""
    chip, kernel, settings = runtime.chip, runtime.kernel, runtime.settings
    try:
        with CallSum(runtime.native.empty_report()) as run:
            report = call()
        runtime.native.check_mappings_used()
    except _Answered:
        report = run.report
    finally:
        runtime.close()
    if not any(runtime.names):
        raise Error("nothing of the model runs on the chip, so there is nothing to compare")
    if kernel is not None and not runtime.compared:
        raise _no_such_kernel(kernel, runtime.names)
    report.workload.options = {"chip": chip.name, "kernel": kernel, **settings.to_dict()}
    runtime.comparison.notes = [*_notes(runtime, report, kernel), *runtime.comparison.notes]
    return Comparison(runtime.comparison, report)
