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
from tilery._workloads.serving.estimate import graphs_of, requests_of
from tilery._workloads.serving.spec import AnySpec, ServingSpec
from tilery._workloads.spec import LlmSpec, ModelSpec, located

FORMAT_VERSION = 4


@dataclass(frozen=True)
class Capture:
    text: str  # JSON

    @functools.cached_property
    def key(self) -> str:
        return digest(self.text)


def capture(spec: AnySpec, folder: Path) -> Capture:
    """A file that the spec names is relative to `folder`."""
    if isinstance(spec, LlmSpec):
        facts = _capture_generation(spec, folder)
    elif isinstance(spec, ServingSpec):
        facts = _capture_serving(spec, folder)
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


def _capture_serving(spec: ServingSpec, folder: Path) -> dict[str, Any]:
    """The steps follow from the chip, so workers take their graphs from the cache, or capture."""
    requests = requests_of(spec, folder)
    names = filter(None, (spec.model, spec.draft))
    decoders = [Decoder(x, Decoder.find(located(x, folder)).config) for x in names]
    for graphs in graphs_of(spec, decoders, use_cache=True):
        graphs.prepare(1 + (spec.speculate or 0) if graphs.decoder is decoders[0] else 1)
    return {"decoders": [vars(x) for x in decoders], "requests": vars(requests)}


def _capture_call(spec: ModelSpec, folder: Path) -> dict[str, Any]:
    with plain_errors():
        here = dataclasses.replace(spec, model=located(spec.model, folder))
        return record_call(here).facts
