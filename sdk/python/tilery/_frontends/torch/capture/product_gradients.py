"""The gradients of `prod` and `cumprod`, by eager's formulas.

When it cannot see values, PyTorch multiplies the factors before each element by those after it.
Either run can overflow where the gradient does not, and for `cumprod` the work is quadratic.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

from tilery._frontends.torch.aten.nodes import function_name, is_transformed, replace_call


class _Prod(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, axis: int) -> Tensor:
        context.save_for_backward(x)
        context.axis = axis
        return x.prod(axis, keepdim=True)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (x,), axis = context.saved_tensors, context.axis
        is_zero = x == 0
        factors = x.masked_fill(is_zero, 1)
        others_have_zero = is_zero.sum(axis, keepdim=True) > is_zero
        others = (factors.prod(axis, keepdim=True) / factors).masked_fill(others_have_zero, 0)
        return gradient * others, None


class _Cumprod(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, axis: int) -> Tensor:
        context.save_for_backward(x)
        context.axis = axis
        return x.cumprod(axis)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (x,), axis = context.saved_tensors, context.axis
        is_zero = x == 0
        zeros = is_zero.cumsum(axis)
        is_first_zero = is_zero & (zeros == 1)
        terms = gradient * x.masked_fill(is_first_zero, 1).cumprod(axis)
        before = terms.masked_fill(zeros > 0, 0).flip(axis).cumsum(axis).flip(axis) / x
        at_zero = terms.masked_fill(zeros == 0, 0).sum(axis, keepdim=True)
        return before.where(zeros == 0, at_zero.where(is_first_zero, 0)), None


def _prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, dtype: torch.dtype | None = None
) -> Tensor:
    x = input.to(dtype or input.dtype)
    if dim is None:
        return _prod(x.flatten(), 0)
    result: Tensor = _Prod.apply(x, dim)
    return result.clone() if keepdim else result.squeeze(dim).clone()


def _cumprod(input: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return _Cumprod.apply(input.to(dtype or input.dtype), dim)


_REPLACEMENTS: dict[str, Callable[..., Tensor]] = {"prod": _prod, "cumprod": _cumprod}


def replace_product_gradients(module: fx.GraphModule) -> None:
    """In Dynamo's graph. Calls under a transform of `torch.func` are left to PyTorch."""
    for node in module.graph.nodes:
        replacement = _REPLACEMENTS.get(function_name(node))
        result = node.meta.get("example_value")
        if replacement is None or not isinstance(result, Tensor) or not result.requires_grad:
            continue
        x = node.all_input_nodes[0].meta["example_value"]
        is_plain = x.ndim and set(node.kwargs) <= {"input", "dim", "keepdim", "dtype"}
        # Autocast has its own rule for the type of a product.
        is_plain = is_plain and result.dtype == (node.kwargs.get("dtype") or x.dtype)
        if is_plain and result.is_floating_point() and not is_transformed(node):
            replace_call(node, replacement)
