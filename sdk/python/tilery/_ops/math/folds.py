"""Reductions and scans by any associative operation, in a logarithmic number of steps."""

import math
from collections.abc import Callable, Sequence

from tilery._ops.array import Array, Number, constant, iota
from tilery._ops.math.elementary import logaddexp

Combine = Callable[[Array, Array], Array]
_BLOCK = 16


def shifted(x: Array, axis: int, distance: int, fill: Number = 0) -> Array:
    """`result[i] = x[i - distance]` along the axis."""
    return x.slice(axis, -distance, x.shape[axis], fill=fill)


def halved(combine: Combine, identity: Number, x: Array, axis: int) -> Array:
    """The first half of the axis combined with the second."""
    half = (x.shape[axis] + 1) // 2
    return combine(x.slice(axis, 0, half), x.slice(axis, half, half, fill=identity))


def fold(combine: Combine, identity: Number, x: Array, axes: Sequence[int]) -> Array:
    """Removes `axes`. The operation must also be commutative."""
    kept = [length for axis, length in enumerate(x.shape) if axis not in axes]
    if x.size == 0:
        return constant(x.graph, identity, x.dtype, kept)
    for axis in axes:
        while x.shape[axis] > 1:
            x = halved(combine, identity, x, axis)
    return x.reshape(kept)


def running(combine: Combine, identity: Number, x: Array, axis: int) -> Array:
    """Each element combined with all before it."""
    length, distance = x.shape[axis], 1
    while distance < length:
        x = combine(shifted(x, axis, distance, identity), x)
        distance *= 2
    return x


def running_sum(x: Array, axis: int) -> Array:
    """A blocked scan. It adds more than doubling does, but passes over `x` only twice."""
    outer, length, inner = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if length <= 2:
        return x.scan("sum", axis)
    size = min(_BLOCK, length)
    count = -(-length // size)
    blocks = x.slice(axis, 0, count * size).reshape(
        [math.prod(outer), count, size, math.prod(inner)]
    )
    pairs = [*blocks.shape[:3], size, blocks.shape[3]]
    is_earlier = iota(x.graph, pairs, 3) <= iota(x.graph, pairs, 2)
    sums = is_earlier.where(blocks.unreduce(pairs, [2]), 0).reduce("sum", [3])
    if count > 1:
        sums += shifted(running_sum(blocks.reduce("sum", [2]), 1), 1, 1).unreduce(sums.shape, [2])
    return sums.reshape([*outer, count * size, *inner]).slice(axis, 0, length)


def logcumsumexp(x: Array, axis: int) -> Array:
    return running(logaddexp, -math.inf, x, axis)
