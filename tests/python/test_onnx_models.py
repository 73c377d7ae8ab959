"""Models from PyTorch's exporters and ONNX Runtime's quantisers, and the flags that quantise."""

import numpy as np
import onnx
import pytest
import torch
from onnxruntime import quantization
from torch import nn

import onnx_support
from onnx_support import floats, kernels, product_types, saved
from support import memory_bytes
from tilery._frontends.onnx.nodes import Value
from tilery._workloads.formats import FORMATS, WEIGHT_TYPES
from tilery._workloads.models import plain
from tilery._workloads.models.workload import Request
from tilery._workloads.onnx.codes import rounded_weight
from tilery._workloads.quantise import codes

pytestmark = pytest.mark.filterwarnings("ignore")
EXPORTERS = [
    pytest.param({"dynamo": False, "opset_version": 14}, id="torchscript 14"),
    pytest.param({"dynamo": False, "opset_version": 20}, id="torchscript 20"),
    pytest.param({"dynamo": True, "opset_version": 20}, id="dynamo 20", marks=pytest.mark.long),
    pytest.param({"dynamo": True, "opset_version": 23}, id="dynamo 23", marks=pytest.mark.long),
]


def exported(folder, model, x, dynamo=False, **settings):
    path = folder / "exported.onnx"
    torch.onnx.export(model.eval(), (x,), path, input_names=["x"], dynamo=dynamo, **settings)
    return path


class Vision(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 32, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(3, 1, 1))
        self.block = nn.Sequential(
            nn.Conv2d(32, 32, 3, padding=1, groups=32), nn.ReLU6(), nn.Conv2d(32, 32, 1)
        )
        self.head = nn.Linear(32, 10)

    def forward(self, x):
        x = self.stem(x)
        return self.head(nn.functional.adaptive_avg_pool2d(x + self.block(x), 1).flatten(1))


class Speech(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv1d(4, 16, 5, 2, 2, padding_mode="reflect"), nn.GroupNorm(4, 16), nn.GELU()
        )
        self.lstm = nn.LSTM(16, 8, bidirectional=True, batch_first=True)
        self.back = nn.Sequential(nn.ConvTranspose1d(16, 4, 4, 2), nn.Upsample(None, 2, "linear"))

    def forward(self, x):
        return self.back(self.lstm(self.front(x).transpose(1, 2))[0].transpose(1, 2)).log_softmax(1)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(50, 64), nn.LayerNorm(64)
        self.qkv, self.out = nn.Linear(64, 192), nn.Linear(64, 64)

    def forward(self, tokens):
        x = self.norm(self.table(tokens))
        heads = [y.unflatten(2, (2, 32)).transpose(1, 2) for y in self.qkv(x).chunk(3, -1)]
        mask = torch.ones(tokens.shape[1], tokens.shape[1]).tril().bool() & (tokens >= 0)
        y = nn.functional.scaled_dot_product_attention(*heads, mask)
        return x + self.out(y.transpose(1, 2).flatten(2))


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("kind", [Vision, Speech, Decoder])
def test_an_export_runs_wholly_on_the_chip(kind, exporter, tmp_path, report):
    samples = {Vision: torch.randn(1, 3, 32, 32), Speech: torch.randn(1, 4, 24)}
    path = exported(tmp_path, kind(), samples.get(kind, torch.randint(50, (1, 48))), **exporter)
    for dtype in ("fp32", "bf16"):
        ran = report("run", path, "--strict", "--dtype", dtype)
        assert (ran["check"]["passed"], ran["launches"]) == (True, 1)
        assert product_types(ran) == {dtype}
        assert len(kernels(ran, "attention")) == (kind is Decoder)
    assert kind is not Vision or "block.2" in {kernel["source"] for kernel in ran["kernels"]}


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_resnet_takes_the_cycles_that_it_does_from_pytorch(dtype, tmp_path, report):
    workload = plain.resnet((2, 2, 2, 2), False, Request())
    path = exported(tmp_path, workload.model, *workload.args)
    ours, torchs = (report("estimate", model, "--dtype", dtype) for model in (path, "resnet18"))
    assert ours["flops"] == torchs["flops"]
    assert ours["cycles"] == pytest.approx(torchs["cycles"], rel=0.02)


@pytest.mark.long
@pytest.mark.parametrize(("name", "types"), [("model", set()), ("model_quantized", {"int8"})])
def test_minilm_matches_onnx_runtime(name, types, report):
    from huggingface_hub import hf_hub_download

    ran = report("run", hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"), "--strict")
    assert ran["check"]["passed"]
    assert len(kernels(ran, "attention")) == 6
    assert product_types(ran) == {"fp32", *types}


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self._batches = iter([{"x": torch.randn(1, 3, 32, 32).numpy()}])

    def get_next(self):
        return next(self._batches, None)


UNSIGNED = {"activation_type": quantization.QuantType.QUInt8}
SCHEMES = {
    "qdq": {},
    "qdq by channel": {"per_channel": True, **UNSIGNED},
    "operators": {"quant_format": quantization.QuantFormat.QOperator, **UNSIGNED},
    "dynamic": None,
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_model_that_onnx_runtime_quantised_runs_in_int8(scheme, tmp_path, report):
    wide, path = exported(tmp_path, Vision(), torch.randn(1, 3, 32, 32)), tmp_path / "int8.onnx"
    if SCHEMES[scheme] is None:
        quantization.quantize_dynamic(wide, path)
    else:
        quantization.quantize_static(wide, path, Samples(), **SCHEMES[scheme])
    ran = report("run", path, "--strict")
    assert ran["check"]["passed"]
    assert ran["check"]["tolerance"] < 0.05
    assert product_types(ran) == {"int8"}
    assert report("estimate", path)["cycles"] == ran["cycles"]


def test_the_reference_does_not_saturate(tmp_path, report):
    text = "(uint8[4, 64] x) => (y) { y = MatMulInteger(x, w) }"
    ran = report("run", saved(tmp_path, text, w=np.full((64, 8), 127, np.int8)), "--strict")
    assert ran["check"]["error"] == 0


@pytest.mark.parametrize("name", WEIGHT_TYPES)
def test_weights_are_rounded_as_a_pytorch_models_are(name):
    weight, format = torch.randn(24, 256), FORMATS[name]
    ours = rounded_weight(Value.of("w", weight.numpy()), None, name, format.depth, [1])
    np.testing.assert_array_equal(ours, codes.decode(codes.encode(weight, format), format).numpy())


LAYERS = """(float[1, 64, 6, 6] x) => (y) {
    image = Conv <pads = [1, 1, 1, 1]> (x, filters)
    rows = Reshape(image, shape)
    h = Gemm <transB = 1> (rows, first)
    turned = Transpose <perm = [1, 0]> (second)
    y = MatMul(h, turned)
}"""


@pytest.fixture
def layers(tmp_path):
    onnx_support.seed()
    weights = {"filters": floats(64, 64, 3, 3), "first": floats(256, 64), "second": floats(64, 256)}
    return saved(tmp_path, LAYERS, shape=np.array([36, 64]), **weights)


@pytest.mark.parametrize("weights", [*WEIGHT_TYPES, "bf16"])
def test_weight_dtype_gives_both_errors_and_narrow_weights(weights, layers, report):
    ran = report("run", layers, "--strict", "--weight-dtype", weights)
    assert ran["check"]["error"] < 1e-5
    loss = {"int8": 0.02, "fp8": 0.07, "bf16": 0.005}.get(weights, 0.25)
    assert loss / 4 < ran["workload"]["quantisation_error"] < loss
    wide = report("estimate", layers)
    # Some of the traffic is the activations'.
    assert weights == "bf16" or memory_bytes(ran) < memory_bytes(wide) / 2


@pytest.mark.parametrize("name", ["int8", "fp8", "mxfp4", "nvfp4"])
def test_activation_dtype_makes_the_products_narrow(name, layers, report):
    flags = "--weight-dtype", name, "--activation-dtype", name, "--no-cost"
    ran = report("run", layers, "--strict", *flags, "--set=core.matrix.types=fp32,int8,fp8,fp4")
    assert ran["check"]["passed"]
    assert ran["check"]["error"] < ran["workload"]["quantisation_error"] / 2
    assert FORMATS[name].element in product_types(ran)


def test_the_flags_need_no_weights_in_an_estimate(layers, report):
    flags = "--weight-dtype=int4", "--dtype=bf16"
    cycles = report("run", layers, *flags)["cycles"]
    onnx.save(onnx.load(layers), layers, save_as_external_data=True, location="data")
    layers.with_name("data").unlink()
    assert report("estimate", layers, *flags)["cycles"] == cycles


def test_what_the_flags_cannot_do_is_named(tmp_path, cli, report):
    text = "(float[2, 24] x) => (y) { h = MatMul(x, odd) y = MatMul(h, even) }"
    path = saved(tmp_path, text, odd=floats(24, 32), even=floats(32, 8))
    notes = " ".join(report("estimate", path, "--weight-dtype=mxfp4")["notes"])
    assert "wide weights: matrices whose depth is no multiple of 32 (h)" in notes
    assert "--kv-dtype" in cli("estimate", path, "--kv-dtype=int8", status=2).err
    path = saved(tmp_path, "(float[2, 24] x) => (y) { y = Relu(x) }")
    assert "no product with" in cli("estimate", path, "--weight-dtype=int8", status=2).err
