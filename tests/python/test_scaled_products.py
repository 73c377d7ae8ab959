"""Block scales against float64 arithmetic, since eager has no kernel for them on a CPU, and packed
weights against eager."""

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.nn.functional import ScalingType, SwizzleType, scaled_mm
from torchao.prototype.mx_formats.utils import to_blocked

import tilery
from support import assert_matches_eager, compiled, product_types, profiled, relative_error

E4M3, E8M0, FP4 = torch.float8_e4m3fn, torch.float8_e8m0fnu, torch.float4_e2m1fn_x2
TILED = {"swizzle_a": SwizzleType.SWIZZLE_32_4_4, "swizzle_b": SwizzleType.SWIZZLE_32_4_4}
NARROW = tilery.Chip.load("edge").replace({"core.matrix.types": "fp32,bf16,fp8,fp4"})


def operand(rows, depth, element, block, scale_type):
    """Codes, swizzled scales, and the values that they stand for."""
    if element == FP4:
        codes = torch.randint(256, (rows, depth // 2), dtype=torch.uint8)
        halves = torch.stack([codes & 15, codes >> 4], -1).flatten(1).numpy()
        values = torch.from_numpy(halves.view(ml_dtypes.float4_e2m1fn).astype(np.float64))
    else:
        codes = torch.randn(rows, depth).to(element)
        values = codes.double()
    scales = (torch.rand(rows, depth // block) * 8 + 0.1).to(scale_type)
    values *= scales.double().repeat_interleave(block, 1)
    return codes.view(element), to_blocked(scales), values


@pytest.mark.parametrize("chip", ["edge", NARROW], ids=["edge", "narrow"])
@pytest.mark.parametrize("form", [(E4M3, 32, E8M0), (FP4, 32, E8M0), (FP4, 16, E4M3)], ids=str)
def test_microscaled_products(form, chip):
    def model(a, b, of_a, of_b, bias):
        return torch._scaled_mm(a, b.T, of_a, of_b, bias, out_dtype=torch.float32)

    (a, of_a, left), (b, of_b, right) = (operand(rows, 160, *form) for rows in (40, 144))
    bias = torch.randn(144)
    actual, report = profiled(compiled(model, strict=True, chip=chip), a, b, of_a, of_b, bias)
    assert relative_error(actual, left @ right.T + bias) < 1e-5
    assert report["flops"] == 2 * 40 * 144 * 160
    assert product_types(report) == {"fp4" if chip is NARROW and form[0] == FP4 else "bf16"}


def test_nvfp4_with_two_levels_of_scale():
    def model(a, b, of_a, of_b, outer):
        recipe = [ScalingType.BlockWise1x16, ScalingType.TensorWise]
        scales = [of_a, outer], recipe, [of_b, outer * 2], recipe
        return scaled_mm(a, b.T, *scales, **TILED, output_dtype=torch.float32)

    (a, of_a, left), (b, of_b, right) = (operand(rows, 64, FP4, 16, E4M3) for rows in (8, 32))
    actual = compiled(model, strict=True)(a, b, of_a, of_b, torch.tensor(0.3))
    assert relative_error(actual, left @ right.T * 0.18) < 1e-5


@pytest.mark.parametrize("rows", [(1, 1), (1, 128), (128, 1)], ids=str)
def test_blocks_of_128(rows):
    def model(a, b, of_a, of_b, *stored):
        recipes = [
            ScalingType.BlockWise1x128 if n == 1 else ScalingType.BlockWise128x128 for n in rows
        ]
        return (
            torch._scaled_mm(a, b.T, of_a, of_b.T, out_dtype=torch.float32),
            scaled_mm(
                a, b.T, stored[0], recipes[0], stored[1], recipes[1], output_dtype=torch.float32
            ),
        )

    a, b = torch.randn(2, 256, 384).to(E4M3)
    scales = [torch.rand(256 // n, 3) for n in rows]
    stored = [
        x.T.contiguous().T if n == 1 else torch.nn.functional.pad(x, (0, 1)).T
        for x, n in zip(scales, rows, strict=True)
    ]
    left, right = (
        x.double() * scale.repeat_interleave(n, 0).repeat_interleave(128, 1)
        for x, scale, n in zip((a, b), scales, rows, strict=True)
    )
    for actual in compiled(model, strict=True)(a, b, *scales, *stored):
        assert relative_error(actual, left @ right.T) < 1e-5


def test_scales_for_rows_and_for_the_result():
    def model(a, b, of_a, of_b):
        row, one = ScalingType.RowWise, of_a[0, 0]
        return (
            scaled_mm(a, b.T, of_a, row, of_b, row, output_dtype=torch.float32),
            torch._scaled_mm(a, b.T, one, one, None, one * 4, E4M3).float(),
        )

    a, b = torch.randint(-3, 4, (2, 16, 32)).to(E4M3)
    of_a, of_b = 2.0 ** torch.randint(-2, 2, (16, 1)), torch.rand(1, 16)
    assert_matches_eager(model, a, b, of_a, of_b)


def test_every_e8m0_and_every_rounding_to_it():
    def model(codes, x):
        moved = torch.cat([codes[128:], codes[:128]]).view(16, 16).T
        return moved.float(), x.to(E8M0).view(torch.uint8), x.to(E8M0).bfloat16()

    bits = torch.arange(-512, 512, dtype=torch.int32) << 22
    x = torch.cat([bits - 1, bits, bits + 1]).view(torch.float32)
    assert_matches_eager(model, torch.arange(256).byte().view(E8M0), x, tolerance=0)


def test_no_arithmetic_takes_e8m0_for_its_code():
    with pytest.raises(tilery.Error, match="the chip only moves float8_e8m0fnu"):
        compiled(lambda x: x == x.flip(0), strict=True)(torch.ones(4).to(E8M0))


def test_eight_bit_weights():
    def model(x, codes, scales, unsigned):
        return torch._weight_int8pack_mm(x, codes, scales), torch._int_mm(unsigned, codes.T)

    codes = torch.randint(-128, 128, (24, 64), dtype=torch.int8)
    unsigned = torch.randint(256, (5, 64), dtype=torch.uint8)
    assert_matches_eager(model, torch.randn(5, 64), codes, torch.rand(24) / 100, unsigned)


@pytest.mark.parametrize("columns", [16, 64, 144])
def test_packed_four_bit_weights(columns):
    def model(x, codes, packed, scales):
        return (
            torch._convert_weight_to_int4pack_for_cpu(codes, 1),
            torch._weight_int4pack_mm_for_cpu(x, packed, 32, scales),
        )

    codes = torch.randint(16, (columns, 64), dtype=torch.int32)
    packed = torch._convert_weight_to_int4pack_for_cpu(codes, 1)
    assert_matches_eager(model, torch.randn(3, 64), codes, packed, torch.rand(2, columns, 2) / 8)


@pytest.mark.skipif(torch.backends.kleidiai.is_available(), reason="its layout runs on the host")
@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("group", [32, 64])
def test_four_bit_weights_with_dynamic_rows(group, has_bias):
    def model(x, pairs, scales, bias):
        packed = torch._dyn_quant_pack_4bit_weight(pairs, scales, bias, group, 64, 24)
        return torch._dyn_quant_matmul_4bit(x, packed, group, 64, 24)

    pairs = torch.randint(256, (24, 32), dtype=torch.uint8)
    x, bias = torch.randn(5, 64), torch.randn(24) if has_bias else None
    x[0], x[1] = 0, x[1].abs()
    assert_matches_eager(model, x, pairs, torch.rand(24, 64 // group) / 8, bias)


class Packed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        codes = torch.randint(16, (512, 1024), dtype=torch.int32)
        self.packed = torch.nn.Buffer(torch._convert_weight_to_int4pack_for_cpu(codes, 1))
        self.scales = torch.nn.Buffer(torch.rand(8, 512, 2).bfloat16())
        self.bytes = torch.nn.Buffer(codes.to(torch.int8))
        pairs, scales = codes[:, ::2].byte(), torch.rand(512, 1)
        self.dynamic = torch.nn.Buffer(
            torch._dyn_quant_pack_4bit_weight(pairs, scales, None, 1024, 1024, 512)
        )

    def forward(self, x, kernel):
        if kernel == "int8":
            return torch._weight_int8pack_mm(x, self.bytes, self.scales[0, :, 0].contiguous())
        if kernel == "int4":
            return torch._weight_int4pack_mm_for_cpu(x, self.packed, 128, self.scales)
        return torch._dyn_quant_matmul_4bit(x, self.dynamic, 1024, 1024, 512)


@pytest.mark.parametrize(("kernel", "bits"), [("int8", 8), ("int4", 4.25), ("dynamic", 4)])
def test_packed_weights_cross_dram_narrow(kernel, bits):
    model, x = Packed(), torch.randn(1, 1024).bfloat16()
    chip = tilery.Chip.load("edge").replace({"shared_sram.reserved": "8 MiB"})
    actual, report = profiled(compiled(model, strict=True, chip=chip), x, kernel)
    assert relative_error(actual, model(x, kernel)) < 0.01
    assert bits < 8 * report["dram_bytes"] / 2**19 < bits + 0.5
