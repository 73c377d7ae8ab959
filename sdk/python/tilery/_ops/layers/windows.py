"""Sliding windows, which convolution and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tilery._ops.array import Array, Index, Number, constant, iota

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


class Coverage:
    """The reverse of windows: for each element of `plane`, the windows that may hold it.

    Its arrays end in axes `[*periods, *phases, *steps]`. Along each axis, padded element
    `period * stride + phase` is paired with window `period - step`.
    """

    def __init__(self, windows: Windows, plane: Sequence[int]) -> None:
        self._windows, self._plane, self._axes = windows, plane, range(len(plane))
        stride, kernel, dilation = windows.stride, windows.kernel, windows.dilation
        self._periods = [-(-(plane[a] + windows.padding[a]) // stride[a]) for a in self._axes]
        steps = [(kernel[a] - 1) * dilation[a] // stride[a] + 1 for a in self._axes]
        self._shape = [*self._periods, *stride, *steps]

    def view(self, per_window: Array) -> Array:
        """Zero where there is no such window."""
        count = len(self._plane)
        first = per_window.rank - count
        index = [Index({a: 1}) for a in range(first)]
        index += [Index({first + a: 1, first + 2 * count + a: -1}) for a in self._axes]
        return per_window.view([*per_window.shape[:first], *self._shape], index)

    def places(self, like: Array) -> Array:
        """Each element's row-major position in the plane."""
        place = constant(like.graph, 0, "int32")
        for a in self._axes:
            place = place * self._plane[a] + self._along(like, a, 0) - self._windows.padding[a]
        return place

    def is_within_reach(self, like: Array) -> Array:
        """Whether the window, if it is not dilated, holds the element."""
        within = constant(like.graph, True, "bool")
        for a in self._axes:
            within &= self._along(like, a, 2) < self._windows.kernel[a]
        return within

    def sum(self, x: Array) -> Array:
        """Over each element's windows, which leaves the plane's axes."""
        count, stride = len(self._plane), self._windows.stride
        first = x.rank - 3 * count
        x = x.reduce("sum", range(x.rank - count, x.rank))
        x = x.permute([*range(first), *(first + a + b for a in self._axes for b in (0, count))])
        x = x.reshape([*x.shape[:first], *(self._periods[a] * stride[a] for a in self._axes)])
        for a in self._axes:
            x = x.slice(first + a, self._windows.padding[a], self._plane[a])
        return x

    def _along(self, like: Array, axis: int, part: int) -> Array:
        """The phase, plus the stride times the period (part 0) or the step (part 2)."""
        count = len(self._plane)
        coarse, phase = (iota(like.graph, self._shape, n * count + axis) for n in (part, 1))
        return coarse * self._windows.stride[axis] + phase
