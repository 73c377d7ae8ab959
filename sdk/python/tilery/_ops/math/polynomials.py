"""Polynomials, and the fitting of one to a function as a graph is built."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from tilery._ops.array import Array


def polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """Of two or more coefficients, the lowest power's first."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def fitted(
    function: Callable[[float], float], x: Array, low: float, high: float, terms: int
) -> Array:
    """Approximates a smooth `function` from `low` to `high`, without calling it at either end."""
    middle = float(np.float32((low + high) / 2))
    return polynomial(x - middle, _fit(function, low - middle, high - middle, middle, terms))


@functools.cache
def _fit(
    function: Callable[[float], float], low: float, high: float, origin: float, terms: int
) -> list[float]:
    """Interpolation at Chebyshev's points is within a bit or two of the best polynomial."""
    shifted = np.vectorize(lambda x: function(origin + float(x)))
    series = Chebyshev.interpolate(shifted, terms - 1, domain=[low, high])
    return [float(coefficient) for coefficient in series.convert(kind=Polynomial).coef]
