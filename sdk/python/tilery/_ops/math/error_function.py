"""The relatives of erf and of the normal distribution, for fp32 arrays."""

import math
from statistics import NormalDist

from tilery._ops.array import Array
from tilery._ops.math.polynomials import fitted


def _erfcx_ratio(u: float) -> float:
    """erfcx(x) / u, where u = 2 / (2 + x)."""
    x = 2 / u - 2
    if x < 25:
        return math.exp(x * x) * math.erfc(x) / u
    series = sum(math.prod(range(1, 2 * k, 2)) / (-2 * x * x) ** k for k in range(8))
    return series / (x * math.sqrt(math.pi) * u)


def _positive_erfcx(x: Array) -> Array:
    u = 1 / (x * 0.5 + 1)
    return u * fitted(_erfcx_ratio, u, 0, 1, 12)


def _exp_of_square(x: Array, scale: float) -> Array:
    """exp(scale * x * x), for a power of two. Rounding the square would lose up to six bits."""
    x = abs(x).map("min", 16)
    head = (x.bitcast("int32") & -(2**12)).bitcast("fp32")
    return (head * head * scale).map("exp") * ((x - head) * (x + head) * scale).map("exp")


def erfc(x: Array) -> Array:
    tail = _positive_erfcx(abs(x)) * _exp_of_square(x, -1)
    return (abs(x) < 0.5).where(1 - x.map("erf"), (x < 0).where(2 - tail, tail))


def erfcx(x: Array) -> Array:
    """exp(x * x) * erfc(x)."""
    tail = _positive_erfcx(abs(x))
    return (x < 0).where(_exp_of_square(x, 1) * 2 - tail, tail)


def _erfinv_ratio(w: float) -> float:
    """erfinv(x) / x, where w = -log(1 - x * x)."""
    x = math.sqrt(-math.expm1(-w))
    return -NormalDist().inv_cdf(math.exp(-w) / (2 + 2 * x)) / (math.sqrt(2) * x)


def _erfinv_tail_ratio(root: float) -> float:
    return _erfinv_ratio(root * root)


def _ratio(w: Array) -> Array:
    """For w up to 16, which covers every fp32 below 1."""
    tail = fitted(_erfinv_tail_ratio, w.map("sqrt"), 2, 4, 10)
    return (w < 4).where(fitted(_erfinv_ratio, w, 0, 4, 9), tail)


def erfinv(x: Array) -> Array:
    w = -((1 - x) * (x + 1)).map("log")
    return w.eq(math.inf).where(w, _ratio(w)) * x


def ndtri(p: Array) -> Array:
    """The inverse of the normal distribution function."""
    w = -(p * 4 * (1 - p)).map("log")
    ratio = (w < 16).where(_ratio(w), fitted(_erfinv_tail_ratio, w.map("sqrt"), 4, 10.2, 10))
    return w.eq(math.inf).where(w, ratio) * (p - 0.5) * math.sqrt(8)
