"""Timing a capture on a chip, without PyTorch, to the cycles of the command for it."""

from __future__ import annotations

import base64
import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.progress import observe
from tilery._base.settings import Settings
from tilery._frontends.common.timing import Operand, TimingRuntime
from tilery._report.report import Report, describe_workload, one_call
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.llm.estimate import estimate_llm
from tilery._workloads.llm.graphs import Graphs
from tilery._workloads.spec import LlmSpec, describe_origin, parse_spec


@dataclass(eq=False)
class _Segment:
    graph: _native.Graph


class _Runtime(TimingRuntime):
    def __init__(
        self, chip: Chip, settings: Settings, built: Mapping[_Segment, _native.Executable]
    ) -> None:
        super().__init__(chip, settings)
        for segment, executable in built.items():
            self._executables[segment] = executable


def _operands(facts: Mapping[str, Any], launch: int) -> list[Operand]:
    number = facts["launches"][launch]
    inputs = facts["graphs"][number]["inputs"]
    if facts.get("format_version", 1) >= 2:
        details = facts["operands"][launch]
    else:  # no two launches shared a tensor, and none was given values
        details = [[launch << 32 | i if x[2] else None, False, None] for i, x in enumerate(inputs)]
    return [
        Operand(dtype, shape, place, is_weight, data and base64.b64decode(data))
        for (dtype, shape, _), (place, is_weight, data) in zip(inputs, details, strict=True)
    ]


class Replay:
    """Of one capture, on any number of chips."""

    def __init__(self, text: str) -> None:
        self._facts = facts = json.loads(text)
        self._spec = spec = parse_spec(facts["recipe"])
        if isinstance(spec, LlmSpec):
            decoder = Decoder(spec.model, facts["config"])
            self._graphs = Graphs(decoder, spec.dtype, spec.weight_dtype == "int8")
            self._graphs.known = facts["known"]
        else:
            self._segments = [_Segment(_native.Graph.parse(x["text"])) for x in facts["graphs"]]
        self._built: dict[Hashable, dict[_Segment, _native.Executable]] = {}

    def run(self, chip: Chip, settings: Settings, compiled_for: Chip | None) -> dict[str, Any]:
        """What the command would print with --json. Raises `Error` if it cannot run there."""
        spec = self._spec
        if isinstance(spec, LlmSpec):
            lengths = spec.input_tokens, spec.output_tokens, spec.batch
            return estimate_llm(self._graphs, chip, *lengths, settings, compiled_for).to_dict()
        built = {} if compiled_for is None else self._build(compiled_for, settings)
        runtime = _Runtime(chip, settings, built)
        heading = runtime.empty_report()
        for name, value in self._facts["heading"].items():
            setattr(heading, name, value)
        describe_workload(heading, **runtime.options(strict=False))
        describe_origin(heading, spec, compiled_for)
        launches = [
            runtime.time(self._segments[number], _operands(self._facts, launch))
            for launch, number in enumerate(self._facts["launches"])
        ]
        if compiled_for is None:
            runtime.device.check_mappings_used()
        return Report(one_call(heading, launches)).to_dict()

    def _build(self, chip: Chip, settings: Settings) -> dict[_Segment, _native.Executable]:
        key = chip, settings.mappings, settings.texts, settings.num_chips
        if key not in self._built:
            device = _Runtime(chip, settings, {}).device
            built = {x: _native.build(device, x.graph, observe)[0] for x in self._segments}
            device.check_mappings_used()
            self._built = {key: built}
        return self._built[key]
