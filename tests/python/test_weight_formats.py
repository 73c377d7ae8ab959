"""--weight-dtype and --activation-dtype, and `tilery.quantise`."""

import copy
import json

import pytest
import torch
from torch import nn
from torchao.prototype.mx_formats.mx_tensor import MXTensor
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale
from transformers.pytorch_utils import Conv1D

import tilery
from llm_support import write_config
from support import ROOT, memory_bytes
from tilery._workloads import check
from tilery._workloads.formats import NarrowTypes
from tilery._workloads.llm import capture
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.llm.graphs import Graphs
from tilery._workloads.llm.steps import Step

MODELS = ROOT / "tests/python/rounding_models.py"
BITS = {"int8": 8, "fp8": 8, "int4": 4, "mxfp4": 4, "nvfp4": 4}


def by_definition(name, x):
    """A matrix `[rows, depth]` after rounding, by torchao or by the format's own formula."""
    if name == "mxfp4":
        return MXTensor.to_mx(x, torch.float4_e2m1fn_x2, 32).dequantize(torch.float32)
    if name == "nvfp4":
        outer = per_tensor_amax_to_scale(x.abs().max())
        return NVFP4Tensor.to_nvfp4(x, per_tensor_scale=outer).dequantize(torch.float32)
    groups = x.reshape(-1, 128) if name == "int4" else x
    largest = {"int8": 127, "fp8": 448, "int4": 7.5}[name]
    scales = groups.abs().amax(1, keepdim=True) * (1 / largest)
    if name == "fp8":
        return (x / scales).to(torch.float8_e4m3fn).float() * scales
    steps = (groups / scales).round()
    return ((steps.clamp(-8, 7) if name == "int4" else steps) * scales).reshape(x.shape)


def uneven(*shape):
    """Rows and columns differ in size, so that a scale along the wrong axis shows."""
    return torch.randn(shape) * torch.rand(shape[-1]) * torch.rand(*shape[:-1], 1)


def relative(actual, expected):
    return float((actual - expected).float().norm() / expected.float().norm())


@pytest.mark.parametrize("name", BITS)
def test_weights_are_rounded_along_the_reduced_axis(name):
    matrix = uneven(6, 256)
    linear, turned = nn.Linear(256, 6), Conv1D(6, 256)
    linear.weight.data, turned.weight.data = matrix.clone(), matrix.T.contiguous()
    assert tilery.quantise(nn.ModuleList([linear, turned]), name) == []
    torch.testing.assert_close(linear.weight, by_definition(name, matrix))
    torch.testing.assert_close(turned.weight.T, by_definition(name, matrix))


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_weights_take_their_formats_bytes(device):
    scales = {"int8": 2, "fp8": 2, "int4": 2 * 2, "mxfp4": 8, "nvfp4": 16}  # bytes for each row
    for name, bits in BITS.items():
        layer = nn.Linear(256, 6, bias=False, dtype=torch.bfloat16, device=device)
        tilery.quantise(layer, name)
        expected = 6 * (256 * bits // 8 + scales[name]) + 4 * (name == "nvfp4")
        assert sum(x.nbytes for x in layer.parameters()) == expected
        assert (layer.weight.shape, layer.weight.dtype) == ((6, 256), torch.bfloat16)


@pytest.mark.parametrize("name", ["int8", "fp8", "mxfp4", "nvfp4"])
def test_each_token_is_rounded_by_itself(name):
    layer, x = nn.Linear(64, 64, bias=False), uneven(2, 3, 64)
    nn.init.eye_(layer.weight)
    x[0, 1] = 0
    assert "add --weight-dtype" in tilery.quantise(layer, activation_dtype=name)[0]
    rows = [by_definition(name, row[None]) if row.any() else row[None] for row in x.flatten(0, 1)]
    torch.testing.assert_close(layer(input=x), torch.cat(rows).view_as(x))


@pytest.mark.parametrize("name", ["int8", "mxfp4"])
def test_a_convolution_has_scales_by_sample_or_by_channels(name):
    def rounded(x):
        rows = x.movedim(1, -1)
        return by_definition(name, rows.flatten(1)).view(rows.shape).movedim(-1, 1)

    layer, x = nn.Conv2d(32, 5, 3, bias=False), uneven(2, 32, 4, 4)
    expected = torch.conv2d(rounded(x), rounded(layer.weight.detach()))
    tilery.quantise(layer, name, name)
    torch.testing.assert_close(layer(x), expected)


def test_notes_say_what_stayed_wide():
    parts = {"table": nn.Embedding(9, 32), "head": nn.Linear(32, 9), "odd": nn.Linear(48, 8)}
    parts |= {"gate": nn.Linear(32, 4), "experts": nn.Linear(32, 8), "cell": nn.GRUCell(32, 32)}
    model = nn.ModuleDict(parts)
    model["head"].weight = model["table"].weight
    weights, inputs = tilery.quantise(model, "mxfp4", "fp8")
    for words in ("few rows (table, head)", "multiple of 32 (odd)", "their choice (gate)"):
        assert words in weights
    assert "(cell.weight_ih, cell.weight_hh)" in inputs
    assert [x for x in model if hasattr(model[x], "parametrizations")] == ["experts", "cell"]


def test_a_recurrent_layer_keeps_its_weights_narrow():
    layer, x = nn.LSTM(128, 128), torch.randn(3, 1, 128)
    wide = tilery.estimate(layer, (x,)).to_dict()
    with torch.no_grad():
        exact = layer(x)[0]
        tilery.quantise(layer, "int8")
        assert 0 < (layer.float()(x)[0] - exact).abs().max() < 0.01
    narrow = tilery.estimate(layer, (x,)).to_dict()
    assert narrow["transfer_bytes"] == wide["transfer_bytes"]
    assert memory_bytes(narrow) < 0.35 * memory_bytes(wide)


def test_int4_takes_the_largest_group_that_divides():
    layer = nn.Linear(192, 2)
    tilery.quantise(layer, "int4")
    assert layer.parametrizations.weight.original1.shape == (2, 3)


@pytest.mark.parametrize("family", ["mixtral", "gpt_oss", "llama4_text"])
def test_experts_are_rounded_in_either_orientation(family, tmp_path):
    path = write_config(tmp_path, family, num_hidden_layers=1, intermediate_size=64)
    layer = capture.build(Decoder.find(path), torch.float32).model.layers[0]
    experts = next(x for name, x in layer.named_modules() if name.endswith(".experts"))
    wide = copy.deepcopy(experts)
    tilery.quantise(experts, "mxfp4", "fp8")
    up, down = (
        by_definition("mxfp4", (x[0] if family == "mixtral" else x[0].T).detach().contiguous())
        for x in (wide.gate_up_proj, wide.down_proj)
    )
    x = uneven(4, 128)
    hidden = by_definition("fp8", x) @ up.T
    if family == "llama4_text":
        gate, rest = hidden.chunk(2, -1)
        hidden, actual = nn.functional.silu(gate) * rest, experts(x.repeat(4, 1))[:4]
    else:
        hidden = wide._apply_gate(hidden)
        actual = experts(x, torch.zeros(4, 1, dtype=torch.int64), torch.ones(4, 1))
    assert relative(actual, by_definition("fp8", hidden) @ down.T) < 1e-3


@pytest.mark.parametrize("family", ["mixtral", pytest.param("llama4_text", marks=pytest.mark.long)])
def test_experts_inputs_are_rounded_in_the_captured_graph(family, tmp_path):
    path = write_config(tmp_path, family, num_hidden_layers=1)
    graph = Graphs(path, narrow=NarrowTypes("mxfp4", "mxfp4")).of(Step(1, 8)).text
    # Attention's four products, the experts' two, the output's, and a shared expert's three.
    assert graph.count("to_fp4") == 4 + 2 + 1 + 3 * (family == "llama4_text")


@pytest.mark.parametrize(
    ("weights", "activations", "low", "high"),
    [("int4", None, 0.03, 0.3), ("fp8", "fp8", 0.01, 0.2), ("nvfp4", "nvfp4", 0.05, 0.6)],
)
def test_run_gives_both_errors(weights, activations, low, high, report):
    flags = [f"--activation-dtype={activations}"] if activations else []
    ran = report("run", "mlp", "--strict", "--batch=4", f"--weight-dtype={weights}", *flags)
    loss = ran["workload"]["quantisation_error"]
    assert low < loss < high
    assert f"unquantised model, the error is {loss}" in " ".join(ran["notes"])
    assert ran["check"]["passed"]
    assert (ran["check"]["tolerance"] > 3e-4) == bool(activations)
    assert ran["check"]["tolerance"] < loss  # so it would catch rounding that was left out
    assert ran["workload"]["recipe"].get("activation_dtype") == activations


def test_a_wrong_result_fails_despite_the_wider_tolerance(report, monkeypatch):
    def wrong(*arguments):
        result, ran = run_call(*arguments)
        return result * 1.1, ran

    run_call = check.run_call
    monkeypatch.setattr(check, "run_call", wrong)
    flags = "--weight-dtype=int8", "--activation-dtype=int8"
    assert not report("run", "mlp", "--batch=4", *flags, status=1)["check"]["passed"]


@pytest.mark.parametrize(
    ("function", "flips"),
    [
        ("static_int8", True),
        ("int8_weights", False),
        pytest.param("dynamic_int8", True, marks=pytest.mark.long),
    ],
)
def test_the_tolerance_widens_for_any_tools_activations(function, flips, report):
    ran = report("run", f"{MODELS}:{function}")
    assert (ran["check"]["tolerance"] > 3e-4) == flips
    assert ran["check"]["tolerance"] < 0.2
    assert "quantisation_error" not in ran["workload"]


def test_an_exported_program_is_quantised_as_its_module_is(report, tmp_path):
    model = nn.Sequential(nn.Conv1d(32, 32, 3), nn.Flatten(), nn.Linear(64, 32), Conv1D(8, 32))
    x = torch.randn(2, 32, 4)
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "model.pt2")
    ran = report("run", tmp_path / "model.pt2", "--weight-dtype=mxfp4", "--activation-dtype=fp8")
    with torch.no_grad():
        exact = model(x)
        tilery.quantise(model, "mxfp4", "fp8")
        expected = check.largest_error([model(x)], [exact])
    assert ran["workload"]["quantisation_error"] == pytest.approx(expected, rel=0.01)


@pytest.mark.long
def test_a_study_and_python_take_the_three_types(tmp_path):
    types = {"weight_dtype": "int4", "activation_dtype": "int8", "kv_dtype": "fp8"}
    lengths = {"input_tokens": 4, "output_tokens": 2}
    path = write_config(tmp_path, "llama", num_hidden_layers=1)
    lines = [f"{key} = {json.dumps(x)}" for key, x in ({"llm": path} | types | lengths).items()]
    (tmp_path / "study.toml").write_text("\n".join(["[[workloads]]", 'name = "a"', *lines]))
    (point,) = tilery.sweep(tmp_path / "study.toml", jobs=1).to_dict()["points"]
    direct = tilery.llm(path, **types, **lengths)
    assert direct.to_dict()["workload"].items() >= types.items()
    assert point["report"]["workload"] == direct.to_dict()["workload"]
    assert point["report"]["time_per_token"] == direct.to_dict()["time_per_token"]
    assert "in int4; activations in int8; cache in fp8" in str(direct)


def test_bad_arguments_are_named():
    with pytest.raises(tilery.Error, match=r"activation_dtype.*'int4' is not one of int8, fp8"):
        tilery.quantise(nn.Linear(2, 2), "int4", "int4")
    with pytest.raises(tilery.Error, match="no matrix or filter"):
        tilery.quantise(nn.LayerNorm(4), "int8")
    with pytest.raises(tilery.Error, match="not function"):
        tilery.quantise(lambda x: x, "int8")
