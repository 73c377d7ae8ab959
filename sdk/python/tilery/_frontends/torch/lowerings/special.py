"""Trigonometric, hyperbolic and special functions."""

import functools
import math
from collections.abc import Callable

from tilery._frontends.torch.lowerings.pointwise import binary, unary
from tilery._frontends.torch.lowerings.registry import Call, aten, lowers
from tilery._ops.array import Array
from tilery._ops.math import bessel, elementary, error_function, gamma

for _name in ("tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"):
    unary(getattr(aten, _name), getattr(elementary, _name))
binary(aten.atan2, elementary.atan2)
binary(aten.hypot, elementary.hypot)

unary(aten.erfc, error_function.erfc)
unary(aten.erfinv, error_function.erfinv)
unary(aten.special_erfcx, error_function.erfcx)
unary(aten.special_ndtri, error_function.ndtri)

unary(aten.lgamma, gamma.lgamma)
unary(aten.digamma, gamma.digamma)
binary(aten.special_zeta, gamma.zeta)


@lowers(aten.polygamma)
def polygamma(call: Call, order: int, x: Array) -> Array:
    return gamma.polygamma(order, call.promote(x))


_BESSEL: dict[str, Callable[[int, Array], Array]] = {
    "special_bessel_j{}": bessel.bessel_j,
    "special_bessel_y{}": bessel.bessel_y,
    "special_modified_bessel_i{}": bessel.bessel_i,
    "special_modified_bessel_k{}": bessel.bessel_k,
    "special_i{}e": bessel.scaled_bessel_i,
    "special_scaled_modified_bessel_k{}": bessel.scaled_bessel_k,
}
for _name, _function in _BESSEL.items():
    for _order in (0, 1):
        unary(getattr(aten, _name.format(_order)), functools.partial(_function, _order))
unary(aten.i0, functools.partial(bessel.bessel_i, 0))
unary(aten.special_i1, functools.partial(bessel.bessel_i, 1))


@lowers(aten.special_spherical_bessel_j0)
def spherical_bessel_j0(call: Call, x: Array) -> Array:
    x = call.promote(x)
    return x.eq(0).where(1, abs(x).eq(math.inf).where(0, x.map("sin") / x))
