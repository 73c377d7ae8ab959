"""Reductions and scans by any associative operation, in a logarithmic number of steps."""

import math
from collections.abc import Callable, Sequence

from tilery._array import Array, Index, Number, constant
from tilery._math.elementary import logaddexp
from tilery._math.floats import is_finite, ldexp

Combine = Callable[[Array, Array], Array]


def _shifted(x: Array, axis: int, start: int, length: int, fill: Number) -> Array:
    index = [Index({a: 1}, start if a == axis else 0) for a in range(x.rank)]
    return x.view([*x.shape[:axis], length, *x.shape[axis + 1 :]], index, fill)


def fold(combine: Combine, identity: Number, x: Array, axes: Sequence[int]) -> Array:
    """Removes `axes`. The operation must also be commutative."""
    kept = [length for axis, length in enumerate(x.shape) if axis not in axes]
    if x.size == 0:
        return constant(x.graph, identity, x.dtype, kept)
    for axis in axes:
        while x.shape[axis] > 1:
            half = (x.shape[axis] + 1) // 2
            x = combine(x.slice(axis, 0, half), _shifted(x, axis, half, half, identity))
    return x.reshape(kept)


def running(combine: Combine, identity: Number, x: Array, axis: int) -> Array:
    """Each element combined with all before it."""
    length, distance = x.shape[axis], 1
    while distance < length:
        x = combine(_shifted(x, axis, -distance, length, identity), x)
        distance *= 2
    return x


def _multiply(a: Array, b: Array) -> Array:
    return a & b if a.dtype == "bool" else a * b


def product(x: Array, axes: Sequence[int]) -> Array:
    return fold(_multiply, 1, x, axes)


def cumprod(x: Array, axis: int) -> Array:
    if not x.is_float:
        return running(_multiply, 1, x, axis)
    # The steps multiply runs from the middle, which could overflow where no result does. Powers of
    # two, which change no digit, keep the product of every run near 1.
    logarithm = abs(x).map("log") * (1 / math.log(2))
    exponent = is_finite(logarithm).where(logarithm, 0).scan("sum", axis).cast("int32")
    scaled = ldexp(x, _shifted(exponent, axis, -1, x.shape[axis], 0) - exponent)
    return ldexp(running(_multiply, 1, scaled, axis), exponent)


def logcumsumexp(x: Array, axis: int) -> Array:
    return running(logaddexp, -math.inf, x, axis)
