"""A decoder of transformers, called as a server calls it: on mixed tokens, with a paged cache.

The tokens of a step lie in one row for each rank: those that decode, and then the rows of prompts.
All but attention takes them together, so its weights are read once. The model's own attention
module is called for each of the two parts, as a batch of equal rows.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from tilery._native import Error
from tilery._workloads.llm import kv_cache
from tilery._workloads.llm.steps import CACHE_NAMES
from tilery._workloads.models import kv_format
from tilery._workloads.serving.shapes import Shape

_ANY_LENGTH = 2**40


class Pool:
    """A layer's pages: by head, then row. The tensors are the keys' and values' codes or scales."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.tensors = tensors


class _Part:
    """Of a step's tokens. It stands for the cache in a call of attention."""

    def __init__(
        self, step: _StepCache, first: int, length: int, table: Tensor, starts: Tensor
    ) -> None:
        ranks, rows, width = table.shape
        self.pools, self.page, self.kv_dtype = step.pools, step.page, step.kv_dtype
        self.first, self.rows, self.length = first, rows, length
        self.slots = _on_own_rank(self.of(step.slots).view(ranks, -1), step.pages * step.page)
        self.table = _on_own_rank(table.flatten(1), step.pages)
        self.keys = torch.arange(width * step.page, device=table.device)
        self.starts = starts.view(-1, 1, 1, 1)
        self.masks: dict[tuple[int, bool], Tensor] = {}

    def of(self, x: Tensor) -> Tensor:
        own = x[:, self.first : self.first + self.rows * self.length]
        return own.reshape(-1, self.length, *x.shape[2:])

    def mask(self, window: int, is_chunked: bool) -> Tensor:
        """Each comparison is of a position with a row's start, so the compiler can solve it."""
        queries = torch.arange(self.length, device=self.keys.device)[:, None]
        seen = self.keys - queries <= self.starts
        if is_chunked:
            return seen & (self.keys >= (self.starts + queries) // window * window)
        return seen & (self.keys - queries + window > self.starts) if window else seen

    def get_seq_length(self, *_: Any) -> int:
        return 0

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> Any:
        return self._exchange(layer, "keys", keys), self._exchange(layer, "values", values)

    def _exchange(self, layer: int, name: str, new: Tensor) -> Tensor:
        if not self.kv_dtype:
            return self._write_and_read(layer, name, new)
        codes, scales = kv_format.quantise(new, self.kv_dtype)
        if scales is not None:
            scales = self._write_and_read(layer, f"scales_of_{name}", scales)
        return kv_format.dequantise(self._write_and_read(layer, name, codes), scales, new.dtype)

    def _write_and_read(self, layer: int, name: str, new: Tensor) -> Tensor:
        """The compiler makes no copy of the pages: attention reads them where they lie."""
        batch, heads, _, depth = new.shape
        tensors = self.pools[layer].tensors
        if name not in tensors:  # only running the model tells its shapes
            tensors[name] = new.new_zeros(heads, self.page, depth)
        kv_cache.write_rows(tensors[name], self.slots, new)
        pages = tensors[name].view(heads, -1, self.page, depth).index_select(1, self.table)
        return pages.reshape(heads, batch, -1, depth).transpose(0, 1)


def _on_own_rank(indices: Tensor, count: int) -> Tensor:
    """The remainder changes nothing, but shows the compiler that ranks keep to their own."""
    first = torch.arange(len(indices), device=indices.device)[:, None] * count
    return (first + indices.long() % count).flatten()


@dataclass
class _StepCache:
    pools: Sequence[Pool]
    slots: Tensor
    page: int
    pages: int
    kv_dtype: str | None
    parts: list[_Part] = dataclasses.field(default_factory=list)


def _part_of(part: _Part, value: Any, tokens: torch.Size) -> Any:
    if isinstance(value, tuple):
        return tuple(_part_of(part, x, tokens) for x in value)
    if isinstance(value, _StepCache):
        return part
    return part.of(value) if isinstance(value, Tensor) and value.shape[:2] == tokens else value


@functools.cache
def _by_parts(own: Any) -> type:
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        step = next(x for x in (*args, *kwargs.values()) if isinstance(x, _StepCache))
        tokens, outputs = step.slots.shape, []
        for part in step.parts:
            given = {key: _part_of(part, x, tokens) for key, x in kwargs.items()}
            given["attention_mask"] = part.masks[self.tilery_window]
            result = own.forward(self, *_part_of(part, args, tokens), **given)
            outputs.append(result[0].reshape(tokens[0], -1, result[0].shape[-1]))
        return torch.cat(outputs, 1) if len(outputs) > 1 else outputs[0], *result[1:]

    return type(own.__name__, (own,), {"forward": forward})


def _attention_modules(module: nn.Module) -> Iterator[Any]:
    for child in module.children():
        if type(child).__name__.endswith("Attention") and hasattr(child, "layer_idx"):
            yield child
        else:
            yield from _attention_modules(child)


def _windows(config: Any) -> list[tuple[int, bool]]:
    """For each layer, the keys that it sees, or 0 for all; and whether those are a chunk."""
    layers = kv_cache.new_cache(config, _ANY_LENGTH).layers
    if other := next((x for x in layers if not isinstance(x, kv_cache.RingLayer)), None):
        raise Error(
            f"it keeps other state than keys and values, such as a recurrent one, which cannot be "
            f"paged ({type(other).__name__}); `tilery llm` can time it"
        )
    return [(x.max_cache_len if x.is_sliding else 0, x.mask_offset > 0) for x in layers]


class PagedDecoder(nn.Module):
    """It takes over `model`. A call gives the likeliest successor of each token that is picked."""

    def __init__(self, model: Any, page_tokens: int, kv_dtype: str | None) -> None:
        super().__init__()
        self.model = getattr(model, "model", None) or model.base_model
        self.lm_head = model.get_output_embeddings()
        self.page_tokens, self.kv_dtype = page_tokens, kv_dtype
        self.adds_mask = model.config._attn_implementation != "sdpa"
        accepted = inspect.signature(self.model.forward).parameters
        self.cache_name = next((x for x in CACHE_NAMES if x in accepted), CACHE_NAMES[0])
        windows, modules = _windows(model.config), list(_attention_modules(self.model))
        if len(modules) != len(windows):
            raise Error("its layers do not each have one attention module with a cache of its own")
        for module, window in zip(modules, windows, strict=True):
            module.__class__, module.tilery_window = _by_parts(module.__class__), window
        self.windows = sorted(set(windows))
        self.layouts = [Pool({}) for _ in modules]
        with torch.no_grad():
            self(**self.arguments(Shape(1, 1, 0, 0, 2, 1)) | {"pools": self.layouts})

    def arguments(self, shape: Shape) -> dict[str, Any]:
        """Zeros, on the default device."""

        def zeros(*sizes: int) -> Tensor:
            return torch.zeros(shape.ranks, *sizes, dtype=torch.int32)

        given: dict[str, Any] = {x: zeros(shape.tokens) for x in ("tokens", "positions", "slots")}
        for part, rows in (("decode", shape.decodes), ("prefill", shape.rows)):
            if rows:
                given |= {f"{part}_table": zeros(rows, shape.width), f"{part}_starts": zeros(rows)}
        rows = shape.ranks * shape.pool * self.page_tokens
        pools = [
            Pool({name: x.new_zeros(len(x), rows, x.shape[2]) for name, x in like.tensors.items()})
            for like in self.layouts
        ]
        for tensor in (x for pool in pools for x in pool.tensors.values()):
            torch._dynamo.mark_static_address(tensor)
        return given | {"picks": zeros(shape.picks), "pools": pools, "shape": shape}

    def forward(
        self,
        shape: Shape,
        pools: Sequence[Pool],
        tokens: Tensor,
        positions: Tensor,
        slots: Tensor,
        picks: Tensor,
        decode_table: Tensor | None = None,
        decode_starts: Tensor | None = None,
        prefill_table: Tensor | None = None,
        prefill_starts: Tensor | None = None,
    ) -> Tensor:
        """`slots` are the rows of the pool that the tokens' keys go to. Padding goes to page 0."""
        step, first = _StepCache(pools, slots, self.page_tokens, shape.pool, self.kv_dtype), 0
        for length, table, starts in (
            (shape.decode_tokens, decode_table, decode_starts),
            (shape.row_tokens, prefill_table, prefill_starts),
        ):
            if table is not None and starts is not None:
                part = _Part(step, first, length, table, starts)
                part.masks = {x: self._as_taken(part.mask(*x)) for x in self.windows}
                step.parts.append(part)
                first += part.rows * length
        # A mask of four axes is passed on as it is, and each part then replaces it.
        unused = torch.ones(1, 1, 1, 1, dtype=torch.bool, device=tokens.device)
        hidden = self.model(
            input_ids=tokens,
            position_ids=positions,
            attention_mask=unused,
            use_cache=True,
            **{self.cache_name: step},
        )[0]
        picked = hidden.gather(1, picks.long()[..., None].expand(-1, -1, hidden.shape[-1]))
        return self.lm_head(picked).argmax(-1)

    def _as_taken(self, mask: Tensor) -> Tensor:
        if not self.adds_mask:
            return mask
        return torch.where(mask, 0.0, -torch.inf).to(self.model.dtype)
