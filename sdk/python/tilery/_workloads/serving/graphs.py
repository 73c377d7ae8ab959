"""The graphs of a model's steps, from the cache on disk or else captured."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

from tilery import _native
from tilery._base import progress
from tilery._base.identity import digest
from tilery._workloads.formats import NarrowTypes
from tilery._workloads.keeping.store import Store
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.llm.graphs import announce_loading
from tilery._workloads.llm.steps import Outline
from tilery._workloads.serving.shapes import Shape
from tilery._workloads.serving.template import Template, generalise, traced_shapes

if TYPE_CHECKING:
    from tilery._workloads.serving.capture import PagedTracer

_FEW_EXPERTS = 32


class StepGraphs:
    """They know no chip and no plan, so one of these can serve many estimates."""

    def __init__(
        self, decoder: Decoder, dtype: str, narrow: NarrowTypes, page_tokens: int, use_cache: bool
    ) -> None:
        self.decoder, self.dtype, self.narrow = decoder, dtype, narrow
        self.page_tokens = page_tokens
        model = [decoder.config or decoder.name, dtype, vars(narrow), page_tokens]
        self._store = Store(model, use_cache)
        self._templates: dict[Shape, tuple[Template | None, str]] = {}

    @functools.cached_property
    def outline(self) -> Outline:
        return Outline(**self._store.recall("outline", lambda: vars(self._tracer.outline)))

    @property
    def has_few_experts(self) -> bool:
        return 0 < self.outline.experts <= _FEW_EXPERTS

    def prepare(self, decode_tokens: int) -> None:
        """Captures each form of step, so that the cache has them, and any error comes now."""
        for decodes, rows in (1, 0), (0, 1), (1, 1):
            self._template(Shape(1, decodes, rows, 1, 1, 1, decode_tokens))

    def of(self, shape: Shape) -> _native.Graph:
        return _native.Graph.parse(self.text(shape))

    def text(self, shape: Shape) -> str:
        if template := self._template(shape)[0]:
            return template.fill(shape)
        return self._store.recall(repr(shape), lambda: self._capture(shape))

    def identity(self, shape: Shape) -> str:
        """Equal only for equal graphs."""
        return digest([self._template(shape)[1], repr(shape)])

    def _template(self, shape: Shape) -> tuple[Template | None, str]:
        """With a digest of what was traced."""
        shapes = traced_shapes(shape)

        def trace() -> dict[str, Any]:
            first, second = map(self._capture, shapes)
            found = generalise(shapes, (first, second))
            return {"template": found and dataclasses.asdict(found), "digest": digest(first)}

        if shapes[0] not in self._templates:
            kept = self._store.recall(f"template of {shapes[0]}", trace)
            template = kept["template"] and Template(**kept["template"])
            self._templates[shapes[0]] = template, kept["digest"]
        return self._templates[shapes[0]]

    def _capture(self, shape: Shape) -> str:
        progress.announce("capture")
        return self._tracer.capture(shape)

    @functools.cached_property
    def _tracer(self) -> PagedTracer:
        announce_loading()
        from tilery._workloads.serving.capture import PagedTracer

        return PagedTracer(self.decoder, self.dtype, self.narrow, self.page_tokens)
