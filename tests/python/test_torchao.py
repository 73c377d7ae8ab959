"""torchao's schemes against eager PyTorch."""

import pytest
import torch
import torchao.quantization as ao
from torch import nn
from torchao.float8.inference import Float8MMConfig
from torchao.prototype import mx_formats as mx
from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor
from torchao.quantization import quant_primitives
from torchao.quantization.quantize_.common import KernelPreference
from torchao.quantization.quantize_.workflows import QuantizeTensorToFloat8Kwargs

import tilery
from support import (
    assert_matches_eager,
    compiled,
    memory_bytes,
    product_types,
    profiled,
    relative_error,
)

E4M3, FP4 = torch.float8_e4m3fn, torch.float4_e2m1fn_x2
ASYMMETRIC = ao.MappingType.ASYMMETRIC
NARROW = tilery.Chip.load("edge").replace({"core.matrix.types": "fp32,bf16,int8,fp8,fp4"})


def configured(config):
    return lambda layer: ao.quantize_(layer, config)


def replaced(quantise):
    """For schemes that `quantize_` allows only beside a GPU."""
    return lambda layer: setattr(
        layer, "weight", nn.Parameter(quantise(layer.weight.detach()), False)
    )


def int4(**more):
    return configured(ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32), **more))


def microscaled(element, kernel=KernelPreference.EMULATED, **more):
    return configured(mx.MXDynamicActivationMXWeightConfig(32, element, element, kernel, **more))


def dynamic_fp8(granularity):
    config = Float8MMConfig()
    rows = QuantizeTensorToFloat8Kwargs(granularity=granularity, mm_config=config)
    return replaced(
        lambda w: ao.Float8Tensor.from_hp(w, E4M3, granularity, config, act_quant_kwargs=rows)
    )


# Each with the bits that a weight takes, scales included.
WEIGHT_ONLY = {
    "int8": (configured(ao.Int8WeightOnlyConfig()), 8),
    "int8 in groups": (configured(ao.Int8WeightOnlyConfig(granularity=ao.PerGroup(64))), 8.5),
    "int4": (int4(), 4.5),
    "int4 with zero points": (int4(mapping_type=ASYMMETRIC), 4.75),
    "fp8": (configured(ao.Float8WeightOnlyConfig()), 8),
    "nvfp4": (configured(mx.NVFP4WeightOnlyConfig()), 4.5),
}
# Each with the type that its product takes on a chip that has them all.
DYNAMIC = {
    "int8": (configured(ao.Int8DynamicActivationInt8WeightConfig()), "int8"),
    "int8 with zero points": (
        configured(ao.Int8DynamicActivationInt8WeightConfig(act_mapping_type=ASYMMETRIC)),
        "int8",
    ),
    "int8 by int4": (
        configured(ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerAxis(0))),
        "int8",
    ),
    "fp8": (dynamic_fp8(ao.PerTensor()), "fp8"),
    "fp8 by rows": (dynamic_fp8(ao.PerRow()), "fp8"),
    "mxfp8": (microscaled(E4M3), "bf16"),
    "mxfp4": (microscaled(FP4), "fp4"),
    "mxfp4, rounded down": (
        microscaled(FP4, scaling_mode=mx_tensor.ScaleCalculationMode.FLOOR),
        "fp4",
    ),
}


def linear(quantise, inputs=256, outputs=128):
    layer = nn.Linear(inputs, outputs, dtype=torch.bfloat16)
    quantise(layer)
    return nn.Sequential(layer)


@torch.no_grad()
def second_report(model, x, expected=None, **options):
    """Once the values are found right: to two roundings of bf16."""
    fast = compiled(model, strict=True, **options)
    fast(x)
    actual, report = profiled(fast, x)
    assert relative_error(actual, model(x) if expected is None else expected) < 0.01
    return report


@pytest.mark.parametrize("name", WEIGHT_ONLY)
def test_weights_alone(name):
    quantise, bits = WEIGHT_ONLY[name]
    report = second_report(linear(quantise, 1024, 512), torch.randn(1, 1024).bfloat16())
    assert bits < 8 * memory_bytes(report) / 2**19 < bits + 0.4  # with the code and the vectors


@pytest.mark.parametrize("name", DYNAMIC)
def test_activations_too(name):
    quantise, matrix_type = DYNAMIC[name]
    report = second_report(linear(quantise), torch.randn(2, 32, 256).bfloat16(), chip=NARROW)
    assert product_types(report) == {matrix_type}


def test_mxfp8_through_the_scaled_product():
    """Eager has no kernel for it on a CPU, but can emulate it."""
    x = torch.randn(40, 256).bfloat16()
    torch.manual_seed(1)
    expected = linear(microscaled(E4M3))(x)
    torch.manual_seed(1)
    second_report(linear(microscaled(E4M3, KernelPreference.AUTO)), x, expected, chip=NARROW)


def test_dynamic_nvfp4():
    def quantised(x, **more):
        outer = nvfp4_tensor.per_tensor_amax_to_scale(x.abs().max())
        return nvfp4_tensor.NVFP4Tensor.to_nvfp4(x, 16, outer, is_swizzled_scales=True, **more)

    rows = nvfp4_tensor.QuantizeTensorToNVFP4Kwargs(16, True, use_dynamic_per_tensor_scale=True)
    model = linear(replaced(lambda w: quantised(w, act_quant_kwargs=rows)))
    x = torch.randn(40, 256).bfloat16()
    left, right = (each.dequantize(torch.float32) for each in (quantised(x), model[0].weight))
    report = second_report(model, x, left @ right.T + model[0].bias, chip=NARROW)
    assert product_types(report) == {"fp4"}


def test_a_block_whose_scale_is_exactly_a_power_of_two():
    def model(x):
        return mx_tensor.to_mx(x, FP4, 32, mx_tensor.ScaleCalculationMode.RCEIL)[0].view(
            torch.uint8
        )

    x = 6 * 2.0 ** torch.arange(-120, 120)[:, None].expand(-1, 32)
    assert_matches_eager(model, torch.cat([x, x * 1.01, x * 0]))


def test_tables_and_filters():
    model = nn.Sequential(nn.Embedding(50, 64), nn.Conv2d(32, 16, 1))
    config = ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32))
    ao.quantize_(model, config, lambda module, _: hasattr(module, "weight"))
    assert_matches_eager(model, torch.randint(50, (1, 32, 3)))


def test_the_affine_operators_with_float64_scales():
    def model(x):
        blocks = 2, 8
        scale, zero = ao.choose_qparams_affine(
            x,
            ASYMMETRIC,
            blocks,
            torch.int8,
            scale_dtype=torch.float64,
            zero_point_dtype=torch.int64,
        )
        codes = ao.quantize_affine(x, blocks, scale, zero, torch.int8)
        fp8 = quant_primitives._quantize_affine_float8_non_decomposed(x, x[:, :4].abs())
        return (
            ao.dequantize_affine(codes, blocks, scale, zero, torch.int8),
            quant_primitives._dequantize_affine_float8_non_decomposed(fp8, x[:, :4].abs()),
        )

    assert_matches_eager(model, torch.randn(4, 32))


def test_tracing_leaves_torchao_as_it_was():
    before = dict(vars(mx_tensor))
    second_report(linear(microscaled(FP4)), torch.randn(4, 256).bfloat16(), target="cpu")
    assert vars(mx_tensor)["to_dtype"] is before["to_dtype"]
