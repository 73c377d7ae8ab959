"""Timing a capture on a chip, without PyTorch, to the cycles of the command for it."""

from __future__ import annotations

import itertools
import json
from collections.abc import Hashable
from typing import Any

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.progress import observe
from tilery._base.settings import Settings
from tilery._frontends.common.runtime import BaseRuntime
from tilery._report.report import Report
from tilery._sweep.capture import FORMAT_VERSION
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.llm.estimate import estimate_llm
from tilery._workloads.llm.graphs import Graphs
from tilery._workloads.replay import CallReplay
from tilery._workloads.rivals.table import Rivals
from tilery._workloads.serving.estimate import estimate_serving, graphs_of
from tilery._workloads.serving.requests import Requests
from tilery._workloads.serving.spec import ServingSpec, parse_any
from tilery._workloads.spec import LlmSpec, describe_origin


class Replay:
    """Of one capture, on any number of chips."""

    def __init__(self, text: str) -> None:
        facts = json.loads(text)
        if (version := facts.get("format_version", 1)) > FORMAT_VERSION:
            raise _native.Error(
                f"a capture is of version {version}, and this Tilery reads up to {FORMAT_VERSION}"
            )
        self._spec = spec = parse_any(facts["recipe"])
        if isinstance(spec, LlmSpec):
            decoder = Decoder(spec.model, facts["config"])
            self._graphs = Graphs(decoder, spec.dtype, spec.narrow)
            self._graphs.known = facts["known"]
        elif isinstance(spec, ServingSpec):
            decoders = [Decoder(**fields) for fields in facts["decoders"]]
            self._served = graphs_of(spec, decoders, use_cache=True), Requests(**facts["requests"])
        else:
            self._call = CallReplay(facts)
        self._built: dict[Hashable, list[_native.Executable]] = {}

    def run(self, chip: Chip, settings: Settings, compiled_for: Chip | None) -> dict[str, Any]:
        """What the command would print with --json. Raises `Error` if it cannot run there."""
        spec = self._spec
        if isinstance(spec, LlmSpec):
            lengths = spec.input_tokens, spec.output_tokens, spec.batch
            return estimate_llm(self._graphs, chip, *lengths, settings, compiled_for).to_dict()
        if isinstance(spec, ServingSpec):
            return estimate_serving(spec, *self._served, chip, settings, Rivals.load()).to_dict()
        built = [] if compiled_for is None else self._build(compiled_for, settings)
        runtime = BaseRuntime(chip, "sim", settings, timing_only=True)
        graphs = [
            runtime.native.add_graph(graph, executable=executable)
            for graph, executable in itertools.zip_longest(self._call.graphs, built)
        ]
        report = self._call.run(runtime, graphs)
        describe_origin(report, spec, compiled_for)
        if compiled_for is None:
            runtime.native.check_mappings_used()
        return Report(report).to_dict()

    def _build(self, chip: Chip, settings: Settings) -> list[_native.Executable]:
        key = chip, settings.mappings, settings.texts, settings.num_chips
        if key not in self._built:
            runtime = settings.open_runtime(chip)
            built = [runtime.executable(runtime.add_graph(x), observe) for x in self._call.graphs]
            runtime.check_mappings_used()
            self._built = {key: built}
        return self._built[key]
