"""`flex_attention`, written out so that `score_mod` and `mask_mod` become ordinary operators."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from torch._higher_order_ops.flex_attention import flex_attention

from tilery._frontends.torch.aten.nodes import replace_call


def _at_every_point(
    function: Callable[..., torch.Tensor],
    scores: Sequence[torch.Tensor],
    positions: Sequence[torch.Tensor],
    captured: Sequence[Any],
) -> torch.Tensor:
    """Of a function that takes one score or none, its four positions, and what it has captured."""

    def at_one(*arguments: torch.Tensor) -> torch.Tensor:
        return function(*arguments, *captured)

    mapped: Callable[..., torch.Tensor] = at_one
    for axis in reversed(range(len(positions))):
        moving = [0 if other == axis else None for other in range(len(positions))]
        mapped = torch.vmap(mapped, in_dims=(*[0] * len(scores), *moving))
    with TransformGetItemToIndex():
        return mapped(*scores, *positions)


def _written_out(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    score_mod: Callable[..., torch.Tensor],
    block_mask: Sequence[Any],
    scale: float,
    kernel_options: object,
    of_score_mod: Sequence[Any] = (),
    of_mask_mod: Sequence[Any] = (),
    *,
    dtype: torch.dtype,
    layout: Sequence[int],
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """As eager does, it goes by the block mask's `mask_mod` alone."""
    scores = torch.ops.tilery.attention_scores(query.to(dtype), key.to(dtype), scale)
    positions = [torch.arange(size, device=scores.device) for size in scores.shape]
    scores = _at_every_point(score_mod, [scores], positions, of_score_mod).to(scores.dtype)
    is_kept = _at_every_point(block_mask[-1], [], positions, of_mask_mod)
    scores = torch.where(is_kept, scores, -math.inf)
    result = torch.ops.tilery.attention_mixing(scores, value.to(dtype))
    # Later views may rely on the strides that the operator gives.
    result = result.permute(layout).contiguous().permute([layout.index(d) for d in range(4)])
    return result, scores.logsumexp(-1) / math.log(2), scores.amax(-1) / math.log(2)


def open_flex_attention(module: fx.GraphModule) -> None:
    """In Dynamo's graph. A call that needs derivatives is left to PyTorch."""
    for node in list(module.graph.find_nodes(op="call_function", target=flex_attention)):
        result = node.meta["example_value"][0]
        if not result.requires_grad:
            layout = sorted(range(4), key=result.stride, reverse=True)
            node.kwargs = {**node.kwargs, "dtype": result.dtype, "layout": layout}
            replace_call(node, _written_out)
