"""Compiling a model's steps, and timing them."""

from __future__ import annotations

import functools
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.progress import observe
from tilery._base.settings import Settings
from tilery._report.report import Report
from tilery._workloads.llm.graphs import Graphs
from tilery._workloads.llm.placements import placed_like
from tilery._workloads.llm.request import Request
from tilery._workloads.llm.steps import Step

PACK_WEIGHTS = "compiler.pack_weights"
# Whether both phases fit together is worked out apart, so the compiler gets all the room there is.
MAX_DRAM = 2**40


@dataclass(frozen=True)
class Program:
    executable: _native.Executable
    options: dict[str, str]
    compile_seconds: float
    was_cached: bool

    @functools.cached_property
    def weight_bytes(self) -> int:
        inputs = self.executable.inputs
        return sum(x.bytes_on_chip() for x in inputs if x.is_weight and x.stands_for < 0)

    @property
    def is_mostly_packed(self) -> bool:
        """The compiler packs nothing where there is no room, whatever it is asked."""
        return 2 * self.executable.prepared_bytes > self.weight_bytes


def compile_program(
    graph: _native.Graph,
    chip: Chip,
    settings: Settings,
    packed: bool,
    plan: _native.Plan | None,
    placements: Sequence[_native.Placement | None],
) -> Program:
    options = settings.to_dict() | {PACK_WEIGHTS: json.dumps(packed)}
    runtime = replace(settings, texts=tuple(options.items())).open_runtime(chip)
    added = runtime.add_graph(graph)
    start = time.perf_counter()
    executable = runtime.executable(added, observe, plan, placements)
    return Program(executable, options, time.perf_counter() - start, added.was_on_disk)


@dataclass(frozen=True)
class Anchor:
    """The step that settled the plan, and where the weights and the cache lie, for all others."""

    step: Step
    executable: _native.Executable


class Programs:
    """Of one model, on one kind of chip."""

    def __init__(
        self, graphs: Graphs, chip: Chip, settings: Settings, compiled_for: Chip | None = None
    ) -> None:
        """They are timed on `chip`, and compiled for it unless another is given."""
        self.graphs, self.chip, self.settings = graphs, chip, settings
        self.anchor: Anchor | None = None
        self._compiled_for = compiled_for or chip
        self._roomy = self._compiled_for.replace({"dram.capacity": MAX_DRAM})
        self._built: dict[tuple[Step, bool], Program] = {}

    def anchored(self, step: Step, plan: _native.Plan | None = None, reserved: int = 0) -> Programs:
        """Others, which all follow `step`. Without a plan, it is the best that fits the chips.

        The search leaves `reserved` bytes of shared SRAM to another step's intermediates.
        """
        other = Programs(self.graphs, self.chip, self.settings, self._compiled_for)
        chip = self._compiled_for if plan is None else self._roomy
        if reserved:
            chip = chip.replace({"shared_sram.reserved": reserved})
        # Plans are compared as they would run, and decoding runs packed where there is room.
        packed = plan is None and not step.prompt and self.may_pack
        program = self._compile(step, packed, chip, plan)
        if not packed or (program.is_mostly_packed and not reserved):
            other._built[step, packed] = program
        other.anchor = Anchor(step, program.executable)
        return other

    @property
    def may_pack(self) -> bool:
        return self.settings.to_dict()[PACK_WEIGHTS] == "true"

    def has_room_for(self, size: int) -> bool:
        return size <= self._compiled_for._native.memory_capacity

    def prefill(self, request: Request) -> Step:
        return request.prefill(self.prompt_ways)

    @property
    def prompt_ways(self) -> int:
        """The replicas and the stages of a pipeline each need prompts of their own."""
        plan = self.anchor and self.anchor.executable.plan
        return plan.dp * plan.pp if plan else 1

    def build(self, step: Step, packed: bool = False) -> Program:
        """With `packed`, the program keeps its own packed copy of the weights."""
        if (step, packed) not in self._built:
            self._built[step, packed] = (
                self._compile(step, packed, self._roomy)
                if self.anchor is None
                else self._follow(self.anchor, step, packed)
            )
        return self._built[step, packed]

    def has_built(self, step: Step, packed: bool) -> bool:
        return (step, packed) in self._built

    def _follow(self, anchor: Anchor, step: Step, packed: bool) -> Program:
        plan, same_phase = _native.Plan(anchor.executable.plan), step.prompt == anchor.step.prompt
        if not same_phase or step.batch != anchor.step.batch:
            plan.microbatches = 0
        placements = placed_like(anchor.executable, self.graphs.of(step).graph)
        program = self._compile(step, packed, self._roomy, plan, placements)
        program.executable.weighed = anchor.executable.weighed if same_phase else []
        return program

    def _compile(
        self,
        step: Step,
        packed: bool,
        chip: Chip,
        plan: _native.Plan | None = None,
        placements: Sequence[_native.Placement | None] = (),
    ) -> Program:
        graph = self.graphs.of(step).graph
        return compile_program(graph, chip, self.settings, packed, plan, placements)

    def simulate(
        self,
        step: Step,
        packed: bool = False,
        spare_sram: int = MAX_DRAM,
    ) -> Report:
        """One launch. Its weights stay in shared SRAM if they fit the bytes that are spare."""
        program, skew = self.build(step, packed), self.settings.routing_skew
        work = f"prefill of {step.prompt}" if step.prompt else f"decode at {step.context}"
        report = _native.time_main_program(
            self.chip._native,
            program.executable,
            skew,
            self.settings.shortcuts,
            not step.prompt,
            spare_sram,
            observe,
            f"{work} tokens",
            {},
            0.5,  # the median draw of routing
        )
        report.workload.options = program.options
        report.compile_seconds = program.compile_seconds
        report.cache_hits, report.cache_misses = (
            int(program.was_cached),
            int(not program.was_cached),
        )
        return Report(report)
