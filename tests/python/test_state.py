"""Tensors that a model updates stay on the device, and the host's stay right."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import tilery
from sample_models import Cache
from support import compiled, on_host, profiled, unshared
from tilery._frontends.torch.execution.runtime import Runtime


def arguments(position):
    return torch.tensor([position]), torch.randn(2, 1, 16)


def test_an_update_moves_only_what_it_changes():
    model, reference = Cache(), Cache()
    run = compiled(model, strict=True)
    for position in (2, 4000, 0):
        inputs = arguments(position)
        y, report = profiled(run, *inputs)
        assert_close((y, model.rows), (reference(*inputs), reference.rows))
        assert report["transfer_bytes"] == 4 + 2 * y.nbytes
        assert report["dram_bytes"] < model.rows.nbytes / 50
    estimate = tilery.estimate(model, inputs).to_dict()
    assert estimate["transfer_bytes"] == report["transfer_bytes"]
    assert estimate["dram_bytes"] < model.rows.nbytes / 50
    assert_close(model.rows, reference.rows)


def test_unchanged_state_is_sent_once():
    model, chip = Cache(8), unshared("edge")
    run, runtime = compiled(model, chip=chip), Runtime.shared(chip, "sim")
    calls = [arguments(position) for position in range(3)]
    for inputs in calls:
        run(*inputs)
    sent = model.rows.nbytes + sum(x.nbytes for inputs in calls for x in inputs)
    assert runtime.native.uploaded_bytes == sent


@pytest.mark.parametrize(
    "change",
    [lambda rows: rows.zero_(), lambda rows: rows.numpy().__setitem__((1, 3, 5), 9)],
    ids=["as_before_the_call", "numpy"],
)
def test_a_change_by_the_host_is_seen(change, target):
    model, reference = Cache(8), Cache(8)
    run = compiled(model, target=target)
    for position in range(3):
        inputs = arguments(position)
        assert_close(run(*inputs), reference(*inputs))
        change(model.rows)
        change(reference.rows)


def test_a_failed_call_leaves_the_state_as_it_was(target):
    model, reference = Cache(8), Cache(8)
    run = compiled(model, target=target)
    for position in (1, 2):
        inputs = arguments(position)
        assert_close((run(*inputs), model.rows), (reference(*inputs), reference.rows))
        with pytest.raises(tilery.Error, match="range"):
            run(*arguments(8))


def test_an_argument_is_charged_unless_it_is_marked_static():
    def bytes_moved(x):
        torch.compiler.reset()
        report = profiled(compiled(lambda x: x.add_(1).sum()), x)[1]
        assert x.tolist() == [1] * 64
        return report["transfer_bytes"]

    marked = torch.zeros(64)
    torch._dynamo.mark_static_address(marked)
    assert (bytes_moved(torch.zeros(64)), bytes_moved(marked)) == (2 * 256 + 4, 4)


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_old_and_new_values_around_a_host_operator(target):
    def step(state):
        first, second = state.first, state.second
        before = first.clone()
        first.copy_(second + 1)
        second.copy_(before.T)
        return on_host(first * 2) + before + second

    def fresh():
        state = nn.Module()
        state.first, state.second = torch.arange(9.0).view(3, 3), torch.ones(3, 6)[:, ::2].T
        return state

    state, reference = fresh(), fresh()
    run = compiled(step, target=target)
    for _ in range(3):
        assert_close(run(state), step(reference))
        assert_close((state.first, state.second), (reference.first, reference.second))


def test_a_weight_that_another_graph_updates(target):
    layer, x = nn.Linear(8, 8).requires_grad_(False), torch.randn(2, 8)
    run, double = (
        compiled(layer, target=target),
        compiled(lambda: layer.weight.mul_(2), target=target),
    )
    for _ in range(3):
        assert_close(run(x), layer(x))
        double()


def test_threads_keep_their_own_state(target):
    run = compiled(lambda model, *inputs: model(*inputs), target=target)

    def fill(value):
        model, row = Cache(8), torch.full((2, 1, 16), float(value))
        return [run(model, torch.tensor([at]), row).mean().item() for at in range(4)]

    fill(0)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fill, range(8))) == [[n, 2 * n, 3 * n, 4 * n] for n in range(8)]


@pytest.mark.parametrize("threads", [1, 3])
def test_one_changed_element_of_a_large_weight_is_seen(threads, request):
    before = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(before))
    torch.set_num_threads(threads)
    model, rows = nn.Embedding(3300, 1000).requires_grad_(False), torch.tensor([0, 1700, 3299])
    run = compiled(model, target="cpu")
    run(rows)
    for row, column in ((0, 0), (1700, 5), (3299, 999)):
        model.weight.numpy()[row, column] += 1
        assert torch.equal(run(rows), model(rows))


def test_idle_state_makes_room():
    chip = tilery.Chip.load("edge").replace({"dram.capacity": "32 MiB"})
    run = compiled(lambda model, *inputs: model(*inputs), chip=chip)
    models = [Cache(2**15) for _ in range(10)]  # 4 MiB each
    for total in (1, 2):
        for model in models:
            assert (run(model, torch.tensor([total]), torch.ones(2, 1, 16)) == total).all()


def test_writing_a_slice_moves_only_its_rows():
    def write(cache, row):
        cache[:, 5:7] = row

    cache, row = torch.zeros(4, 4096, 32), torch.randn(4, 2, 32)
    expected = cache.clone()
    write(expected, row)
    torch._dynamo.mark_static_address(cache)
    _, report = profiled(compiled(write, strict=True), cache, row)
    assert_close(cache, expected)
    assert report["dram_bytes"] < cache.nbytes / 100


@pytest.mark.parametrize("first", [(slice(4), slice(2, 6)), (slice(4), slice(4, 8))])
def test_arguments_that_overlap_in_a_new_way_are_refused(first):
    def bump(a, b):
        a.add_(1)
        return b * 2

    run = compiled(bump)
    for _ in range(2):
        z, reference = torch.arange(8.0), torch.arange(8.0)
        assert_close(run(*(z[part] for part in first)), bump(*(reference[part] for part in first)))
    with pytest.raises(tilery.Error, match="'a' and 'b' share memory differently"):
        run(z[2:6], z[:4])
    assert_close(z, reference)


def test_a_buffer_that_is_overwritten_and_never_read():
    model = nn.Module()
    model.register_buffer("last", torch.ones(4))
    step = compiled(lambda x: torch.mul(x, 2, out=model.last) + 1)
    for x in torch.randn(2, 4):
        assert_close((step(x), model.last), (2 * x + 1, 2 * x))
