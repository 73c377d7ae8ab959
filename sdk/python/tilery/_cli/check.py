"""Holding a model's outputs to eager PyTorch's."""

import dataclasses
import math
from collections.abc import Iterable, Sequence

import torch
from torch.utils._pytree import tree_leaves

# Eager PyTorch rounds a 16-bit type after every operator, and so errs as much as the chip does.
# Such errors add up as a random walk: 16 roundings' worth allows for 256 in a row.
_TOLERANCES = {torch.bfloat16: 16 * 2**-8, torch.float16: 16 * 2**-11}
_FLOAT32_TOLERANCE = 3e-4


def tolerance(tensors: Iterable[torch.Tensor]) -> float:
    """For the least precise type among a model's weights, inputs and outputs."""
    return max([_FLOAT32_TOLERANCE, *(_TOLERANCES.get(x.dtype, 0) for x in tensors)])


def tensors_in(result: object) -> list[torch.Tensor]:
    tensors = []
    for leaf in tree_leaves(result):
        if isinstance(leaf, torch.Tensor):
            tensors.append(leaf)
        elif dataclasses.is_dataclass(leaf) and not isinstance(leaf, type):
            tensors += tensors_in([getattr(leaf, f.name, None) for f in dataclasses.fields(leaf)])
    return tensors


def caveats(expected: Sequence[torch.Tensor]) -> list[str]:
    """Notes for the report, on outputs whose error says little."""
    return [
        f"Eager PyTorch's output {number} is all NaN or infinite, so matching it shows little."
        for number, output in enumerate(expected)
        if output.numel() and not output.isfinite().any()
    ]


def _relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return math.inf
    if expected.numel() == 0:
        return 0
    wide = torch.promote_types(expected.dtype, torch.float64)
    actual, expected = actual.to(wide), expected.to(wide)
    agree = (actual == expected) | (actual.isnan() & expected.isnan())
    error = torch.where(agree, 0, (actual - expected).abs()).nan_to_num(math.inf, math.inf).max()
    largest = expected.abs().nan_to_num(0, 0).max()
    return 0 if error == 0 else (error / largest).item()


def largest_error(actual: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]) -> float:
    """The worst, among the outputs, of the largest error over the largest value."""
    if len(actual) != len(expected):
        return math.inf
    return max(map(_relative_error, actual, expected))
