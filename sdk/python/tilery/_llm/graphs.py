"""A cut-down decoder's graphs, from the cache on disk or else captured."""

from __future__ import annotations

import dataclasses
import functools
import importlib.metadata
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tilery import _native, _progress
from tilery._identity import code_identity
from tilery._llm.decoder import Decoder
from tilery._native import Error

if TYPE_CHECKING:
    from tilery._llm.capture import Tracer

_FORMAT = "tilery llm graphs 1"
# What `forward` calls its cache, in one model or release of transformers or another.
CACHE_NAMES = ("cache", "past_key_values", "cache_params")


@dataclass(frozen=True)
class Outline:
    """What is known of a model before any shape is chosen."""

    parameters: int
    layers_path: str  # such as "model.layers"
    repeats: list[int]  # for each layer, how many it stands for; 0 if it is left out
    output_weights: list[str]  # the names of those that give the logits
    windows: list[int]
    positions: int | None  # that the model was made for
    has_position_table: bool  # and so can take no more
    notes: list[str]

    @property
    def kept_layers(self) -> int:
        return sum(map(bool, self.repeats))

    def layer_of(self, name: str) -> int | None:
        """Of a module, a weight or a part of the cache."""
        lists = "|".join([re.escape(self.layers_path), *(rf"{x}\.layers" for x in CACHE_NAMES)])
        layer = re.match(rf"(?:{lists})\.(\d+)\b", name)
        return int(layer[1]) if layer and int(layer[1]) < len(self.repeats) else None

    def times(self, name: str) -> int:
        """How often the whole model has it."""
        layer = self.layer_of(name)
        return 1 if layer is None else max(self.repeats[layer], 1)


@dataclass(frozen=True)
class Step:
    """One launch for `batch` sequences, with a cache of `context` positions."""

    batch: int
    context: int
    prompt: int = 0  # the tokens of each prompt; 0 for a step that decodes one token


@dataclass(frozen=True)
class OutputAsInput(Step):
    """The same launch, with the matrix that gives the logits as an input, which is not packed."""


@dataclass(frozen=True)
class Captured:
    text: str  # of the graph
    tensors: list[tuple[str, int, bool]]  # each argument's name, bytes, and whether it is a weight

    @functools.cached_property
    def graph(self) -> _native.Graph:
        return _native.Graph.parse(self.text)

    def with_inputs(self, weights: list[str]) -> Captured:
        """The graph in which these weights are inputs."""
        text = self.text
        for name in weights:
            text = text.replace(f'= weight "{name}"', f'= input "{name}"')
        tensors = [(name, size, kept and name not in weights) for name, size, kept in self.tensors]
        return Captured(text, tensors)


class Graphs:
    """They know no chip, so one of these can serve many estimates."""

    def __init__(
        self,
        model: str | Decoder,
        dtype: str = "bfloat16",
        int8_weights: bool = False,
        use_cache: bool = True,
        whole: bool = False,
    ) -> None:
        """`dtype` is PyTorch's name. With `whole`, no layer is left out."""
        self.decoder = Decoder.find(model) if isinstance(model, str) else model
        self.dtype, self.int8_weights, self._whole = dtype, int8_weights, whole
        self._cache = _native.Cache.open() if use_cache else None
        self._captured: dict[Step, Captured] = {}
        # As plain data, all that has been asked for. Another of these can start from it.
        self.known: dict[str, Any] = {}

    @functools.cached_property
    def outline(self) -> Outline:
        return Outline(**self._recall("outline", lambda: self._tracer.outline))

    def of(self, step: Step) -> Captured:
        if step not in self._captured:
            self._captured[step] = self._capture(step)
        return self._captured[step]

    def _capture(self, step: Step) -> Captured:
        if isinstance(step, OutputAsInput):
            usual = self.of(Step(*dataclasses.astuple(step)))
            return usual.with_inputs(self.outline.output_weights)
        return Captured(**self._recall(repr(step), lambda: self._tracer.capture(step)))

    @functools.cached_property
    def _tracer(self) -> Tracer:
        _progress.observe("load")
        _versions()  # for its message, should a library be missing
        from tilery._llm.capture import Tracer  # takes seconds, for PyTorch and transformers

        return Tracer(self.decoder, self.dtype, self.int8_weights, self._whole)

    def _recall(self, what: str, make: Callable[[], Any]) -> dict[str, Any]:
        if what not in self.known:
            self.known[what] = self._from_cache(what, make)
        return self.known[what]

    def _from_cache(self, what: str, make: Callable[[], Any]) -> dict[str, Any]:
        if self._cache is None:
            return dataclasses.asdict(make())
        model = self.decoder.config or self.decoder.name
        key = json.dumps(
            [_FORMAT, _versions(), model, self.dtype, self.int8_weights, self._whole, what]
        )
        text = self._cache.find(key)
        if text is None:
            text = json.dumps(dataclasses.asdict(make()))
            self._cache.keep(key, text)
        return json.loads(text)


@functools.cache
def _versions() -> list[str]:
    """Of all the code that makes a graph."""
    try:
        libraries = [importlib.metadata.version(name) for name in ("torch", "transformers")]
    except importlib.metadata.PackageNotFoundError as error:
        raise Error(f"this model needs {error.name}: pip install {error.name}") from error
    return [code_identity(), *libraries]
