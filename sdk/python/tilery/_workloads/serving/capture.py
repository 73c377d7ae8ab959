"""Capturing a server's steps as graphs."""

from __future__ import annotations

from tilery._base.causes import failing_as
from tilery._workloads.formats import NarrowTypes
from tilery._workloads.llm import survey, tracing
from tilery._workloads.llm.capture import load_weightless, quietly
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.llm.meta_runs import without_values
from tilery._workloads.serving.paged import PagedDecoder
from tilery._workloads.serving.shapes import Shape


class PagedTracer:
    def __init__(self, decoder: Decoder, dtype: str, narrow: NarrowTypes, page_tokens: int) -> None:
        self._failure = f"cannot serve {decoder.name}"
        model, self.outline = load_weightless(decoder, dtype, narrow)
        with failing_as(self._failure, also_ours=True), quietly(), without_values():
            self._model = PagedDecoder(model, page_tokens, self.outline.narrow["kv_dtype"]).eval()

    def capture(self, shape: Shape) -> str:
        """The text of the graph."""
        with failing_as(self._failure, also_ours=True), quietly():
            with without_values():
                arguments = self._model.arguments(shape)
                kinds = survey.equal_layers(self._model, arguments)
            return tracing.trace(self._model, arguments, kinds)[0].to_text()
