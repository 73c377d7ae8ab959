"""Products, distances, scatter views and integer arithmetic against eager, and what work costs."""

import math

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

import tilery
from support import assert_matches_eager, compiled, profiled, relative_error

generator = torch.Generator().manual_seed(0)


def r(*shape):
    return torch.randn(shape, generator=generator)


def n(low, high, *shape):
    return torch.randint(low, high, shape, generator=generator)


def triangles(x):
    shapes = (4, 6, 0), (6, 4, -2), (5, 5, 1), (3, 3, 9), (3, 3, -9)
    return [f(*shape) + x for shape in shapes for f in (torch.tril_indices, torch.triu_indices)]


def diagonals(x, y):
    return x.diagonal_scatter(y[:, :3], 2, 0, 2), x.diagonal_scatter(y[:, :2], -3, -1, 0).sum(0)


def copies(x):
    parts = *torch.unbind_copy(x), *torch.split_copy(x, 3, 1), torch.select_copy(x, 1, -2)
    return x.narrow_copy(1, -3, 2), torch.slice_copy(x, 0, 1, 9, 2), *parts


def windows(x):
    makers = torch.bartlett_window, torch.blackman_window, torch.hamming_window
    return [x * make(*shape) for make in makers for shape in ((1,), (8,), (7, False))]


X, Y, INTS = r(5, 7), r(5, 7), n(-9, 9, 5, 7)
TIES = torch.tensor([[1.0, 3, 3, 0], [2, math.nan, 5, math.nan], [-math.inf] * 4])
FIBONACCI = torch.tensor([1134903170, 0, -12, 0]), torch.tensor([1836311903, 5, 18, 0])

# fmt: off
CASES = {
    "products": (lambda x, i: (x.prod(), x.prod(1, True), i.prod(0), (i > -8).prod(1)), X, INTS),
    "long_product": (lambda x: (x.prod(1), x.cumprod(1)), 1 + r(3, 1001) / 50),
    "running_products": (lambda x, i: (x.cumprod(0), x.cumprod(-1), i.cumprod(0)), X, INTS),
    "running_extremes": (lambda x, i: (*x.cummax(1), *x.cummin(1), *i.cummax(0)), TIES, INTS),
    "logcumsumexp": (lambda x, t: (x.logcumsumexp(1), t.logcumsumexp(1)), 100 * X, TIES),
    "nothing_to_reduce": (lambda e, a: (e.prod(0), *e.cummax(1), a.cumprod(0)), r(0, 3), r()),
    "ignoring_nans": (lambda x: (x.nansum(1), x.nanmean(0)), TIES),
    "distances": (lambda x, y: (x.dist(y, 3), torch.cdist(x, y[:3], 1), F.pdist(x)), X, Y),
    "triangles": (triangles, n(0, 3)),
    "decimals": (lambda x: (x.round(decimals=2), (x * 500).round(decimals=-2)), X),
    "integer_powers": (lambda i, e: (i**7, i**e, 2**e, i.char() ** e.char()), INTS, n(-2, 9, 7)),
    "divisors": (lambda a, b: (a.gcd(b), a[1:].lcm(b[1:])), *FIBONACCI),
    "remainder_by_a_number": (lambda x: (x % 0.1, x.bfloat16() % 0.1, x // 0.3), X),
    "stepped_assignment": (lambda x, y: x.slice_scatter(y[:, :2], 1, 1, 6, 3), X, Y),
    "diagonal_assignment": (diagonals, r(3, 4, 5), r(4, 3)),
    "strided_scatter": (lambda x, y: (x * 2).as_strided_scatter(y, (2, 3), (1, 9), 4), X, r(2, 3)),
    "copies": (copies, X),
    "windows": (windows, r()),
    "converted_fills": (lambda i: (torch.full_like(i, -4.7), (i > 0).sign()), INTS),
    "addbmm": (torch.addbmm, r(4), r(3, 5, 6), r(3, 6, 4)),
    "bilinear": (F.bilinear, X, r(5, 3), r(4, 7, 3), r(4)),
}


def sigmoid(x):
    return 1 / (1 + torch.exp(-x))


def softplus(x):
    return torch.where(x > 20, x, torch.log1p(torch.exp(x)))


def tanh_gelu(x):
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


BUILT_IN_AND_OWN = {
    "gelu": (F.gelu, lambda x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))),
    "gelu_by_product": (F.gelu, lambda x: x * 0.5 * (1 + torch.erf(x * math.sqrt(0.5)))),
    "tanh_gelu": (lambda x: F.gelu(x, approximate="tanh"), tanh_gelu),
    "silu": (F.silu, lambda x: x * sigmoid(x)),
    "softplus": (F.softplus, softplus),
    "mish": (F.mish, lambda x: x * torch.tanh(softplus(x))),
    "leaky_relu": (F.leaky_relu, lambda x: torch.where(x > 0, x, 0.01 * x)),
    "elu": (F.elu, lambda x: torch.where(x > 0, x, torch.expm1(x))),
    "relu": (F.relu, lambda x: x.clamp(min=0)),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_matches_eager(name, target):
    assert_matches_eager(*CASES[name], target=target)


def test_an_int64_product_that_does_not_fit_raises():
    with pytest.raises(tilery.Error, match="fit"):
        compiled(torch.prod)(torch.arange(1, 20))


@pytest.mark.parametrize("name", BUILT_IN_AND_OWN)
def test_an_activation_written_out_costs_what_the_built_in_one_does(name):
    x, weight = r(64, 32), r(32, 128)
    built_in, own = (lambda x, w, f=f: f(x @ w) for f in BUILT_IN_AND_OWN[name])
    torch.testing.assert_close(own(x, weight), built_in(x, weight))
    # An estimate starts from an empty chip, so both programs meet the same DRAM banks.
    cycles = [tilery.estimate(f, (x, weight)).cycles for f in (built_in, own)]
    assert cycles[0] == cycles[1] > 0


def test_narrow_products_take_fewer_cycles():
    a, b = n(-8, 8, 256, 256), n(-8, 8, 256, 256)
    fp32 = assert_matches_eager(torch.mm, a.float(), b.float())
    bf16 = assert_matches_eager(torch.mm, a.bfloat16(), b.bfloat16())
    int8 = assert_matches_eager(torch._int_mm, a.char(), b.char())
    assert int8["cycles"] < bf16["cycles"] < fp32["cycles"]


def test_autocast_multiplies_in_bf16():
    layer, x = torch.nn.Linear(256, 256), r(256, 256)
    exact, plain = profiled(compiled(layer, strict=True), x)
    with torch.autocast("cpu", torch.bfloat16):
        actual, narrow = profiled(compiled(layer, strict=True), x)
        torch.testing.assert_close(actual, layer(x))
    assert 1e-4 < relative_error(actual, exact) < 1e-2
    # The arrays take bf16 at four times the rate of fp32.
    assert narrow["counters"]["matrix_busy"] < 0.3 * plain["counters"]["matrix_busy"]
    assert narrow["cycles"] < plain["cycles"]


def test_gradients_stay_on_the_chip():
    def loss(x):
        smooth = x.atan2(x.cos()) + x.erfc() + x.lgamma() + x.asinh() + x.logcumsumexp(1)
        return (smooth + x.cummax(0).values + F.softshrink(x) + F.hardshrink(x) + x % 0.3).sum()

    x = r(4, 6).requires_grad_()
    actual, expected = (torch.autograd.grad(f(x), x) for f in (compiled(loss, strict=True), loss))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def test_one_hot_runs_on_the_chip_and_checks_its_classes():
    def encode(classes):
        return F.one_hot(classes, 4)

    assert assert_matches_eager(encode, n(0, 4, 9))["launches"] == 1
    assert tilery.estimate(encode, (n(0, 4, 9),)).complete
    with pytest.raises(RuntimeError, match="one_hot"):
        compiled(encode)(torch.tensor([1, 4]))
