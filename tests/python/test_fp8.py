"""fp8 against PyTorch: every code, every rounding, and products on arrays with and without it."""

import pytest
import torch
from torch.nn import functional

import tilery
from support import compiled, profiled

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
WITH_FP8 = {"core.matrix.types": "fp32, bf16, fp8"}


def same(actual, expected):
    """To the bit, but that any NaN is like another."""
    actual, expected = actual.float(), expected.float()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(actual.signbit() & ~actual.isnan(), expected.signbit() & ~expected.isnan())


@pytest.mark.parametrize("target", ["sim", "cpu"])
@pytest.mark.parametrize("dtype", [E4M3, E5M2])
def test_every_code_and_every_rounding(dtype, target):
    codes = torch.arange(256).to(torch.uint8).view(dtype)
    # Every bf16 holds each code and each midpoint. Their neighbours decide the ties.
    bits = (torch.arange(-(2**15), 2**15) << 16).int()
    values = torch.cat([bits - 1, bits, bits + 1]).view(torch.float32)

    def convert(codes, values):
        return codes.float(), values.to(dtype), values.to(dtype).float() * 2

    results, report = profiled(compiled(convert, target=target), codes, values)
    assert report["complete"]
    for actual, expected in zip(results, convert(codes, values), strict=True):
        same(actual, expected)


def scaled(a, b, scale_a, scale_b):
    return torch._scaled_mm(a, b.T, scale_a, scale_b, out_dtype=torch.float32)


@pytest.mark.parametrize(
    ("types", "changes", "matrix_type"),
    [
        ((E4M3, E4M3), WITH_FP8, "fp8"),
        ((E5M2, E5M2), WITH_FP8, "fp8"),
        ((E5M2, E4M3), WITH_FP8, "bf16"),
        ((E4M3, E4M3), {}, "bf16"),
    ],
)
def test_a_scaled_product(types, changes, matrix_type):
    a, b = torch.randn(37, 208).to(types[0]), torch.randn(48, 208).to(types[1])
    scales = torch.rand(37, 1), torch.rand(1, 48)
    chip = tilery.Chip.load("edge").replace(changes)
    result, report = profiled(compiled(scaled, chip=chip), a, b, *scales)
    expected = (a.double() @ b.double().T * scales[0] * scales[1]).float()
    torch.testing.assert_close(result, expected, rtol=1e-5, atol=1e-5)
    assert report["complete"]
    assert {each["matrix_type"] for each in report["kernels"]} - {None} == {matrix_type}


class Linear(torch.nn.Module):
    def __init__(self, size, dtype):
        super().__init__()
        self.register_buffer("weight", torch.empty(size, size, dtype=dtype))

    def forward(self, x):
        if x.dtype == torch.bfloat16:
            return functional.linear(x, self.weight.bfloat16())
        one = torch.ones((), device=x.device)
        return torch._scaled_mm(x, self.weight.T, one, one, out_dtype=torch.bfloat16)


@pytest.mark.parametrize("preset", ["edge", "server"])
def test_a_large_product_nears_twice_the_peak_of_bf16(preset):
    chip = tilery.Chip.load(preset).replace(WITH_FP8)
    with torch.device("meta"):
        report = tilery.estimate(
            Linear(4096, E4M3), (torch.empty(4096, 4096, dtype=E4M3),), chip=chip
        )
    peaks = chip.to_dict()["peak_flops"]
    assert peaks["fp8"] == 2 * peaks["bf16"]
    assert 0.9 < 2 * 4096**3 / report.seconds / peaks["fp8"] < 1


def test_fp8_weights_cross_dram_as_they_are():
    with torch.device("meta"):
        report = tilery.estimate(Linear(2048, E4M3), (torch.empty(1, 2048, dtype=torch.bfloat16),))
    assert report.to_dict()["dram_bytes"] == pytest.approx(2048**2, rel=0.05)


def test_attention_keeps_a_rounding_to_fp8():
    def attend(q, k, v):
        scores = (q @ k.mT).masked_fill(torch.ones(96, 96).triu(1) > 0, -torch.inf)
        return scores.to(E4M3).float().softmax(-1).to(E5M2).float() @ v

    # Whole numbers, so that no score lies near a tie.
    q, k, v = torch.randint(-2, 3, (3, 2, 96, 16)).float()
    torch.testing.assert_close(compiled(attend)(q, k, v), attend(q, k, v), rtol=1e-4, atol=1e-4)
