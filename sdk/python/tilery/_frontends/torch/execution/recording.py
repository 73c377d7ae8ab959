"""An estimate that keeps what `--explain` and `--save-mappings` ask about afterwards."""

from __future__ import annotations

from tilery import _native
from tilery._base import progress
from tilery._base.chip import Chip
from tilery._base.settings import Settings
from tilery._frontends.common.runtime import Launchable
from tilery._frontends.torch.execution.estimator import Estimator
from tilery._frontends.torch.partition.segment import Segment
from tilery._frontends.torch.partition.stages import Values


class RecordingRuntime(Estimator):
    def __init__(self, chip: Chip, settings: Settings) -> None:
        super().__init__(chip, settings)
        self._mappings: dict[Launchable, str] = {}
        self._launches: list[tuple[_native.Graph, str, _native.Report]] = []

    def launch(self, segment: Segment, values: Values) -> _native.Report:
        report = super().launch(segment, values)
        self._launches.append((segment.graph, self._mappings[segment], report))
        return report

    def _compile(self, segment: Launchable) -> _native.Program | None:
        program = super()._compile(segment)
        if program is not None:
            self._mappings[segment] = program.mappings()
        return program

    def mappings(self) -> str:
        """The text of a mappings file with every graph that ran."""
        return _native.join_mappings(list(self._mappings.values()))

    def explain(self, kernel: str) -> _native.Explanation:
        return _native.explain(kernel, self._launches, self.device, progress.observe)
