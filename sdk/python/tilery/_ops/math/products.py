"""Products of many factors, in which no partial product overflows unless the result does."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilery._ops.array import Array
from tilery._ops.math.floats import is_finite, ldexp, split_exponent
from tilery._ops.math.folds import fold, halved, running, shifted

# How often significands, which are below 4, can be multiplied in pairs and stay below 2^128.
SAFE_DOUBLINGS = 6


def _multiply(a: Array, b: Array) -> Array:
    return a & b if a.dtype == "bool" else a * b


def product(x: Array, axes: Sequence[int]) -> Array:
    """For fp32, integers and bool."""
    if math.prod(x.shape[axis] for axis in axes) <= 2 or not x.size:
        return fold(_multiply, 1, x, axes)
    if x.is_float:
        return _float_product(x, axes)
    if x.dtype == "int64":  # whose overflow is an error, even if a zero is still to come
        x = x.eq(0).reduce("max", axes).unreduce(x.shape, axes).where(0, x)
    return fold(_multiply, 1, x, axes)


def _float_product(x: Array, axes: Sequence[int]) -> Array:
    """Multiplies the significands and adds the exponents."""
    x, exponents = split_exponent(x)
    total, doublings = exponents.reduce("sum", axes), 0
    for axis in axes:
        while x.shape[axis] > 1:
            if doublings == SAFE_DOUBLINGS:
                x, exponents = split_exponent(x)
                total, doublings = total + exponents.reduce("sum", axes), 0
            x, doublings = halved(_multiply, 1, x, axis), doublings + 1
    return ldexp(x.reshape(total.shape), total)


def cumprod(x: Array, axis: int) -> Array:
    if x.dtype == "int64" and x.shape[axis] > 2:  # a run after a zero must not overflow
        x = x.eq(0).scan("max", axis).where(0, x)
    if not x.is_float:
        return running(_multiply, 1, x, axis)
    # The steps multiply runs from the middle, which could overflow where no result does. Powers of
    # two, which change no digit, keep the product of every run near 1.
    logarithm = abs(x).map("log") * (1 / math.log(2))
    exponent = is_finite(logarithm).where(logarithm, 0).scan("sum", axis).cast("int32")
    scaled = ldexp(x, shifted(exponent, axis, 1) - exponent)
    return ldexp(running(_multiply, 1, scaled, axis), exponent)
