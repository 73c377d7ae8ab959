"""Compiling a model's steps, and timing them."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass, replace

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.progress import observe
from tilery._base.settings import Settings
from tilery._report.report import Report
from tilery._workloads.llm.graphs import Graphs
from tilery._workloads.llm.steps import Step

PACK_WEIGHTS = "compiler.pack_weights"
# Whether both phases fit together is worked out apart, so the compiler gets all the room there is.
_MAX_DRAM = 2**40


@dataclass(frozen=True)
class Program:
    executable: _native.Executable
    options: dict[str, str]
    compile_seconds: float
    was_cached: bool


class Programs:
    """Of one model, on one kind of chip."""

    def __init__(
        self, graphs: Graphs, chip: Chip, settings: Settings, compiled_for: Chip | None = None
    ) -> None:
        """They are timed on `chip`, and compiled for it unless another is given."""
        self.graphs, self.chip, self.settings = graphs, chip, settings
        self._roomy = (compiled_for or chip).replace({"dram.capacity": _MAX_DRAM})
        self._built: dict[tuple[Step, bool], Program] = {}

    def build(self, step: Step, packed: bool = False) -> Program:
        """With `packed`, the program keeps its own packed copy of the weights."""
        if (step, packed) not in self._built:
            options = self.settings.to_dict() | {PACK_WEIGHTS: json.dumps(packed)}
            runtime = replace(self.settings, texts=tuple(options.items())).open_runtime(self._roomy)
            graph = runtime.add_graph(self.graphs.of(step).graph)
            start = time.perf_counter()
            executable = runtime.executable(graph, observe)
            seconds = time.perf_counter() - start
            self._built[step, packed] = Program(executable, options, seconds, graph.was_on_disk)
        return self._built[step, packed]

    def simulate(self, step: Step, packed: bool = False, samples_layers: bool = True) -> Report:
        """One launch."""
        program, skew = self.build(step, packed), self.settings.routing_skew
        work = f"prefill of {step.prompt}" if step.prompt else f"decode at {step.context}"
        report = _native.time_main_program(
            self.chip._native,
            program.executable,
            skew,
            samples_layers,
            not step.prompt,
            observe,
            f"{work} tokens",
        )
        report.workload.options = program.options
        report.compile_seconds = program.compile_seconds
        report.cache_hits, report.cache_misses = (
            int(program.was_cached),
            int(not program.was_cached),
        )
        return Report(report)
