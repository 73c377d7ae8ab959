"""Reductions and scans by any associative operation, in a logarithmic number of steps."""

import math
from collections.abc import Callable, Sequence

from tilery._ops.array import Array, Number, constant
from tilery._ops.math.elementary import logaddexp

Combine = Callable[[Array, Array], Array]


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


def logcumsumexp(x: Array, axis: int) -> Array:
    return running(logaddexp, -math.inf, x, axis)
