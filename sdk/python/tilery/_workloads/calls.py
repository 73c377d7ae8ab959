"""What the commands do with one call of a model, whichever front end that needs.

Each function that gives a list gives notes for its result: how the work differs from MODEL.
"""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from tilery._base import progress
from tilery._base.chip import Chip
from tilery._base.deferred import deferring
from tilery._base.settings import Settings
from tilery._frontends.common.recording import Recorded
from tilery._frontends.common.runtime import BaseRuntime
from tilery._native import Error
from tilery._report.report import Report
from tilery._report.verification import Comparison
from tilery._workloads.spec import ModelSpec, has_ending


class Calls(Protocol):
    def checked_run(
        self, spec: ModelSpec, chip: Chip, target: str, settings: Settings, strict: bool = False
    ) -> Report:
        """A run with values, whose report has their check against the framework's own."""

    def estimate(
        self, spec: ModelSpec, chip: Chip, settings: Settings
    ) -> tuple[Report, BaseRuntime, list[str]]:
        """With graphs that are made for this chip. The runtime can explain its kernels."""

    def record(self, spec: ModelSpec, chip: Chip | None, num_chips: int) -> Recorded:
        """The chips change nothing, but a model that cannot fit them may be refused early."""

    def verify(
        self,
        spec: ModelSpec,
        chip: Chip,
        kernel: str | None,
        waves: Path | None,
        settings: Settings,
    ) -> tuple[Comparison, list[str]]: ...

    def exporter(self, spec: ModelSpec) -> tuple[Callable[[Path], None], list[str]]:
        """A function that writes the graph and its tensors in a folder."""


def calls_for(spec: ModelSpec) -> Calls:
    """Imports that front end alone, which for PyTorch takes seconds."""
    if not has_ending(spec.model, ".onnx"):
        progress.announce("load")
        from tilery._workloads import torch_calls

        return torch_calls
    if importlib.util.find_spec("onnx") is None:
        raise Error(
            "an ONNX file needs the packages onnx and onnxruntime: pip install 'tilery[onnx]'"
        )
    # Importing ml_dtypes can take longer than the estimate, and most files have none of its types.
    with deferring("ml_dtypes", "onnx._mapping"):
        from tilery._workloads.onnx import calls as onnx_calls

    return onnx_calls
