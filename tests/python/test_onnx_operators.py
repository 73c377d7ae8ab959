"""What ONNX's node tests leave out, against ONNX Runtime: its own operators, and old opsets."""

import json

import ml_dtypes
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import onnx_support
from onnx_support import (
    assert_matches_onnx_runtime,
    by_tilery,
    floats,
    integers,
    kernels,
    one_node,
    parsed,
)
from support import memory_bytes
from tilery._frontends.onnx.lowerings.registry import LOWERINGS, MICROSOFT

F, U8, I8, I32 = np.float32, np.uint8, np.int8, np.int32
onnx_support.seed()


def codes(*shape, zero=120):
    """Codes, a scale and a zero point."""
    return [integers(U8, 0, 256, *shape), F(0.0213), U8(zero)]


def weight(*shape, channels=()):
    """Small enough that ONNX Runtime's 16-bit sums cannot saturate."""
    scales = abs(floats(*channels, scale=0.002)) + F(0.004)
    return [integers(I8, -60, 60, *shape), scales, np.zeros(channels, I8)]


def ours(name, *operands, **settings):
    return one_node(MICROSOFT + name, operands, **settings)


def standard(name, *operands, **settings):
    return one_node(name, operands, **settings)


def recurrent(kind, gates, *rest, **settings):
    parts = floats(2, gates * 8, 5), floats(2, gates * 8, 8, scale=0.4), floats(2, gates * 16)
    lengths = np.array([6, 2, 4], I32)
    settings |= {"hidden_size": 8, "direction": "bidirectional"}
    return standard(kind, floats(6, 3, 5), *parts, lengths, floats(2, 3, 8), *rest, **settings)


def grouped_attention(new, past, lasts, **settings):
    parts = floats(2, new, 64), floats(2, new, 32), floats(2, new, 32), *floats(2, 2, 2, past, 16)
    angles = floats(2, 32, 8) if settings.get("do_rotary") else []
    lengths = np.array(lasts, I32), I32(past + new)
    settings |= {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, "fed": 6}
    return ours("GroupQueryAttention", *parts, *lengths, *angles, **settings)


RESULT = F(0.0371), U8(131)
MASK = np.array([[1] * 6, [1] * 4 + [0] * 2], I32)
NIBBLES = floats(3, 96), integers(U8, 0, 256, 24, 3, 16), floats(72, scale=0.1)
BLOCKS = {"K": 96, "N": 24, "block_size": 32}
IMAGE = floats(1, 2, 5, 6)
CASES = [
    ours("Gelu", floats(4, 9)),
    ours("BiasGelu", floats(4, 9), floats(9)),
    ours("FastGelu", floats(4, 9), floats(9)),
    ours("QuickGelu", floats(4, 9), alpha=1.0),
    ours("FusedMatMul", floats(2, 4, 9), floats(2, 5, 9), transB=1, alpha=0.5),
    ours("SkipLayerNormalization", *floats(2, 2, 3, 8), *floats(3, 8), outputs=["y", "", "", "z"]),
    ours(
        "SkipSimplifiedLayerNormalization",
        *floats(2, 2, 3, 8),
        floats(8),
        outputs=["y", "", "", "z"],
    ),
    standard("SimplifiedLayerNormalization", floats(2, 3, 8), floats(8), epsilon=1e-3),
    standard("LayerNormalization", floats(2, 3, 8), *floats(2, 8), version=12),
    ours(
        "EmbedLayerNormalization",
        *(integers(I32, 0, 9, 2, 6), integers(I32, 0, 2, 2, 6)),
        *(floats(9, 8), floats(7, 8), floats(2, 8), *floats(2, 8), MASK),
        outputs=2,
        fed=2,
    ),
    ours("Attention", floats(2, 6, 8), floats(8, 24), floats(24), MASK, num_heads=2),
    ours("Attention", floats(2, 6, 8), floats(8, 24), floats(24), I32([6, 3]), num_heads=2),
    ours(
        "Attention",
        *(floats(2, 3, 8), floats(8, 24), floats(24), None, floats(2, 2, 2, 4, 4)),
        num_heads=2,
        unidirectional=1,
        outputs=2,
    ),
    ours(
        "MultiHeadAttention", *floats(3, 2, 6, 8), floats(24), MASK, floats(1, 2, 6, 6), num_heads=2
    ),
    ours(
        "MultiHeadAttention",
        *(*floats(3, 2, 3, 8), None, None, None, *floats(2, 2, 2, 4, 4)),
        num_heads=2,
        unidirectional=1,
        outputs=3,
    ),
    ours(
        "QAttention",
        *(codes(2, 6, 8)[0], weight(8, 24)[0], floats(24), F(0.02), F(0.004), MASK, U8(120), I8(0)),
        num_heads=2,
    ),
    ours(
        "QEmbedLayerNormalization",
        *(integers(I32, 0, 9, 2, 6), integers(I32, 0, 2, 2, 6)),
        *(codes(*shape)[0] for shape in [(9, 8), (7, 8), (2, 8), [8], [8]]),
        *(MASK, *F([0.01, 0.02, 0.03, 0.04, 0.05]), *U8([120, 9, 200, 77, 128])),
        outputs=2,
        fed=2,
    ),
    grouped_attention(5, 0, [4, 4], do_rotary=1),
    grouped_attention(1, 7, [7, 4], do_rotary=1, rotary_interleaved=1),
    grouped_attention(1, 7, [7, 7], local_window_size=3, softcap=2.0),
    ours("RotaryEmbedding", floats(2, 3, 16), integers(np.int64, 0, 9, 2, 3), *floats(2, 9, 4)),
    ours("RotaryEmbedding", floats(2, 2, 3, 8), np.array([4]), *floats(2, 9, 4), interleaved=1),
    ours("QuantizeLinear", floats(9, 40), *RESULT),
    ours("DequantizeLinear", *codes(9, 40)),
    ours("QLinearAdd", *codes(9, 40), *codes(40, zero=7), *RESULT),
    ours("QLinearMul", *codes(9, 40), *codes(9, 40), *RESULT),
    ours("QLinearSigmoid", *codes(9, 40), F(1 / 256), U8(0)),
    ours("QLinearLeakyRelu", *codes(9, 40), *RESULT, alpha=0.1),
    ours("QLinearSoftmax", *codes(40, 9), F(1 / 256), U8(0), opset=13),
    ours("QLinearGlobalAveragePool", *codes(2, 60, 3, 3), *RESULT),
    ours("QLinearAveragePool", *codes(1, 9, 8, 8), *RESULT, kernel_shape=[3, 3], pads=[1] * 4),
    ours("QLinearConcat", *RESULT, *codes(9, 4), *codes(9, 30, zero=3), axis=1, fed=3),
    ours(
        "QGemm", *codes(9, 16), *weight(40, 16, channels=[40]), integers(I32, -99, 99, 40), transB=1
    ),
    ours("QGemm", *codes(9, 16), *weight(16, 40), integers(I32, -999, 999, 40), *RESULT, alpha=0.5),
    ours("DynamicQuantizeMatMul", floats(2, 3, 16), *weight(16, 8, channels=[8]), floats(8)),
    ours("MatMulIntegerToFloat", codes(3, 16)[0], weight(16, 8)[0], F(0.1), floats(8), U8(9)),
    ours("MatMulNBits", *NIBBLES, **BLOCKS),
    ours("MatMulNBits", *NIBBLES, integers(U8, 0, 256, 48), None, floats(24), **BLOCKS),
    ours("MatMulNBits", floats(3, 80), *NIBBLES[1:], **BLOCKS | {"K": 80}),
    ours(
        "MatMulNBits", floats(3, 96), integers(U8, 0, 256, 24, 3, 32), NIBBLES[2], bits=8, **BLOCKS
    ),
    ours(
        "GatherBlockQuantized",
        *(integers(U8, 0, 256, 9, 32), np.array([[8, 0, 3]]), floats(9, 2)),
        block_size=32,
        fed=2,
    ),
    standard(
        "QLinearConv",
        *(*codes(1, 4, 9, 9), *weight(6, 2, 3, 3, channels=[6]), *RESULT),
        integers(I32, -999, 999, 6),
        pads=[1] * 4,
        group=2,
    ),
    standard("ConvInteger", codes(1, 3, 6, 6)[0], codes(4, 3, 3, 3)[0], U8(9), U8(7), pads=[1] * 4),
    # Its sums are beyond the integers that fp32 holds.
    standard("MatMulInteger", *(integers(U8, 200, 256, *s) for s in [(2, 999), (999, 3)]), U8(1)),
    recurrent("LSTM", 4, floats(2, 3, 8), floats(2, 24), outputs=3, clip=1.5),
    recurrent("GRU", 3, outputs=2),
    recurrent("GRU", 3, outputs=2, linear_before_reset=1),
    recurrent("RNN", 1, outputs=2, activations=["Relu", "Tanh"]),
    standard("Softmax", floats(2, 3, 4), version=11),
    standard("LogSoftmax", floats(2, 3, 4), axis=0, version=11),
    standard("Hardmax", floats(2, 3, 4), version=11),
    standard("Slice", IMAGE, starts=[1, -4], ends=[9, -1], axes=[2, 3], version=9),
    standard("Pad", IMAGE, pads=[0, 0, 1, 2, 0, 0, 2, -1], value=1.5, version=10),
    standard("Clip", IMAGE, min=0.0, max=0.5, version=10),
    standard("Split", IMAGE, split=[2, 4], axis=-1, outputs=2, version=11),
    standard("Unsqueeze", IMAGE, axes=[0, 3], version=11),
    standard("ReduceSum", IMAGE, axes=[1, -1], keepdims=0, version=11),
    standard("TopK", IMAGE, k=2, outputs=2, version=9),
    standard("BatchNormalization", IMAGE, *abs(floats(4, 2)), version=9),
    standard("Upsample", IMAGE, F([1, 1, 2, 1.5]), mode="linear", version=9),
    standard("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 3.0], version=7),
    standard("Resize", IMAGE, F([1, 1, 0.6, 1.5]), version=10),
    standard("Resize", IMAGE, F([]), F([]), np.array([1, 2, 7, 17]), mode="linear", version=11),
    standard(
        "MaxPool", IMAGE, kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1, version=12
    ),
    standard("Conv", IMAGE, floats(4, 2, 2, 3), auto_pad="SAME_UPPER", strides=[2, 2]),
    standard("ConvTranspose", IMAGE, floats(2, 3, 3, 3), auto_pad="SAME_LOWER", strides=[2, 2]),
    standard("STFT", floats(2, 90), np.int64(5), floats(20), np.int64(20)),
    standard("GlobalLpPool", IMAGE, p=3),
    standard(
        "Einsum", floats(2, 3, 4), floats(4, 5), floats(2, 5), equation="bIj,jk,bk->Ib", fed=3
    ),
    standard("MatMul", floats(2, 1, 3, 4), floats(5, 4, 2), fed=2),
    standard("Gather", IMAGE, np.array([[5, 0, 3], [-1, 2, 2]]), axis=3),
    standard("Range", np.int64(3), np.int64(900), np.int64(7), fed=0),
    standard("Range", F(0.5), F(-40), F(-0.25), fed=0),
]


def operator(case):
    node = case[0].graph.node[0]
    return f"{node.domain}.{node.op_type}".lstrip(".")


@pytest.mark.parametrize("case", CASES, ids=operator)
def test_an_operator_matches_onnx_runtime(case, tmp_path):
    report = json.loads(assert_matches_onnx_runtime(*case, tmp_path).to_json())
    assert report["launches"] == 1
    assert len(kernels(report, "attention")) == operator(case).endswith("Attention")


def test_each_of_onnx_runtimes_own_operators_has_a_case():
    assert {name for name in LOWERINGS if name.startswith(MICROSOFT)} <= set(map(operator, CASES))


@pytest.mark.parametrize("dtype", ["int4", "uint4", "float4_e2m1fn", "float8_e4m3fn", "int8"])
def test_weights_in_blocks_cross_dram_narrow(dtype, tmp_path, report):
    stored = np.dtype(getattr(ml_dtypes, dtype, dtype))
    model = parsed(
        """(float[1, 1024] x) => (float[1, 512] y) {
            w = DequantizeLinear <axis = 0, block_size = 64> (codes, scales, zeros)
            y = MatMul(x, w)
        }""",
        opset=23,
        codes=integers(F, 0 if dtype == "uint4" else -6, 7, 1024, 512).astype(stored),
        scales=floats(16, 512),
        zeros=integers(F, 0, 3 if "int4" in dtype else 1, 16, 512).astype(stored),
    )
    inputs = {"x": floats(1, 1024)}
    (actual,), _ = by_tilery(model, inputs, tmp_path)
    np.testing.assert_allclose(actual, ReferenceEvaluator(model).run(None, inputs)[0], atol=2e-3)
    bits = 8 * memory_bytes(report("estimate", tmp_path / "model.onnx")) / (1024 * 512)
    assert bits < (4 if "4" in dtype.partition("_")[0] else 8) + 1.2


@pytest.mark.parametrize("zeros", [None, integers(U8, 0, 256, 512 * 8)], ids=["8", "stored"])
def test_matmul_nbits_reads_four_bits(zeros, tmp_path, report):
    parts = floats(1, 1024), integers(U8, 0, 256, 512, 16, 32), floats(512 * 16), zeros
    assert_matches_onnx_runtime(
        *ours("MatMulNBits", *parts, K=1024, N=512, block_size=64), tmp_path
    )
    assert 8 * memory_bytes(report("estimate", tmp_path / "model.onnx")) / (1024 * 512) < 5.2


def test_a_layer_norm_of_codes_subtracts_their_mean(tmp_path):
    text = "(uint8[12, 64] x) => (y) { wide = Cast <to = 1> (x) y = LayerNormalization(wide, w) }"
    assert_matches_onnx_runtime(parsed(text, w=floats(64)), {"x": codes(12, 64)[0]}, tmp_path)


GRAPHS = {
    "shape arithmetic": """(float[2, 6, 4] x) => (y) {
        shape = Shape(x)
        zero = Constant <value = int64[1] {0}> ()
        rest = Constant <value = int64[1] {-1}> ()
        batch = Gather(shape, zero)
        flat = Concat <axis = 0> (batch, rest)
        y = Reshape(x, flat)
    }""",
    "a constant condition": """(float[2, 6, 4] x) => (y) {
        size = Size(x)
        limit = Constant <value = int64 {9}> ()
        small = Less(size, limit)
        y = If(small) <
            then_branch = a () => (float[] never) { never = Unique(x) },
            else_branch = b () => (float[] taken) { taken = Tanh(x) }>
    }""",
    "local functions": """(float[2, 6, 4] x) => (y) {
        first = local.Leak <slope = 0.3> (x)
        y = local.Leak(first)
    }
    <domain: "local", opset_import: ["" : 18]>
    Leak <slope: float = 0.7> (x) => (y) {
        y = LeakyRelu <alpha: float = @slope> (x)
    }""",
    "sequences": """(float[2, 6, 4] x) => (y) {
        parts = SplitToSequence <axis = 1, keepdims = 0> (x)
        place = Constant <value = int64 {-2}> ()
        one = SequenceAt(parts, place)
        more = SequenceInsert(parts, one)
        fewer = SequenceErase(more, place)
        y = ConcatFromSequence <axis = 0, new_axis = 1> (fewer)
    }""",
    "a counted loop": """(float[2, 6, 4] x) => (y, rows) {
        count = Constant <value = int64 {3}> ()
        yes = Constant <value = bool {1}> ()
        y, rows = Loop(count, yes, x) <body = b (int64 i, bool on, float[2, 6, 4] h)
            => (bool still, float[2, 6, 4] next, float[2, 6, 4] row) {
            still = Identity(on)
            next = Mul(h, x)
            row = Neg(next)
        }>
    }""",
    "nodes out of order": "(float[2, 6, 4] x) => (y) { y = Add(a, b) b = Exp(a) a = Neg(x) }",
    "constants that the chip lacks": """(float[2, 6, 4] x) => (y) {
        shape = Constant <value = int64[3] {2, 6, 4}> ()
        big = Constant <value = int64[3] {4, 6, 4}> ()
        wide = ConstantOfShape <value = double[1] {2.5}> (big)
        root = Sqrt(wide)
        both = Cast <to = 1> (root)
        half, other = Split <num_outputs = 2> (both)
        y = Mul(x, half)
    }""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_is_one_launch(name, tmp_path):
    inputs = {"x": floats(2, 6, 4)}
    assert assert_matches_onnx_runtime(parsed(GRAPHS[name]), inputs, tmp_path).launches == 1


@pytest.mark.filterwarnings("ignore:Tilery leaves to the host")
def test_work_before_a_shape_that_depends_on_values_runs_once(tmp_path):
    model = parsed("""(float[3, 8] x) => (y, z) {
        shared = Relu(x)
        places = NonZero(shared)
        y = Neg(places)
        z = Exp(shared)
    }""")
    report = assert_matches_onnx_runtime(model, {"x": floats(3, 8)}, tmp_path, strict=False)
    assert (report.launches, report.host_ops, report.complete()) == (2, ["NonZero"], False)


def test_a_recurrent_layer_is_unrolled_if_the_chip_refuses_its_loop(tmp_path, monkeypatch):
    def refuses(runtime, segments):
        refused.extend(segment.has_loops for segment in segments)
        return "too large"

    refused = []
    monkeypatch.setattr(onnx_support.Runtime, "refuses_loops", refuses)
    assert_matches_onnx_runtime(*recurrent("GRU", 3, outputs=2), tmp_path)
    assert refused == [True]
