"""Products whose factors span the whole range, in whatever order, and their gradients."""

import pytest
import torch

from support import compiled


def wild(*shape):
    """Large and small factors, in pairs that nearly cancel."""
    size = 10 ** (torch.rand(*shape[:-1], shape[-1] // 2) * 18 + 12)
    near_one = 1 + torch.randn(shape) / 100
    return torch.stack([size, -1 / size], -1).flatten(-2) * near_one


def assert_close(function, *args, target):
    doubles = (x.double() if x.is_floating_point() else x for x in args)
    actual = compiled(function, target=target, strict=True)(*args)
    expected = function(*doubles).to(actual.dtype)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=0, equal_nan=True)


@pytest.mark.parametrize("shape", [(16,), (3, 10), (2, 5000)])
def test_large_and_small_factors(shape, target):
    x = wild(*shape)
    running = x.double().cumprod(-1)  # in order: even float64 overflows in a tree
    expected = [running.float(), running[..., -1].float(), running[..., -1].prod().float()]
    actual = compiled(lambda x: [x.cumprod(-1), x.prod(-1), x.prod()], target=target, strict=True)(
        x
    )
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=0)


def test_special_factors(target):
    inf, nan = torch.inf, torch.nan
    rows = [[3e38, 0, 3e38, 2], [inf, 1e-30, -1, 1e-30], [inf, 0, 1, 1], [nan, 1, 1, 1]]
    rows += [[1e30] * 4, [1e-30] * 4, [3e38, 2e-38, 3e38, 2e-38]]
    assert_close(lambda x: x.prod(1), torch.tensor(rows), target=target)


def test_scattered_factors(target):
    rows, large = torch.arange(300) // 200, torch.tensor([1e30, 1e30, 1e-30, 1e-30, 1.9, 0.53] * 50)
    start = torch.tensor([1e-30, 1e30, 5.0])
    assert_close(lambda x, y: x.scatter_reduce(0, rows, y, "prod"), start, large, target=target)


def test_int64_factors_that_meet_a_zero(target):
    x, rows = torch.tensor([7, 0, *[100_000] * 6]), torch.zeros(8, dtype=torch.int64)

    def function(x):
        scattered = x[:1].scatter_reduce(0, rows, x, "prod")
        return torch.cat([x.prod(0, keepdim=True), x.cumprod(0), scattered])

    assert_close(function, x, target=target)


@pytest.mark.parametrize(
    "function",
    [lambda x: x.prod(1), lambda x: torch.cumprod(x, dim=-1), lambda x: torch.prod(x[1:3, 2:])],
    ids=["prod", "cumprod", "all"],
)
def test_gradients(function, target):
    rows = [[1e-30, 1, 1e30, 1e30], [2, 0, 3, 4], [2, 0, 3, 0], [0, 2, 3, 4], [2, -3, 4, 5]]
    x = torch.tensor(rows, requires_grad=True)
    actual = compiled(lambda x: function(x), target=target, strict=True)(x)
    weights = torch.rand_like(actual)
    (expected,) = torch.autograd.grad(function(x.double()), x, weights.double())
    torch.testing.assert_close(torch.autograd.grad(actual, x, weights)[0], expected)
