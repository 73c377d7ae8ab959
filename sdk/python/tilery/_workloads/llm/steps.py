"""A decoder's outline, its steps, and the graph that is captured for each."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

from tilery import _native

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
