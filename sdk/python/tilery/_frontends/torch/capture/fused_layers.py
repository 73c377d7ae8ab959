"""The single operators that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` become in eval
mode, written out in operators that the chip has."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from tilery._frontends.torch.capture.modules import called_modules, outermost_modules

_KEY_PADDING = 1  # the type of a mask of [batch, keys]; the others broadcast as they are


def _multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim: int,
    num_head: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    q, k, v = (
        functional.linear(x, weight, bias).unflatten(-1, (num_head, -1)).transpose(1, 2)
        for x, weight, bias in zip(
            (query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True
        )
    )
    # The fused operators hide a key wherever the mask is not zero, even if it is of floats.
    visible = None if mask is None else mask == 0
    if visible is not None and mask_type == _KEY_PADDING:
        visible = visible[:, None, None]
    weights = None
    if need_weights:
        scores = q @ k.mT * (embed_dim // num_head) ** -0.5
        weights = (scores if visible is None else scores.where(visible, -math.inf)).softmax(-1)
        heads = weights @ v
        weights = weights.mean(1) if average_attn_weights else weights
    elif torch._C._are_functorch_transforms_active():  # which our operator has no rules for
        heads = functional.scaled_dot_product_attention(q, k, v, visible)
    else:
        heads = torch.ops.tilery.attention(q, k, v, visible)
    return functional.linear(heads.transpose(1, 2).flatten(2), proj_weight, proj_bias), weights


def _encoder_layer(
    src: Tensor,
    embed_dim: int,
    num_heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Tensor,
    norm_bias_1: Tensor,
    norm_weight_2: Tensor,
    norm_bias_2: Tensor,
    ffn_weight_1: Tensor,
    ffn_bias_1: Tensor,
    ffn_weight_2: Tensor,
    ffn_bias_2: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        weights = qkv_weight, qkv_bias, proj_weight, proj_bias
        return _multi_head_attention(
            x, x, x, embed_dim, num_heads, *weights, mask, need_weights=False, mask_type=mask_type
        )[0]

    def feed_forward(x: Tensor) -> Tensor:
        x = functional.linear(x, ffn_weight_1, ffn_bias_1)
        x = functional.gelu(x) if use_gelu else x.relu()
        return functional.linear(x, ffn_weight_2, ffn_bias_2)

    def residual(block: Callable[[Tensor], Tensor], x: Tensor, *affine: Tensor) -> Tensor:
        def norm(x: Tensor) -> Tensor:
            return functional.layer_norm(x, [embed_dim], affine[0], affine[1], eps)

        y = block(norm(x) if norm_first else x)
        total = (x + y).to(y.dtype)  # eager adds in place, which shows under autocast
        return total if norm_first else norm(total)

    x = residual(attend, src, norm_weight_1, norm_bias_1)
    return residual(feed_forward, x, norm_weight_2, norm_bias_2).contiguous()


def _last_encoder_layer(*args: Any) -> Tensor:
    """Eager's encoder packs the sequences if all padding is at their ends, and pads with zeros."""
    padded = args[-2] != 0
    has_gaps = (padded[:, :-1] & ~padded[:, 1:]).any()
    return _encoder_layer(*args).masked_fill((padded & ~has_gaps)[..., None], 0)


def _ends_packed_encoder(node: fx.Node, module: fx.GraphModule) -> bool:
    """Whether eager would have run this layer, an encoder's last, on packed sequences."""
    if node.target is not torch._transformer_encoder_layer_fwd or node.args[-1] != _KEY_PADDING:
        return False
    callers = [identity for _, identity in called_modules(node)]
    return any(
        type(encoder).forward is nn.TransformerEncoder.forward
        and getattr(encoder, "use_nested_tensor", False)
        and callers[-2:] == [id(encoder), id(encoder.layers[-1])]
        for root in outermost_modules(module).values()
        for encoder in root.modules()
        if isinstance(encoder, nn.TransformerEncoder)
    )


_WRITTEN_OUT: dict[Any, Callable[..., Any]] = {
    torch._native_multi_head_attention: _multi_head_attention,
    torch._transformer_encoder_layer_fwd: _encoder_layer,
}


def open_fused_layers(module: fx.GraphModule) -> None:
    """Replaces them in Dynamo's graph, unless a tensor is nested, empty or changes type."""
    for fused, written_out in _WRITTEN_OUT.items():
        for node in module.graph.find_nodes(op="call_function", target=fused):
            x = node.all_input_nodes[0].meta["example_value"]
            result = tree_leaves(node.meta["example_value"])[0]
            if not x.is_nested and result.dtype == x.dtype and 0 not in x.shape:
                is_last = _ends_packed_encoder(node, module)
                node.target = _last_encoder_layer if is_last else written_out
