"""A decoder's outline, its steps, and the graph that is captured for each."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

from tilery import _native

# What `forward` calls its cache, in one model or release of transformers or another.
CACHE_NAMES = ("cache", "past_key_values", "cache_params")


@dataclass(frozen=True)
class Outline:
    """What is known of a model before any shape is chosen."""

    parameters: int
    windows: list[int]
    positions: int | None  # that the model was made for
    has_position_table: bool  # and so can take no more
    notes: list[str]
    # The types that the flags or else the checkpoint give, by the fields of `NarrowTypes`.
    narrow: dict[str, str | None] = field(default_factory=dict)
    experts: int = 0  # of a layer


@dataclass(frozen=True)
class Step:
    """One launch for `batch` sequences, with a cache of `context` positions."""

    batch: int
    context: int
    prompt: int = 0  # the tokens of each prompt; 0 for a step that decodes one token


@dataclass(frozen=True)
class Captured:
    text: str  # of the graph

    @functools.cached_property
    def graph(self) -> _native.Graph:
        return _native.Graph.parse(self.text)
