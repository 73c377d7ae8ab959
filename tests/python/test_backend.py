"""PyTorch's semantics, kept by `torch.compile(backend="tilery")`."""

import copy
import gc
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import tilery
from support import assert_matches_eager, compiled, on_host, profiled
from tilery._frontends.torch.partition import segment


def small_model():
    return nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 3)).eval()


def test_the_back_end_is_found_without_an_import():
    code = "import torch; print(torch.compile(torch.neg, backend='tilery')(torch.ones(1)).item())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "-1.0\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chp": "edge"}, "unknown option 'chp'"),
        ({"chip": "huge"}, "huge"),
        ({"chip": 3}, "a chip is"),
        ({"target": "gpu"}, "gpu"),
        ({"strict": "no"}, "True or False"),
    ],
)
def test_bad_options_are_errors(options, message):
    with pytest.raises(tilery.Error, match=message):
        compiled(torch.neg, **options)(torch.ones(2))


def test_more_shapes_than_dynamo_recompiles_for(target):
    model = small_model()
    run = compiled(model, fullgraph=False, target=target)
    for batch in [*range(1, 12), 2]:
        x = torch.randn(batch, 8)
        y, report = profiled(run, x)
        assert_close(y, model(x))
        assert report["complete"]
        assert report["workload"]["batch"] == batch
    assert report.get("compile_seconds", 0) == 0 or target == "cpu"


def test_python_scalars_are_launch_arguments():
    def function(x, scale, shift):
        return x * (scale / 2) + (shift + 1), x > scale

    run, x = compiled(function, strict=True), torch.randn(6)
    calls = [(0.5, 3), (1.5, 4), (2.5, 5), (-7.25, 2**40)]
    results = [profiled(run, x, *scalars) for scalars in calls]
    for scalars, (y, _) in zip(calls, results, strict=True):
        assert_close(y, function(x, *scalars))
    assert [report["compile_seconds"] > 0 for _, report in results] == [True, True, False, False]


def test_an_integer_that_shapes_the_result(target):
    run, x = compiled(lambda x, n: x[:n] * n, target=target), torch.randn(9)
    for length in (2, 3, 5, 3):
        assert_close(run(x, length), x[:length] * length)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: x.transpose(1, 3),
        lambda x: x[:, 1:, ::2],
        lambda x: x[:1].expand(3, -1, -1, -1),
        lambda x: x.contiguous(memory_format=torch.channels_last),
    ],
    ids=["transposed", "gaps", "expanded", "channels_last"],
)
def test_inputs_that_are_not_contiguous(arrange, target):
    x = arrange(torch.randn(2, 3, 4, 5))
    assert_matches_eager(lambda x: (x * 2, x.sum(1), x.reshape(-1) + 1), x, target=target)


def test_outputs_have_eager_strides(target):
    def function(x):
        return (x + 1).T, (x + 2)[:, ::2], (x + 3)[0].expand(4, -1), x.T.clone()

    assert_matches_eager(function, torch.randn(3, 6), target=target)


def test_outputs_alias_as_in_eager(target):
    def function(x):
        y = x + 1
        return x[1], x.clone(), y, y[:, 1], y.clone()

    x = torch.zeros(2, 3)
    row, x_copy, y, column, y_copy = compiled(function, target=target, strict=True)(x)
    row += 5
    column += 7
    assert x.tolist() == [[0, 0, 0], [5, 5, 5]]
    assert y.tolist() == [[1, 8, 1], [1, 8, 1]]
    assert (x_copy.sum(), y_copy.sum()) == (0, 6)


def test_mutated_inputs_and_buffers(target):
    class Accumulator(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = nn.Buffer(torch.zeros(3))

        def forward(self, x):
            self.total.add_(x[0].mul_(2))
            return self.total + 1

    model, x = Accumulator(), torch.ones(2, 3)
    run = compiled(model, target=target, strict=True)
    assert [run(x)[0].item() for _ in range(3)] == [3, 7, 15]
    assert (x[:, 0].tolist(), model.total[0]) == ([8, 1], 14)


def test_gradients_match_eager(target):
    def loss(layer, x):
        heads = layer(x).tanh().view(1, 2, 3, 4)
        return nn.functional.scaled_dot_product_attention(heads, heads, heads).square().sum()

    layer, x = nn.Linear(5, 4), torch.randn(6, 5)
    expected = torch.autograd.grad(loss(layer, x), layer.weight)
    actual = torch.autograd.grad(compiled(loss, target=target, strict=True)(layer, x), layer.weight)
    assert_close(actual, expected)


def test_autocast_and_inference_mode(target):
    model, x = small_model(), torch.randn(4, 8)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        assert_close(compiled(model, target=target, strict=True)(x), model(x), rtol=0, atol=0.02)


@pytest.mark.parametrize(
    "change",
    [
        lambda weight: weight.data.mul_(2),
        lambda weight: weight.detach().numpy().__setitem__((-1, -1), 9),
        lambda weight: setattr(weight, "data", torch.randn_like(weight)),
    ],
    ids=["in_place", "numpy", "replaced"],
)
def test_a_changed_weight_is_seen(change, target):
    model, x = small_model(), torch.randn(4, 8)
    run = compiled(model, target=target)
    profiled(run, x)
    change(model[0].weight)
    assert_close(profiled(run, x)[0], model(x))


def test_set_up_runs_only_when_a_weight_changes():
    model, x = small_model(), torch.randn(4, 8)
    run = compiled(model)
    reports = [profiled(run, x)[1], profiled(run, x)[1]]
    model[1].running_var += 1
    reports.append(profiled(run, x)[1])
    assert [report["setup_cycles"] > 0 for report in reports] == [True, False, True]


def test_two_models_share_a_graph_but_not_weights(target):
    models, x = [small_model(), small_model()], torch.randn(4, 8)
    run = compiled(lambda model, x: model(x), target=target)
    for model in models * 2:
        assert_close(profiled(run, model, x)[0], model(x))


def test_weights_are_released_with_their_model():
    chip = tilery.Chip.load("edge").replace({"dram.capacity": "32 MiB"})
    run, x = compiled(lambda model, x: model(x), chip=chip), torch.randn(1, 1024)
    for _ in range(12):  # 4 MiB each
        model = nn.Linear(1024, 1024)
        assert_close(profiled(run, model, x)[0], model(x))
    gc.collect()
    kept = [nn.Linear(1024, 1024) for _ in range(12)]
    with pytest.raises(tilery.Error, match="bytes"):
        profiled(lambda: [run(model, x) for model in kept])


def test_host_operators_warn_once_and_split_the_graph(target):
    def function(x):
        y = x.exp()
        return (on_host(y) + y).sum(1), y.T

    run = compiled(function, target=target)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for rows in (3, 3, 4, 1):
            x = torch.randn(rows, 5)
            y, report = profiled(run, x)
            assert_close(y, function(x))
            assert (report["host_ops"], report["complete"]) == (["tests.on_host.default"], False)
    assert sum("tests.on_host" in str(warning.message) for warning in caught) == 1


def test_strict_names_the_operator():
    with pytest.raises(tilery.Error, match=r"strict.*tests\.on_host"):
        compiled(lambda x: on_host(x), strict=True)(torch.randn(5))


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_shapes_that_depend_on_data(target):
    def function(x):
        return (x[x > 0] * 2).sum() + x.argmax().item()

    run = compiled(function, target=target)
    for x in torch.randn(3, 9):
        y, report = profiled(run, x)
        assert_close(y, function(x))
        assert report["host_ops"] == ["aten.index.Tensor", "aten._local_scalar_dense.default"]


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_random_numbers_on_the_host_come_in_eager_order():
    def function(x):
        return torch.rand_like(on_host(x + 1).double()) + 2 * torch.rand(4, dtype=torch.float64)

    results = []
    for run in (function, compiled(function, target="cpu")):
        torch.manual_seed(1)
        results.append(run(torch.ones(4)))
    assert_close(*results)


def test_an_int64_too_large_for_the_chip_is_an_error():
    with pytest.raises(tilery.Error, match=r"the input 'x'.*32"):
        compiled(lambda x: x + 1)(torch.tensor([2**40]))


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_an_int64_too_large_from_the_host_names_its_operator():
    with pytest.raises(tilery.Error, match=r"tests\.on_host.*32"):
        compiled(lambda x: on_host(x) + 1)(torch.tensor([2**20, 2**20]))


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_work_on_a_constant_too_large_for_the_chip_stays_on_the_host():
    def function(x):
        filled = x.masked_fill(x < 2, torch.iinfo(torch.int64).max)
        return filled.T, filled.min(1).values + 1, ((x << 4) * 2**40).float().sqrt()

    x = torch.tensor([[1, 2, 3], [5, 0, 4]])
    y, report = profiled(compiled(function), x)
    assert_close(y, function(x))
    assert "aten.where.self" in report["host_ops"]
    assert "aten.sqrt.default" not in report["host_ops"]


def test_calls_from_several_threads(target):
    model, inputs = small_model().requires_grad_(False), torch.randn(12, 4, 8)
    run = compiled(copy.deepcopy(model), target=target)
    run(inputs[0])
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(run, inputs)), [model(x) for x in inputs])


def test_a_mutated_view_of_an_input_is_returned(target):
    def function(a, factor):
        b = a.t()
        b.mul_(factor)
        return b

    for factor in (1.0, 2.0):
        a = torch.randn(3, 5)
        expected = a.t() * factor
        b = compiled(function, target=target, strict=True)(a, factor)
        assert_close((b, a.t()), (expected, expected), rtol=0, atol=0)
        assert (b.stride(), a.stride(), b.data_ptr()) == ((1, 5), (5, 1), a.data_ptr())


def test_batches_come_and_go(target):
    layer = nn.Linear(16, 8)
    run = compiled(layer, fullgraph=False, target=target, strict=True)
    for batch in (1, 4, 7, 4):
        x = torch.randn(batch, 16)
        with tilery.profile() as call:
            y = run(x)
        assert_close(y, layer(x))
        assert call.report.complete


def test_a_depthwise_convolution_counts_only_its_own_products():
    layer = nn.Conv2d(32, 32, 3, stride=2, padding=1, groups=32)
    assert assert_matches_eager(layer, torch.randn(1, 32, 15, 15))["flops"] == 36_864


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_inputs_that_overlap_and_are_mutated(target):
    def function(a, b):
        a.add_(1)
        return a * b

    x, reference = torch.arange(6.0), torch.arange(6.0)
    y = compiled(function, target=target)(x[:4], x[2:])
    assert_close((y, x), (function(reference[:4], reference[2:]), reference))


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_an_operator_is_lowered_once_and_a_refused_one_leaves_no_input(monkeypatch):
    def record(call):
        lowered.append(str(call.node.target))
        return lower(call)

    lowered, lower = [], segment.lower
    monkeypatch.setattr(segment, "lower", record)
    x, integers = torch.randn(4), torch.arange(64).view(1, 8, 8)
    # The chip pools only floats, which the lowering finds once it has its operand.
    function = compiled(lambda x, n: (x.exp(), torch.nn.functional.avg_pool2d(n, 2)))
    report = profiled(function, x, integers)[1]
    assert lowered == ["aten.exp.default", "aten.avg_pool2d.default"]
    assert report["host_ops"] == ["aten.avg_pool2d.default"]
    assert report["transfer_bytes"] == 2 * x.nbytes
