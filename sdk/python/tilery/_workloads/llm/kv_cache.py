"""A cache of keys and values that works as a server's does, with a position for each sequence.

transformers' own static cache has one position for the batch, and moves a whole sliding window
along at every step. It also hides that a prompt starts at 0, so no masked tile would be skipped.
"""

from __future__ import annotations

from typing import Any

import torch
from transformers import cache_utils

from tilery._workloads.llm import narrow_cache


def write_rows(table: torch.Tensor, rows: torch.Tensor, new: torch.Tensor) -> None:
    """`table` is by head and row, and `new` by sequence, head and token."""
    added = new.transpose(0, 1).flatten(1, 2)
    if table.dtype == torch.float8_e4m3fn:  # which eager PyTorch's `index_copy_` lacks
        table[:, rows] = added
    else:
        table.index_copy_(1, rows, added)


class RingLayer(cache_utils.StaticLayer):  # type: ignore[misc]
    """Position p lies in row p modulo the length, so a sliding window overwrites its oldest row.

    A chunked layer sees only its current chunk, which is the rows up to the newest. That differs
    from the other layers' mask, so it has its own, which starts at `mask_offset` in theirs.
    """

    def __init__(self, length: int, is_sliding: bool, mask_offset: int = 0) -> None:
        super().__init__(max_cache_len=length)
        self.is_sliding, self.mask_offset = is_sliding, mask_offset
        self.is_decoding = False
        self.positions: torch.Tensor | None = None  # of the new tokens; None if they count from 0

    def lazy_initialization(self, keys: torch.Tensor, values: torch.Tensor) -> None:
        """Heads are outermost. One index then names a token, and chips can divide the heads."""
        self.keys, self.values = (
            x.new_zeros(x.shape[1], len(x), self.max_cache_len, x.shape[3]).transpose(0, 1)
            for x in (keys, values)
        )
        for x in (self.keys, self.values):
            torch._dynamo.mark_static_address(x)
        self.is_initialized = True

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(keys, values)
        batch, count, length = len(keys), keys.shape[2], self.max_cache_len
        positions = self.positions
        if positions is None:
            positions = torch.arange(count, device=keys.device)[None]
        # Padding has negative positions, and so lands on rows that its sequence has not reached.
        starts = torch.arange(batch, device=keys.device)[:, None] * length
        rows = (starts + positions[:, -length:] % length).flatten()
        for stored, new in ((self.keys, keys), (self.values, values)):
            write_rows(stored.transpose(0, 1).flatten(1, 2), rows, new[:, :, -length:])
        return (self.keys, self.values) if self.is_decoding else (keys, values)

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return (self.max_cache_len, self.mask_offset) if self.is_decoding else (query_length, 0)

    def get_seq_length(self) -> int:
        """The queries' place, for the causal mask: the last row. `seen_rows` hides the rest."""
        return self.mask_offset + self.max_cache_len - 1 if self.is_decoding else 0


def new_cache(config: Any, length: int, kv_dtype: str | None = None) -> Any:
    """For `length` positions. Other kinds of state, such as a recurrence's, stay transformers'."""
    cache = cache_utils.StaticCache(config=config, max_cache_len=length)
    kinds = getattr(config, "layer_types", None) or [None] * len(cache.layers)
    for number, (layer, kind) in enumerate(zip(cache.layers, kinds, strict=False)):
        if type(layer) in (cache_utils.StaticLayer, cache_utils.StaticSlidingWindowLayer):
            own = layer.max_cache_len
            has_chunks = kind == "chunked_attention" and own < length
            offset = -(-length // own) * own if has_chunks else 0  # a chunk starts there
            cache.layers[number] = RingLayer(own, layer.is_sliding, offset)
        if kv_dtype:
            cache.layers[number] = narrow_cache.narrowed(cache.layers[number], kv_dtype)
    return cache


def set_positions(cache: Any, positions: torch.Tensor | None, is_decoding: bool) -> None:
    """Readies the cache for new tokens. Layers that are not rings keep one count for the batch."""
    cache.is_decoding = is_decoding
    for layer in narrow_cache.with_twins(cache.layers):
        if isinstance(layer, RingLayer):
            layer.positions, layer.is_decoding = positions, is_decoding
        elif not is_decoding:
            layer.reset()
        _put_channels_last(getattr(layer, "conv_states", {}))


def _put_channels_last(states: dict[int, torch.Tensor | None]) -> None:
    """A convolution's state is made with its few taps innermost, and a core moves a row a cycle."""
    for key, state in states.items():
        if state is not None and state.stride(-2) != 1:
            states[key] = state.mT.contiguous().mT
            torch._dynamo.mark_static_address(states[key])


def seen_rows(cache: Any) -> torch.Tensor | None:
    """While decoding, which rows each sequence attends to, as transformers' padding mask."""
    rings = [x for x in cache.layers if isinstance(x, RingLayer) and x.is_decoding]
    if not rings:
        return None
    ring = sorted(rings, key=lambda x: x.mask_offset + x.max_cache_len)[-1]  # Dynamo lacks this max
    positions, offset = ring.positions, ring.mask_offset
    assert positions is not None
    rows = torch.arange(offset + ring.max_cache_len, device=positions.device)
    if not offset:
        return rows <= positions
    return torch.where(
        rows < offset, rows <= positions, rows - offset <= positions % ring.max_cache_len
    )


def notes(config: Any, kv_dtype: str | None) -> list[str]:
    if not kv_dtype:
        return []
    return narrow_cache.notes(
        cache_utils.StaticCache(config=config, max_cache_len=1).layers, kv_dtype
    )


def windows(config: Any) -> list[int]:
    """The context lengths at which some layer's cache stops growing."""
    layers = new_cache(config, 2**62).layers
    return sorted({x.max_cache_len for x in layers if getattr(x, "is_sliding", False)})
