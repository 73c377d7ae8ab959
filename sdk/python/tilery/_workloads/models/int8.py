"""Weights stored as int8, each row with a scale. The arithmetic keeps the model's own type."""

import torch
from torch import nn
from torch.nn.utils import parametrize

_LARGEST = 127


class _Rows(nn.Module):
    """A weight as the product of integers and scales, which are constant along `axes`."""

    def __init__(self, axes: list[int]) -> None:
        super().__init__()
        self.axes = axes

    def forward(self, integers: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
        return integers.to(scales.dtype) * scales

    def right_inverse(self, weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        scales = weight.abs().amax(self.axes, keepdim=True) / _LARGEST
        scales = scales.clamp(min=torch.finfo(weight.dtype).tiny)
        integers = (weight.float() / scales).round().clamp(-_LARGEST, _LARGEST)
        return integers.to(torch.int8), scales


def store_as_int8(model: nn.Module) -> int:
    """Converts each matrix, stack of matrices and filter in place, and returns how many there were.

    Embedding tables, and weights tied to them, stay: a look-up reads few rows, and the set-up
    program would widen the whole table for it.
    """
    tables = {m.weight for m in model.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag)}
    chosen = [
        (module, name, weight)
        for module in model.modules()
        for name, weight in module.named_parameters(recurse=False)
        if weight.is_floating_point()
        and "bias" not in name
        and sum(side > 1 for side in weight.shape) > 1
        and weight not in tables
    ]
    stored: dict[tuple[torch.Tensor, bool], nn.Module] = {}  # tied weights stay so
    for module, name, weight in chosen:
        is_filter = isinstance(module, nn.modules.conv._ConvNd)
        rows = _Rows(list(range(1, weight.ndim)) if is_filter else [-1])
        weight.requires_grad_(False)  # integers can have no gradient
        parametrize.register_parametrization(module, name, rows, unsafe=True)
        own = module.get_submodule(f"parametrizations.{name}")
        first = stored.setdefault((weight, is_filter), own)
        own.original0, own.original1 = first.original0, first.original1
    return len(chosen)
