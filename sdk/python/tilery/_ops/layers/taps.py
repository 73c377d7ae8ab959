"""Resampling along one axis, in which each result is a weighted sum of a run of elements."""

from __future__ import annotations

from dataclasses import dataclass

from tilery._ops.array import Array, constant, iota
from tilery._ops.layers.indexing import put, take


@dataclass(frozen=True)
class Taps:
    """Each array is `[results, taps]`. A run shorter than the longest repeats its last position."""

    positions: Array
    used: Array

    @staticmethod
    def between(starts: Array, ends: Array, longest: int) -> Taps:
        shape = [starts.size, longest]
        positions = starts.spread(shape, [0]) + iota(starts.graph, shape, 1)
        ends = ends.spread(shape, [0])
        return Taps(positions.map("min", ends - 1), positions < ends)

    def apply(self, x: Array, axis: int, weights: Array) -> Array:
        """The weights are scaled to sum to one."""
        taken = take(x, {axis: self.positions}, axis)
        return self._weighted(taken, axis, weights).reduce("sum", [axis + 1])

    def adjoint(self, gradient: Array, axis: int, weights: Array, length: int) -> Array:
        """The gradient of `apply`, whose operand had `length` elements along the axis."""
        before, after = gradient.shape[:axis], gradient.shape[axis + 1 :]
        repeated = gradient.unreduce([*before, *self.used.shape, *after], [axis + 1])
        zeros = constant(gradient.graph, 0, "fp32", [*before, length, *after])
        return put(
            zeros, {axis: self.positions}, axis, self._weighted(repeated, axis, weights), "add"
        )

    def _weighted(self, x: Array, axis: int, weights: Array) -> Array:
        weights = self.used.where(weights, 0)
        weights /= weights.reduce("sum", [1]).unreduce(weights.shape, [1])
        own = [axis, axis + 1]
        # Selected, since an infinity times a weight of zero would be NaN.
        return self.used.spread(x.shape, own).where(
            x.cast("fp32") * weights.spread(x.shape, own), 0
        )
