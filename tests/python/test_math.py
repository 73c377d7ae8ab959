"""The composed functions against PyTorch in float64: their error, and their special values."""

import math

import pytest
import torch
from torch import special

from support import compiled, profiled

INF, NAN = math.inf, math.nan
TINY = torch.finfo().tiny
EDGES = torch.tensor([0.0, -0.0, 0.5, -0.5, 1, -1, 2, -2, 3, -3, 100, -100, INF, -INF, NAN])


def between(low, high):
    return torch.linspace(low, high, 1999)


def sizes(low=-44, high=38):
    return torch.logspace(low, high, 1999)


def signed(*parts):
    return torch.cat([*parts, *(-part for part in parts)])


WIDE = signed(sizes(), between(0, 12))
UNIT = signed(sizes(high=0), between(0, 1), 1 - sizes(-7, 0))
POSITIVE = torch.cat([sizes(), between(0.01, 20)])
NEGATIVE = between(-20.123, -0.01)
WAVES = between(0.01, 300)


def polygamma(order):
    return lambda x: torch.polygamma(order, x)


# The function, its arguments, the error allowed in ulp, and the least result that is measured by:
# near a zero of the function, only the absolute error is small.
CASES = {
    "asin": (torch.asin, UNIT, 4, TINY),
    "acos": (torch.acos, UNIT, 4, TINY),
    "atan": (torch.atan, WIDE, 3, TINY),
    "asinh": (torch.asinh, WIDE, 4, TINY),
    "acosh": (torch.acosh, POSITIVE + 1, 4, TINY),
    "atanh": (torch.atanh, UNIT, 4, 2 * TINY),
    "erfc": (torch.erfc, WIDE, 8, TINY),
    "erfcx": (special.erfcx, WIDE, 8, TINY),
    "erfinv": (torch.erfinv, UNIT, 6, TINY),
    "ndtri": (special.ndtri, UNIT.abs(), 6, TINY),
    "lgamma": (torch.lgamma, POSITIVE, 8, TINY),
    "lgamma_negative": (torch.lgamma, NEGATIVE, 16, 1),
    "digamma": (torch.digamma, POSITIVE, 8, 1),
    "digamma_negative": (torch.digamma, NEGATIVE, 16, 1),
    "trigamma": (lambda x: special.zeta(2, x), torch.cat([POSITIVE, NEGATIVE]), 8, TINY),
    "polygamma": (polygamma(3), torch.cat([sizes(-8, 8), NEGATIVE]), 12, TINY),
    "i0": (torch.i0, between(-90, 90), 8, TINY),
    "i1": (special.i1, between(-90, 90), 8, TINY),
    "i0e": (special.i0e, WIDE, 8, TINY),
    "i1e": (special.i1e, WIDE, 8, TINY),
    "k0": (special.modified_bessel_k0, POSITIVE, 8, TINY),
    "k1": (special.modified_bessel_k1, POSITIVE, 8, TINY),
    "k0e": (special.scaled_modified_bessel_k0, POSITIVE, 8, TINY),
    "k1e": (special.scaled_modified_bessel_k1, POSITIVE, 8, TINY),
    "j0": (special.bessel_j0, signed(WAVES), 8, 1),
    "j1": (special.bessel_j1, signed(WAVES), 8, 1),
    "y0": (special.bessel_y0, WAVES, 8, 1),
    "y1": (special.bessel_y1, WAVES, 8, 1),
}
# At an infinity PyTorch gives these NaN, where the chip gives the limit.
HAVE_LIMITS = ("trigamma", "polygamma")


def on_chip(function, *args, target="sim"):
    return profiled(compiled(function, strict=True, target=target), *args)[0]


def worst_ulp(actual, exact, least):
    """Results that are not finite must be equal, and zeros must have the same sign."""
    rounded = exact.float()
    finite = rounded.isfinite()
    torch.testing.assert_close(actual[~finite], rounded[~finite], equal_nan=True)
    ulp = exact.abs().clamp(min=least).log2().floor().exp2() * 2**-23
    return ((actual - exact).abs() / ulp)[finite].max().item()


@pytest.mark.parametrize("name", CASES)
def test_error_and_special_values(name):
    function, x, allowed, least = CASES[name]
    x = torch.cat([x, EDGES[EDGES.abs() < 100] if name in HAVE_LIMITS else EDGES])
    assert worst_ulp(on_chip(function, x), function(x.double()), least) <= allowed


def pairs():
    """Every pair of special values, then random pairs of all sizes and of similar sizes."""
    anything = torch.randn(2, 4000).sign() * (torch.rand(2, 4000) * 274 - 149).exp2()
    similar = torch.randn(2, 4000) * torch.tensor([[300], [1]])
    return torch.cat([torch.cartesian_prod(EDGES, EDGES).T, anything, similar], 1).unbind()


@pytest.mark.parametrize("function", [torch.atan2, torch.hypot])
def test_error_of_two_operands(function, target):
    a, b = pairs()
    actual, exact = on_chip(function, a, b, target=target), function(a.double(), b.double())
    assert worst_ulp(actual, exact, TINY) <= 4
    assert torch.equal(actual.signbit()[exact == 0], exact.signbit()[exact == 0])


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(actual.signbit()[expected == 0], expected.signbit()[expected == 0])


def test_remainders_are_exact(target):
    a, b = pairs()
    actual = on_chip(lambda a, b: a.fmod(b), a, b, target=target)
    assert_same(actual, a.double().fmod(b.double()).float())


def test_subnormals_are_eager_s(target):
    def function(p, x):
        exact = x + x, x * 0.375, x > 0, x.floor(), x.amax(), x.sum(), *x.sort(), x.bfloat16() * 2
        near = (p + 1e-38).log(), (p * 100 - 100).exp(), x.abs().sqrt(), x.abs() ** p, x / x[0]
        return exact, (*near, (p * -90).softmax(0).log()[:3], 1 / (p * 2e38 + 1e38))

    p, x = torch.tensor([0, 0.25, 0.125, 1]), torch.tensor([3e-39, -1e-45, 0, 7e-42])
    (exact, near), expected = on_chip(function, p, x, target=target), function(p, x)
    torch.testing.assert_close(exact, expected[0], rtol=0, atol=0)
    torch.testing.assert_close(near, expected[1], rtol=1e-6, atol=2**-149)


@pytest.mark.parametrize("mode", ["floor", "trunc"])
def test_large_whole_quotients_are_eager_s(mode, target):
    a, b = torch.randn(4000) * 2 ** (torch.rand(4000) * 20 + 15), torch.randn(4000)
    actual = compiled(lambda a, b: a.div(b, rounding_mode=mode), target=target)(a, b)
    torch.testing.assert_close(actual, a.div(b, rounding_mode=mode), rtol=0, atol=0)


def test_floor_division_rounds_the_exact_quotient(target):
    a, b = pairs()
    kept = ~((a / b).abs() > 2**22) & ~(a.fmod(b).abs() < 1e-30) | (a == 0) | (b == 0)
    a, b = torch.cat([a[kept], torch.ones(1)]), torch.cat([b[kept], torch.tensor([0.1])])
    for function in (torch.floor_divide, torch.remainder):
        assert_same(on_chip(function, a, b, target=target), function(a, b))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_work_on_the_bits_of_floats_is_exact(dtype, target):
    def function(a, b, n):
        return a.nextafter(b), a.copysign(b.nan_to_num()), *a.frexp(), a.frexp()[0].ldexp(n)

    a, b = (x.to(dtype) for x in pairs())
    n = torch.randint(-12, 15, a.shape)
    for actual, expected in zip(
        on_chip(function, a, b, n, target=target), function(a, b, n), strict=True
    ):
        assert_same(actual, expected)


def test_a_running_product_overflows_only_where_its_results_do(target):
    x = torch.tensor([[1e-30, 1e30, 1e30, 1e-30, 2], [0, 1e30, 1e30, 3, 4], [2, INF, -1, 0, 1]])
    torch.testing.assert_close(
        on_chip(lambda x: x.cumprod(1), x, target=target), x.cumprod(1), equal_nan=True
    )
