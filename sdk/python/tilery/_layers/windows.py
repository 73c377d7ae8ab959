"""Sliding windows, which convolution and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tilery._array import Array, Index, Number

PerAxis = int | Sequence[int]


@dataclass(frozen=True)
class Windows:
    """Windows over a tensor's last axes, with a value for each of those axes."""

    positions: Sequence[int]
    kernel: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]

    @staticmethod
    def of(positions: Sequence[int], *settings: PerAxis) -> Windows:
        """As in PyTorch, a single value serves every axis."""
        lists = ([value] if isinstance(value, int) else list(value) for value in settings)
        return Windows(positions, *(v * len(positions) if len(v) == 1 else v for v in lists))

    def view(
        self,
        x: Array,
        outer_shape: Sequence[int],
        outer_index: Sequence[Index],
        fill: Number = 0,
    ) -> Array:
        """One view, padding included, of shape `[*outer_shape, *positions, *kernel]`."""
        first, count = len(outer_shape), len(self.kernel)
        index = [
            Index({first + a: self.stride[a], first + count + a: self.dilation[a]}, -before)
            for a, before in enumerate(self.padding)
        ]
        return x.view([*outer_shape, *self.positions, *self.kernel], [*outer_index, *index], fill)

    def over(self, x: Array, fill: Number = 0) -> Array:
        """The view that keeps the leading axes as they are."""
        outer = x.shape[: -len(self.kernel)]
        return self.view(x, outer, [Index({axis: 1}) for axis in range(len(outer))], fill)

    def reduce(self, operation: str, viewed: Array) -> Array:
        return viewed.reduce(operation, range(viewed.rank - len(self.kernel), viewed.rank))
