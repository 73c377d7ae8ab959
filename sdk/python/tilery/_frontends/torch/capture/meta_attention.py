"""Attention on the meta device, traced as on the CPU.

PyTorch has no fused kernel for meta tensors, so it would store the scores, in float32.
"""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.nn.attention import SDPBackend
from torch.utils._python_dispatch import _disable_current_modes

from tilery._frontends.torch.aten.nodes import aten


def _on_cpu(x: Tensor) -> Tensor:
    """With its shape and its innermost stride, which decide the kernel, and next to no memory."""
    strides = [*[0] * (x.dim() - 1), int(x.stride(-1) == 1)] if x.dim() else []
    return torch.empty_strided(
        x.shape, strides, dtype=x.dtype, device="cpu", requires_grad=x.requires_grad
    )


def _cpu_would_fuse(
    tensors: Sequence[Tensor | None], dropout: float, is_causal: bool, enable_gqa: bool
) -> bool:
    with _disable_current_modes(), temporarily_clear_interpreter_stack():
        stand_ins = [x if x is None else _on_cpu(x) for x in tensors]
        choice: int = aten._fused_sdp_choice(*stand_ins, dropout, is_causal, enable_gqa=enable_gqa)
    return choice == SDPBackend.FLASH_ATTENTION.value


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    tensors = (query, key, value, attn_mask)
    if not (query.is_meta and _cpu_would_fuse(tensors, dropout_p, is_causal, enable_gqa)):
        return aten.scaled_dot_product_attention.default.decompose(
            *tensors, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, query.new_zeros(()), -math.inf)
    return aten._scaled_dot_product_flash_attention_for_cpu(
        query, key, value, dropout_p, is_causal, attn_mask=attn_mask, scale=scale
    )[0]


@functools.cache
def fuse_meta_attention() -> None:
    """From now on. Only tracing consults this table, and not eager calls."""
    keys = torch._C.DispatchKey
    # `torch.func.grad` and `vmap` come by the last two, whatever the device.
    for key in (keys.AutogradMeta, keys.AutogradOther, keys.FuncTorchVmapMode):
        aten.scaled_dot_product_attention.default.py_impl(key)(_attention)
