"""Bessel functions of order 0 and 1, for fp32 arrays.

Each is a polynomial near zero and another in 1 / x beyond. What they are fitted to is computed from
the power series, or from an integral by the trapezoid rule.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from tilery._ops.array import Array
from tilery._ops.math.polynomials import fitted, polynomial

_TERMS = 12


def _series(order: int, sign: int) -> list[float]:
    """Of I (sign 1) or J (sign -1) over (x / 2)^order, in powers of (x / 2)^2."""
    return [sign**k / (math.factorial(k) * math.factorial(k + order)) for k in range(_TERMS)]


def _first_kind(order: int, sign: int, x: Array) -> Array:
    half = x * 0.5
    total = polynomial(half * half, _series(order, sign))
    return total * half if order else total


def _second_kind(order: int, sign: int, x: Array) -> Array:
    """K (sign 1) or -Y * pi / 2 (sign -1), near zero."""

    def digamma(n: int) -> float:
        return sum(1 / k for k in range(1, n)) - np.euler_gamma

    half = x * 0.5
    series = [
        c * (digamma(k + 1) + digamma(k + order + 1)) / 2
        for k, c in enumerate(_series(order, sign))
    ]
    total = polynomial(half * half, series) * (half if order else 1)
    # Halving a subnormal would round it.
    total -= (x.map("log") - math.log(2)) * _first_kind(order, sign, x)
    return x.eq(0).where(math.inf, 1 / x - total * sign if order else total)


def _hankel(order: int, z: complex) -> complex:
    """K(1 / z) * exp(1 / z) / sqrt(pi * z / 2), which is 1 at 0."""
    t, step = np.linspace(-7, 7, 281, retstep=True)
    values = np.exp(-t * t) * t ** (2 * order) * (1 + t * t * z / 2) ** (order - 0.5)
    return complex(values.sum() * step / math.gamma(order + 0.5))


@functools.cache
def _amplitude(order: int, direction: complex, part: str) -> Callable[[float], float]:
    return lambda inverse: getattr(_hankel(order, direction * inverse), part)


@functools.cache
def _scaled_i_amplitude(order: int) -> Callable[[float], float]:
    def amplitude(inverse: float) -> float:
        angle = np.linspace(0, 2 * math.pi, 1024, endpoint=False)
        values = np.exp((np.cos(angle) - 1) / inverse) * np.cos(order * angle)
        return float(values.mean()) / math.sqrt(inverse)

    return amplitude


def _far_scaled_i(order: int, x: Array) -> Array:
    size = abs(x)
    far = fitted(_scaled_i_amplitude(order), 1 / size, 0, 1 / 5, 11) * size.map("rsqrt")
    return (x < 0).where(-far, far) if order else far


def bessel_i(order: int, x: Array) -> Array:
    """NaN at an infinity, as in PyTorch and SciPy."""
    root = (abs(x) * 0.5).map("exp")
    return (abs(x) < 5).where(_first_kind(order, 1, x), _far_scaled_i(order, x) * root * root)


def scaled_bessel_i(order: int, x: Array) -> Array:
    """I(x) * exp(-|x|)."""
    near = _first_kind(order, 1, x) * (-abs(x)).map("exp")
    return (abs(x) < 5).where(near, _far_scaled_i(order, x))


def _far_scaled_k(order: int, x: Array) -> Array:
    amplitude = fitted(_amplitude(order, 1, "real"), 1 / x, 0, 1, 11)
    return amplitude * x.map("rsqrt") * math.sqrt(math.pi / 2)


def bessel_k(order: int, x: Array) -> Array:
    return (x < 1).where(_second_kind(order, 1, x), _far_scaled_k(order, x) * (-x).map("exp"))


def scaled_bessel_k(order: int, x: Array) -> Array:
    """K(x) * exp(x)."""
    return (x < 1).where(_second_kind(order, 1, x) * x.map("exp"), _far_scaled_k(order, x))


def _waves(order: int, x: Array) -> tuple[Array, Array]:
    """J and Y from 3 on."""
    p, q = (fitted(_amplitude(order, 1j, part), 1 / x, 0, 1 / 3, 9) for part in ("real", "imag"))
    # Of x - pi / 4 - order * pi / 2, times sqrt(2). Subtracting first would lose digits.
    cosine, sine = x.map("sin") + x.map("cos"), x.map("sin") - x.map("cos")
    if order:
        cosine, sine = sine, -cosine
    scale = x.map("rsqrt") * (1 / math.sqrt(math.pi))
    return (p * cosine - q * sine) * scale, (p * sine + q * cosine) * scale


def bessel_j(order: int, x: Array) -> Array:
    far, _ = _waves(order, abs(x))
    return (abs(x) < 3).where(_first_kind(order, -1, x), (x < 0).where(-far, far) if order else far)


def bessel_y(order: int, x: Array) -> Array:
    _, far = _waves(order, x.map("max", 3))  # a large negative angle would be an error
    return (x < 3).where(_second_kind(order, -1, x) * (-2 / math.pi), far)
