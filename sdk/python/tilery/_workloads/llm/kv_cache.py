"""A cache of keys and values that works as a server's does.

transformers' own static cache hides from the compiler that a prompt starts at position 0, so no
masked tile would be skipped, and it moves a whole sliding window along at every step.
"""

from __future__ import annotations

from typing import Any

import torch
from transformers import cache_utils


class RingLayer(cache_utils.StaticLayer):  # type: ignore[misc]
    """Position p lies in row p modulo the length, so a sliding window overwrites its oldest row."""

    def __init__(self, length: int, is_sliding: bool) -> None:
        super().__init__(max_cache_len=length)
        self.is_sliding = is_sliding
        self.position: torch.Tensor | None = None  # of the one new token; None for a prompt

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(keys, values)
        if self.position is not None:
            self._write(self.position.reshape(1), keys, values)
            return self.keys, self.values
        count = keys.shape[-2]
        first = max(count - self.max_cache_len, 0)
        positions = torch.arange(first, count, device=keys.device)
        self._write(positions, keys[:, :, first:], values[:, :, first:])
        return keys, values

    def _write(self, positions: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> None:
        rows = positions % self.max_cache_len if self.is_sliding else positions
        self.keys.index_copy_(2, rows, keys)
        self.values.index_copy_(2, rows, values)

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return query_length if self.position is None else self.max_cache_len, 0

    def get_seq_length(self) -> torch.Tensor | int:
        """What the mask takes for the query's place: a full ring hides none of its rows."""
        if self.position is None:
            return 0
        position = self.position.reshape(())
        return position.clamp(max=self.max_cache_len - 1) if self.is_sliding else position


def new_cache(config: Any, length: int) -> Any:
    """For `length` positions. Other kinds of state, such as a recurrence's, stay transformers'."""
    cache = cache_utils.StaticCache(config=config, max_cache_len=length)
    for number, layer in enumerate(cache.layers):
        if type(layer) in (cache_utils.StaticLayer, cache_utils.StaticSlidingWindowLayer):
            cache.layers[number] = RingLayer(layer.max_cache_len, layer.is_sliding)
    return cache


def set_position(cache: Any, position: torch.Tensor | None) -> None:
    """Readies the cache for one token at `position`, or with None for a prompt."""
    for layer in cache.layers:
        if isinstance(layer, RingLayer):
            layer.position = position
        elif position is None:
            layer.reset()


def windows(config: Any) -> list[int]:
    """The context lengths at which some layer's cache stops growing."""
    layers = new_cache(config, 2**62).layers
    return sorted({x.max_cache_len for x in layers if getattr(x, "is_sliding", False)})
