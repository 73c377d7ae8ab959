"""Python numbers, constant or changing, give eager's value or raise where it does."""

import numpy as np
import pytest
import torch

import tilery
from support import assert_matches_eager, compiled, profiled

BYTES = torch.tensor([0, 100, -100], dtype=torch.int8)
HALVES = BYTES.half()
CONVERTING = {
    "full_like": torch.full_like,
    "masked_fill": lambda x, n: x.masked_fill(x > 0, n),
    "clamp": lambda x, n: x.clamp(max=n),
    "alpha": lambda x, n: x.add(x, alpha=n),
}


def assert_follows_eager(function, x, numbers, target):
    run = compiled(function, target=target, strict=True)
    for n in numbers:
        torch.testing.assert_close(run(x, n), function(x, n), rtol=0, atol=0)


def test_a_changing_integer_keeps_its_digits_beside_floats(target):
    def function(x, n):
        types = torch.int64, torch.int32, torch.bool, torch.float32
        return [torch.full_like(x, n, dtype=dtype) for dtype in types], x * n

    assert_follows_eager(function, torch.ones(2), (2, 3, 1_700_000_001, -(2**24) - 1), target)


def test_a_changing_float_is_truncated_before_it_is_rounded(target):
    numbers = (2, 3, -5, 2**25 + 3)
    assert_follows_eager(lambda x, n: torch.full_like(x, n / 2), BYTES.long(), numbers, target)


def test_a_changing_float_is_compared_in_the_tensor_s_type(target):
    def function(x, n):
        return x == n, x.long() < n

    assert_follows_eager(function, torch.tensor(0.1), (2.5, 3.5, 0.1), target)


def test_an_operand_of_arithmetic_wraps_as_in_eager(target):
    assert_follows_eager(lambda x, n: (x + n, x * n, x < n), BYTES, (2, 3, 200, -300), target)


@pytest.mark.parametrize("name", CONVERTING)
@pytest.mark.parametrize(("x", "large"), [(BYTES, 128), (HALVES, 70000)], ids=["int8", "fp16"])
def test_a_number_that_overflows_the_type_raises(name, x, large, target):
    function = CONVERTING[name]
    with pytest.raises(RuntimeError, match="overflow"):
        function(x, large)
    run = compiled(lambda x, n: function(x, n), target=target)
    for n in (2, 3):
        torch.testing.assert_close(run(x, n), function(x, n))
    for call in (run, compiled(lambda x, _: function(x, large), target=target)):
        with pytest.raises(tilery.Error, match=f"{large}.* cannot be converted"):
            call(x, large)
    torch.testing.assert_close(run(x, 4), function(x, 4))


def test_numbers_that_eager_lets_overflow(target):
    assert_matches_eager(lambda x: x.where(x > 0, -1e9), HALVES, target=target)
    assert_follows_eager(lambda x, n: torch.full_like(x, n), BYTES.byte(), (2, 3, -255), target)


def test_tensors_that_are_made_of_integers_keep_their_digits():
    def spaced(x):
        return x + torch.linspace(1_700_000_001, 1_700_000_003, 3, dtype=torch.int64)

    def as_float(x, n):
        return x + torch.as_tensor(n, dtype=torch.float32)

    assert_matches_eager(spaced, torch.tensor(0))
    assert_follows_eager(as_float, torch.zeros(1), (2, 3, 2**32 + 3), "sim")


@pytest.mark.parametrize(
    ("function", "x", "n"),
    [
        (lambda x, n: x**n, torch.tensor([-1.0]), 2**24 + 1),
        (lambda x, n: x**n, BYTES, 200),
        (lambda x, n: torch.threshold(x, n, 0), BYTES, 200),
    ],
)
def test_an_exponent_or_a_threshold_that_does_not_fit_raises(function, x, n):
    run = compiled(function)
    for small in (2, 3):
        torch.testing.assert_close(run(x, small), function(x, small))
    with pytest.raises(tilery.Error, match=str(n)):
        run(x, n)


def test_an_integer_has_no_negative_power():
    with pytest.raises(tilery.Error, match="negative power"):
        compiled(lambda x: x**-1)(BYTES)


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_work_on_a_constant_tensor_past_32_bits_runs_on_the_host():
    def function(x, mask):
        return torch.masked.argmax(x, 0, mask=mask)

    position, report = profiled(compiled(function), BYTES.long(), BYTES <= 0)
    assert position == 0
    assert "aten.where.self" in report["host_ops"]


def test_numpys_arithmetic_on_a_written_number_is_pythons():
    def scale(x):
        return x * np.sqrt(12) / np.log(3.0) + np.exp(np.float64(2)) * np.sqrt(2)

    assert assert_matches_eager(scale, torch.randn(8))["launches"] == 1
