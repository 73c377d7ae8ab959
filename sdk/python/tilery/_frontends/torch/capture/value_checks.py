"""Eager's checks of a tensor's values, which PyTorch's decompositions leave out."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, fx
from torch._decomp import decompositions
from torch.nn import functional

from tilery._frontends.torch.aten.nodes import aten, function_name, is_transformed


def _binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = 1
) -> Tensor:
    """A probability out of range makes the loss NaN, so no other pass over them is needed."""
    target = target.where(target == target.clamp(0, 1), math.nan)
    loss: Tensor = decompositions.binary_cross_entropy(x, target, weight, reduction)
    if x.numel():
        invalid = loss.isnan().any()
        if weight is not None:
            invalid = invalid & weight.isfinite().all()
        message = "binary_cross_entropy: all elements of input and target should be between 0 and 1"
        aten._assert_async.msg(~invalid, message)
    return loss


def _check_beta(x: Tensor, target: Tensor, reduction: int = 1, beta: float = 1) -> None:
    torch._check(beta >= 0, lambda: "smooth_l1_loss does not support negative values for beta")


def _check_fill(x: Tensor, mask: Tensor, value: Tensor) -> None:
    is_narrow = x.dtype in (torch.uint8, torch.int8, torch.int16, torch.int32)
    if is_narrow and value.dtype.itemsize > x.dtype.itemsize:
        limits = torch.iinfo(x.dtype)
        fits = (value >= (limits.min or -limits.max)) & (value <= limits.max)
        aten._assert_async.msg(fits, f"masked_fill: the value overflows {x.dtype}")


_CHECKS: dict[Any, Callable[..., None]] = {
    aten.smooth_l1_loss.default: _check_beta,
    aten.masked_fill.Tensor: _check_fill,
}


def with_value_checks(table: Mapping[Any, Callable[..., Any]]) -> dict[Any, Callable[..., Any]]:
    """The decompositions, with their checks. The host reads the verdict, a single byte."""

    def checked(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
        _CHECKS[operator](*args, **kwargs)
        return table[operator](*args, **kwargs)

    checks = {operator: functools.partial(checked, operator) for operator in _CHECKS}
    return {**table, **checks, aten.binary_cross_entropy.default: _binary_cross_entropy}


def _check_quantile(input: Tensor, q: Tensor | float, *_: Any, **__: Any) -> None:
    if isinstance(q, Tensor):
        aten._assert_async.msg(((q >= 0) & (q <= 1)).all(), "quantile: q must be between 0 and 1")


def _check_labels(input: Tensor, target: Tensor, *_: Any, **__: Any) -> None:
    valid = (target >= -1) & (target < (input.shape[-1] if input.ndim else 1))
    aten._assert_async.msg(valid.all(), "multilabel_margin_loss: a target is out of range")


def insert_value_checks(module: fx.GraphModule) -> None:
    """In Dynamo's graph, for functions that are taken apart before a decomposition sees them."""
    for node in module.graph.nodes:
        check: Callable[..., None]
        if function_name(node) in ("quantile", "nanquantile"):
            check = _check_quantile
        elif node.target is functional.multilabel_margin_loss:
            check = _check_labels
        else:
            continue
        if not is_transformed(node):
            with module.graph.inserting_before(node):
                module.graph.call_function(check, node.args, node.kwargs)
