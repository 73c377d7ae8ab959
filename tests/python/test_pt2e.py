"""PT2E's operators against eager PyTorch, and models that its quantisers have converted."""

import sys

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

import tilery
from support import assert_matches_eager, compiled, product_types, profiled, run
from tilery._frontends.torch.one_graph import capture_segment

ops = torch.ops.quantized_decomposed
INT8 = -128, 127, torch.int8
UINT8 = 0, 255, torch.uint8
INT4 = -8, 7, torch.int8


def ties():
    """With scales that are powers of two, half of these lie midway between two codes."""
    return torch.randint(-600, 600, (6, 32)) / 8


def test_per_tensor(target):
    def model(x, scale, zero, low, high):
        results = []
        for stated in INT8, UINT8, INT4, (-448, 448, torch.float8_e4m3fn):
            for form in (0.25, 3, *stated), (scale, zero, *stated):
                codes = ops.quantize_per_tensor(x, *form)
                results += [codes.float(), ops.dequantize_per_tensor(codes, *form)]
        form = scale, zero, low, high, torch.int16
        codes = ops.quantize_per_tensor.tensor2(x.bfloat16(), *form)
        return *results, codes, ops.dequantize_per_tensor.tensor2(codes, *form)

    scale = torch.tensor([0.25], dtype=torch.float64)
    numbers = map(torch.tensor, ([5], -100, 200))
    assert_matches_eager(model, ties(), scale, *numbers, tolerance=0, target=target)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_per_channel_token_and_group(dtype):
    def model(x, scales, zeros):
        rows = scales[:, 0], zeros[:, 0]
        tokens = scales[:, :1], zeros[:, :1]
        channels = ops.quantize_per_channel(x.T, *rows, 1, *UINT8)
        each = ops.quantize_per_token(x, *tokens, *INT8)
        groups = ops.quantize_per_channel_group(x, scales, zeros, *INT4, 8)
        return (
            *(channels + 0, each, groups),
            ops.dequantize_per_channel(channels, *rows, 1, *UINT8),
            ops.dequantize_per_channel(each, rows[0], None, 0, *INT8, out_dtype=torch.bfloat16),
            ops.dequantize_per_token(each, *tokens, *INT8, torch.float32),
            ops.dequantize_per_channel_group(groups, scales, zeros, *INT4, 8, torch.float32),
        )

    scales = 2 ** torch.randint(-2, 3, (6, 4)).to(dtype)
    assert_matches_eager(model, ties(), scales, torch.randint(0, 4, (6, 4)), tolerance=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_scales_chosen_at_run_time(dtype):
    def model(x):
        results = []
        for choose in ops.choose_qparams.tensor, ops.choose_qparams_symmetric.tensor:
            form = *choose(x, 0, 255, 1e-6, torch.uint8), *UINT8
            results.append(ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *form), *form))
        for choose in ops.choose_qparams_per_token, ops.choose_qparams_per_token_asymmetric:
            form = *choose(x, torch.int8), *INT8
            codes = ops.quantize_per_token(x, *form)
            results.append(ops.dequantize_per_token(codes, *form, torch.float32))
        return results

    assert_matches_eager(model, torch.randn(2, 5, 32).to(dtype) + 1)


class Dequantised(nn.Module):
    def __init__(self):
        super().__init__()
        self.codes = nn.Buffer(torch.randint(-8, 8, (16, 32), dtype=torch.int8))
        self.scale = nn.Buffer(torch.rand(16, dtype=torch.float64))
        self.zero = nn.Buffer(torch.zeros(16, dtype=torch.int64))

    def forward(self, x):
        return x @ ops.dequantize_per_channel(self.codes, self.scale, self.zero, 0, *INT4).T


def test_equal_zero_points_are_a_number():
    model, x = Dequantised(), torch.randn(4, 32)

    def weights():
        return {port.name for port in capture_segment(model, (x,), {}).inputs if port.is_weight}

    assert weights() == {"codes", "scale"}
    model.zero[3] = 1
    assert weights() == {"codes", "scale", "zero"}


def test_no_change_to_a_quantised_weight_is_missed():
    model, x = Dequantised(), torch.randn(4, 32)
    fast = compiled(model, strict=True)
    for change in (
        lambda: None,
        lambda: model.zero.data.fill_(2),
        lambda: model.scale.data.mul_(2),
        lambda: model.zero.data[5].fill_(-1),
        lambda: model.codes.data[0].fill_(100),  # outside the stated range, which eager ignores
        lambda: model.zero.data.zero_(),
    ):
        change()
        for _ in range(2):
            torch.testing.assert_close(profiled(fast, x)[0], model(x), rtol=1e-4, atol=1e-4)


@torch.no_grad()
def converted(model, x, **config):
    config = x86.get_default_x86_inductor_quantization_config(**config)
    quantizer = x86.X86InductorQuantizer().set_global(config)
    prepared = prepare_pt2e(torch.export.export(model.eval(), (x,)).module(), quantizer)
    prepared(x)
    return convert_pt2e(prepared)


def small_network():
    layers = nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)
    model = nn.Sequential(*layers, nn.Conv2d(32, 32, 1), nn.Flatten(), nn.Linear(512, 32))
    return model, torch.randn(2, 16, 8, 8)


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_converted_model(is_dynamic):
    model, x = small_network()
    if is_dynamic:
        model = nn.Sequential(nn.Flatten(), nn.Linear(1024, 64), nn.ReLU(), nn.Linear(64, 32))
    model = converted(model, x, is_dynamic=is_dynamic)
    report = assert_matches_eager(model, x, tolerance=0.01)
    estimate = tilery.estimate(model, (x,)).to_dict()
    assert estimate["complete"]
    assert product_types(report) == product_types(estimate) == {"int8"}
    assert estimate["flops"] == report["flops"]


def test_a_flag_finds_nothing_to_quantise_in_a_converted_model(cli, tmp_path):
    x = torch.randn(2, 32)
    model = converted(nn.Sequential(nn.Linear(32, 32)), x)
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "int8.pt2")
    assert (
        "quantised already"
        in cli("estimate", tmp_path / "int8.pt2", "--weight-dtype=int4", status=2).err
    )


@pytest.mark.long
def test_a_saved_program_opens_in_a_new_process(tmp_path):
    model, x = small_network()
    torch.export.save(torch.export.export(converted(model, x), (x,)), tmp_path / "int8.pt2")
    run(sys.executable, "-m", "tilery", "run", "int8.pt2", "--strict", cwd=tmp_path)
