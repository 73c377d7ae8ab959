"""The `_foreach_` operators, which optimisers use, as one ordinary operator for each tensor."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from tilery._frontends.torch.aten.nodes import aten

_SAME_NAME = """
    abs acos add asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1 floor frac lerp
    lgamma log log10 log1p log2 max mul neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt
    sub tan tanh trunc
"""
_SINGLE: dict[str, Callable[..., torch.Tensor]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
    "copy": aten.copy,
    "maximum": torch.clamp_min,  # which takes a number too
    "minimum": torch.clamp_max,
    "norm": lambda x, order=2, dtype=None: torch.linalg.vector_norm(x, order, dtype=dtype),
    "zero": torch.zeros_like,
}
# These take a factor for each tensor as the elements of one more.
_LEFT_WHOLE = (aten._foreach_addcdiv.Tensor, aten._foreach_addcmul.Tensor)


def _for_each(single: Callable[..., torch.Tensor], *args: Any, **kwargs: Any) -> list[torch.Tensor]:
    count = next(len(argument) for argument in args if isinstance(argument, list | tuple))
    columns = [a if isinstance(a, list | tuple) else [a] * count for a in args]
    return [single(*row, **kwargs) for row in zip(*columns, strict=True)]


def foreach_decompositions() -> dict[Any, Callable[..., Any]]:
    table: dict[Any, Callable[..., Any]] = {}
    for name, single in _SINGLE.items():
        packet = getattr(aten, f"_foreach_{name}")
        for overload in (getattr(packet, each) for each in packet.overloads()):
            if not overload._schema.is_mutable and overload not in _LEFT_WHOLE:
                table[overload] = functools.partial(_for_each, single)
    return table
