"""A workload as plain data: its graphs, which know no chip. `replay` times them."""

from __future__ import annotations

import dataclasses
import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilery._base.causes import plain_errors
from tilery._base.identity import digest
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.llm.estimate import check_length
from tilery._workloads.llm.graphs import Graphs
from tilery._workloads.llm.request import Request
from tilery._workloads.llm.steps import Step
from tilery._workloads.recorded_call import record_call
from tilery._workloads.spec import LlmSpec, ModelSpec, WorkloadSpec, located

FORMAT_VERSION = 3


@dataclass(frozen=True)
class Capture:
    text: str  # JSON

    @functools.cached_property
    def key(self) -> str:
        return digest(self.text)


def capture(spec: WorkloadSpec, folder: Path) -> Capture:
    """A file that the spec names is relative to `folder`."""
    if isinstance(spec, LlmSpec):
        facts = _capture_generation(spec, folder)
    else:
        facts = _capture_call(spec, folder)
    return Capture(
        json.dumps({"format_version": FORMAT_VERSION, "recipe": spec.to_dict(), **facts})
    )


def _capture_generation(spec: LlmSpec, folder: Path) -> dict[str, Any]:
    """For the largest batch that fits, which depends on the chip, workers capture further steps."""
    decoder = Decoder(spec.model, Decoder.find(located(spec.model, folder)).config)
    graphs = Graphs(decoder, spec.dtype, spec.narrow)
    request = Request(spec.input_tokens, spec.output_tokens, spec.batch or 1)
    check_length(decoder.name, graphs.outline, request)
    contexts = request.samples(graphs.outline.windows) if spec.batch else {}
    for step in [request.prefill(), request.last_step, *(Step(request.batch, n) for n in contexts)]:
        graphs.of(step)
    return {"config": decoder.config, "known": graphs.known}


def _capture_call(spec: ModelSpec, folder: Path) -> dict[str, Any]:
    with plain_errors():
        here = dataclasses.replace(spec, model=located(spec.model, folder))
        return record_call(here).facts
