"""A model with sample inputs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from tilery._native import Error
from tilery._workloads.quantise.stored import StoredTensors


@dataclass(frozen=True)
class Request:
    """How to build a model. Inputs and weights go to PyTorch's default device."""

    batch: int = 1
    dtype: torch.dtype = torch.float32
    pretrained: bool = True  # false when only shapes are wanted


@dataclass
class Workload:
    model: Callable[..., Any]
    args: list[Any] = field(default_factory=list)
    kwargs: dict[str, Any] = field(default_factory=dict)
    vocabulary: int | None = None  # integers are drawn below this
    # The table of the checkpoint that it came from, and with values that one's codes and scales.
    quantisation: dict[str, Any] = field(default_factory=dict)
    stored: StoredTensors | None = None
    caveats: list[str] = field(default_factory=list)
    # Inputs that have no sample, each with the part of the model that only it would run.
    idle_parts: dict[str, str] = field(default_factory=dict)
    least_bytes: int = 0  # of its weights and inputs, if they were counted before they were made

    def notes(self) -> list[str]:
        """For every result: how this differs from what MODEL names."""
        idle = [
            f"The model was given no {name}, so its {part} did not run and is not counted."
            for name, part in self.idle_parts.items()
            if name not in self.kwargs
        ]
        return [*self.caveats, *idle]

    def parameters(self) -> list[torch.Tensor]:
        return list(self.model.parameters()) if isinstance(self.model, torch.nn.Module) else []

    def inputs(self) -> list[torch.Tensor]:
        return [x for x in tree_leaves((self.args, self.kwargs)) if isinstance(x, torch.Tensor)]

    def map_inputs(self, change: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self.args, self.kwargs = tree_map_only(torch.Tensor, change, (self.args, self.kwargs))

    def _declared(self) -> list[inspect.Parameter]:
        function = getattr(self.model, "forward", self.model)
        try:
            return list(inspect.signature(function).parameters.values())
        except ValueError:  # a built-in function
            return []

    def name_inputs(self) -> None:
        """Passes inputs by keyword where the model allows, so that reports and files name them."""
        declared = self._declared()[: len(self.args)]
        names = [p.name for p in declared if p.kind is p.POSITIONAL_OR_KEYWORD]
        if len(names) == len(self.args) and not set(names) & set(self.kwargs):
            self.args, self.kwargs = [], dict(zip(names, self.args, strict=True)) | self.kwargs

    def set_input(self, name: str, shape: Sequence[int], dtype: torch.dtype | None) -> None:
        """Makes an input random. Unless given, its type stays what it was."""
        names = [
            p.name for p in self._declared() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
        if name not in names and name not in self.kwargs:
            known = ", ".join(dict.fromkeys([*self.kwargs, *names])) or "none with a name"
            raise Error(f"the model has no input {name!r}; it has {known}")
        if name in names[: len(self.args)]:
            position = names.index(name)
            self.args[position] = self._random(name, shape, dtype, self.args[position])
        else:
            self.kwargs[name] = self._random(name, shape, dtype, self.kwargs.get(name))

    def _random(
        self, name: str, shape: Sequence[int], dtype: torch.dtype | None, sample: object
    ) -> torch.Tensor:
        if dtype is None:
            if not isinstance(sample, torch.Tensor):
                raise Error(f"the input {name!r} is new, so give its type: {name}=1x8:int64, say")
            dtype = sample.dtype
        if dtype.is_floating_point:
            return torch.randn(shape).to(dtype)
        if "mask" in name or dtype == torch.bool:
            return torch.ones(shape, dtype=dtype)
        limit = 1  # zero is a valid index into anything
        if self.vocabulary and name.endswith("input_ids"):
            limit = self.vocabulary
        elif isinstance(sample, torch.Tensor) and sample.numel() and not sample.is_meta:
            limit = max(int(sample.max()) + 1, 1)
        return torch.randint(limit, list(shape)).to(dtype)
