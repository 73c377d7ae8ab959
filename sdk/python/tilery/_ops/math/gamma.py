"""The logarithm of the gamma function, its derivatives and Hurwitz's zeta, for fp32 arrays."""

import math
from collections.abc import Callable

from tilery._ops.array import Array, Operand, require
from tilery._ops.math.elementary import integer_power, tan
from tilery._ops.math.floats import copysign
from tilery._ops.math.polynomials import fitted, polynomial

# B(2), B(4) and so on, for the asymptotic series.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66)
# The terms summed one by one, to move an argument to where those series hold.
_SHIFT = 6


def _angle(x: Array) -> Array:
    """pi * x, less the nearest multiple of pi."""
    return (x - x.map("round")) * math.pi


def _lgamma_without_zeros(x: float) -> float:
    return math.lgamma(x) / ((x - 1) * (x - 2))


def _positive_lgamma(x: Array) -> Array:
    logarithm, is_small = x.map("log"), x < 1
    near = fitted(_lgamma_without_zeros, is_small.where(x + 1, x), 1, 3, 14) * (x - 1)
    near = is_small.where(near * x - logarithm, near * (x - 2))
    inverse = 1 / x
    series = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    rest = inverse * polynomial(inverse * inverse, series) + (math.log(2 * math.pi) - 1) / 2
    return (x < 3).where(near, (x - 0.5) * (logarithm - 1) + rest)


def lgamma(x: Array) -> Array:
    size = abs(x)
    direct = _positive_lgamma(size)
    sine = abs(_angle(x).map("sin")) * (1 / math.pi)
    reflected = -(sine.map("log") + size.map("log") + direct)
    is_pole = (x <= 0) & x.eq(x.map("floor"))
    return is_pole.where(math.inf, (x < 0).where(reflected, direct))


def digamma(x: Array) -> Array:
    positive = (x < 0).where(1 - x, x)
    far = positive + _SHIFT
    inverse = 1 / far
    series = [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI[:3], 1))]
    rest = polynomial(inverse * inverse, series) + inverse * 0.5
    for k in reversed(range(_SHIFT)):
        rest += 1 / (positive + k)
    direct = far.map("log") - rest
    angle = _angle(x)
    reflected = angle.eq(0).where(math.nan, direct - math.pi / tan(angle))
    return x.eq(0).where(copysign(1 / x, -x), (x < 0).where(reflected, direct))


def _positive_zeta(s: Operand, q: Array, term: Callable[[Array], Array]) -> Array:
    """Euler and Maclaurin's sum of `term(q + k)`, which is (q + k)^-s."""
    far = q + _SHIFT
    inverse, last = 1 / far, term(far)
    rest, factor = far / (s - 1) + 0.5, inverse * s
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        rest += factor * (bernoulli / math.factorial(2 * k))
        factor *= (inverse * (s + (2 * k - 1))) * (inverse * (s + 2 * k))
    # Where the term underflows, the series may overflow, but its first part need not.
    total = (last < 2.0**-126).where(far.map("pow", 1 - s) / (s - 1), last * rest)
    for k in reversed(range(_SHIFT)):
        total += term(q + k)
    return total


def _zeta(s: Operand, q: Array, term: Callable[[Array], Array], sign: Operand) -> Array:
    """`sign` is (-1)^s, which the terms below zero have."""
    below = q.map("floor")
    above = _positive_zeta(s, (q < 0).where(q - below, q), term)
    mirrored = _positive_zeta(s, below + 1 - q, term) - _positive_zeta(s, 1 - q, term)
    is_pole = (q <= 0) & q.eq(below)
    return is_pole.where(math.inf, (q < 0).where(above + mirrored * sign, above))


def zeta(s: Array, q: Array) -> Array:
    """The sum of (q + k)^-s over every k from 0."""
    half = s * 0.5
    sign = s.eq(s.map("floor")).where(1 - (half - half.map("floor")) * 4, math.nan)
    total = _zeta(s, q, lambda x: x.map("pow", -s), sign)
    return s.eq(1).where(math.inf, (s < 1).where(math.nan, total))


def polygamma(order: int, x: Array) -> Array:
    if order == 0:
        return digamma(x)
    require(0 < order <= 20, "a derivative of an order past 20")
    s = order + 1
    total = _zeta(s, x, lambda y: integer_power(1 / y, s), (-1) ** s)
    return total * float((-1) ** s * math.factorial(order))
