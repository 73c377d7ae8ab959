"""A report covers all that must happen again for one more call like it, and nothing skipped."""

import copy
import dataclasses
import gc
import itertools
import random

import pytest
import torch
from torch import nn
from torch.nn import functional

import tilery
from support import compiled, profiled, unshared


class Held(nn.Module):
    """Its input is a buffer."""

    def __init__(self):
        super().__init__()
        self.register_buffer("x", torch.zeros(64, 256))
        self.net = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 8))

    def forward(self):
        return self.net(self.x)


def overwrite(model):
    model.x.copy_(torch.randn(64, 256))


def assign(model):
    model.x = torch.randn(64, 256)


def assign_and_keep(model, kept=[]):  # noqa: B006
    assign(model)
    kept.append(model.x)


def assign_in_turn(model, batches=itertools.cycle(torch.randn(3, 64, 256))):  # noqa: B008
    model.x = next(batches)


@pytest.mark.parametrize("change", [overwrite, assign, assign_and_keep, assign_in_turn])
def test_a_buffer_that_changes_at_every_call_costs_what_an_argument_does(change):
    model = Held()
    held, passed = compiled(model), compiled(model.net)
    for _ in range(8):
        change(model)
        (actual, a), (expected, b) = profiled(held), profiled(passed, model.x)
        torch.testing.assert_close(actual, expected)
    for key in ("flops", "transfer_bytes", "setup_cycles", "tensor_bytes"):
        assert a[key] == b[key]
    assert a["cost"]["run_usd"] == pytest.approx(b["cost"]["run_usd"], rel=0.05)
    assert any("an input: x" in note for note in a["notes"])

    # Once it rests, it is a weight again.
    first, second = profiled(held)[1], profiled(held)[1]
    assert (first["setup_runs"], second["setup_runs"]) == (1, 0)
    assert first["flops"] == second["flops"] < a["flops"] / 10


def test_one_change_of_the_weights_is_shown_apart():
    gc.collect()  # cycles follow addresses, which would move if earlier tests' tensors went midway
    model, x = nn.Linear(256, 256), torch.randn(8, 256)
    function = compiled(model)
    before = profiled(function, x)[1]
    model.load_state_dict(nn.Linear(256, 256).state_dict())
    changed, after = profiled(function, x)[1], profiled(function, x)[1]
    assert (changed["setup_runs"], after["setup_runs"]) == (1, 0)
    assert changed["transfer_bytes"] == after["transfer_bytes"] == before["transfer_bytes"]
    assert changed["cycles"] == after["cycles"] == before["cycles"]


def test_weights_that_change_in_turn_are_counted_with_their_set_up():
    model, x = nn.Sequential(nn.Linear(256, 256), nn.Linear(256, 256)), torch.randn(8, 256)
    function = compiled(model)
    steady = profiled(function, x)[1]
    for step in range(3):
        model[step % 2].weight.data.add_(1)
        report = profiled(function, x)[1]
    setup = [kernel for kernel in report["kernels"] if kernel["name"].startswith("setup:")]
    assert report["setup_cycles"] == 0
    assert sum(kernel["cycles"] for kernel in setup) == pytest.approx(steady["setup_cycles"], 0.05)
    assert sum(kernel["cycles"] for kernel in report["kernels"]) == report["cycles"]
    assert report["transfer_bytes"] == steady["transfer_bytes"] + 256 * 256 * 4


def test_a_set_up_that_recurs_at_every_other_launch_is_counted():
    model, x = nn.Linear(256, 256), torch.randn(8, 256)
    function = compiled(model)
    steady = profiled(lambda: [function(x), function(x)])[1]
    for _ in range(3):
        model.weight.data.add_(1)
        report = profiled(lambda: [function(x), function(x)])[1]
    assert report["setup_cycles"] == 0
    assert report["cycles"] > steady["cycles"] + 0.9 * steady["setup_cycles"]


def test_many_shapes_in_turn_keep_their_set_up():
    function = compiled(nn.Linear(256, 256))
    for _ in range(4):
        report = profiled(lambda: [function(torch.ones(8 * n, 256)) for n in range(1, 8)])[1]
    assert report["setup_runs"] == 0
    assert not any(kernel["name"].startswith("setup:") for kernel in report["kernels"])


def test_a_set_up_that_recurs_for_want_of_memory_is_counted():
    chip = tilery.Chip.load("edge").replace({"dram.capacity": "4 MiB"})
    functions = [compiled(nn.Linear(512, 512), chip=chip) for _ in range(2)]
    for _ in range(4):
        report = profiled(lambda: [function(torch.ones(8, 512)) for function in functions])[1]
    assert report["setup_cycles"] == 0
    assert any(kernel["name"].startswith("setup:") for kernel in report["kernels"])


def test_layers_that_share_a_graph_keep_their_own_weights():
    layers, x = [nn.Linear(64, 64) for _ in range(4)], torch.randn(8, 64)
    apply = compiled(lambda layer, x: layer(x))
    for setups in (4, 0):
        report = profiled(lambda: [apply(layer, x) for layer in layers])[1]
        assert (report["setup_runs"], report["transfer_bytes"]) == (setups, 4 * 2 * x.nbytes)


def test_a_weight_that_another_graph_updates_stays_on_the_chip_and_out_of_the_set_up():
    model = Held()
    read, write = compiled(model), compiled(lambda: model.x.add_(1))
    for _ in range(4):
        profiled(write)
        actual, report = profiled(read)
    torch.testing.assert_close(actual, model())
    assert report["flops"] == 2 * 64 * 256 * (256 + 8)
    assert (report["setup_runs"], report["transfer_bytes"]) == (0, actual.nbytes)


class LoRA(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(512, 512).requires_grad_(False)
        self.down, self.up = nn.Linear(512, 4, bias=False), nn.Linear(4, 512, bias=False)

    def forward(self, x):
        return self.frozen(x) + self.up(self.down(x))


@pytest.mark.parametrize("on_chip", [True, False])
def test_a_training_step_leaves_nothing_out_and_does_not_send_frozen_weights(on_chip):
    model, x = nn.Sequential(LoRA(), LoRA()), torch.randn(2, 512)
    reference, trained = copy.deepcopy(model), 4 * 512 * 4 * 4
    optimisers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (model, reference)]
    loss = compiled(lambda x: model(x).square().mean())
    update = compiled(optimisers[0].step, fullgraph=False) if on_chip else optimisers[0].step
    for _ in range(3):
        for optimiser in optimisers:
            optimiser.zero_grad()
        with tilery.profile() as run:
            loss(x).backward()
            update()
        reference(x).square().mean().backward()
        optimisers[1].step()
    torch.testing.assert_close(model.state_dict(), reference.state_dict())
    report = run.report.to_dict()
    assert report["setup_cycles"] == 0
    assert not any(kernel["name"].startswith("setup:") for kernel in report["kernels"])
    # For the host's optimiser the gradients come out, and the new weights go in.
    moved = 0 if on_chip else 2 * trained
    assert moved < report["transfer_bytes"] < moved + 16 * x.nbytes


@pytest.mark.parametrize("keeps", [False, True])
def test_a_fresh_tensor_is_an_input_whatever_holds_it(keeps):
    @dataclasses.dataclass
    class Batch:
        x: torch.Tensor

    held, passed = (
        compiled(lambda batch: batch.x.sub_(1).sum()),
        compiled(lambda x: x.sub_(1).sum()),
    )
    batches = []
    for _ in range(2):
        batches = [*batches[: 9 * keeps], Batch(torch.ones(64, 64))]
        report = profiled(held, batches[-1])[1]
    assert not batches[-1].x.any()
    assert report["transfer_bytes"] == profiled(passed, torch.ones(64, 64))[1]["transfer_bytes"]


def test_state_that_the_host_rewrites_for_every_call_is_sent():
    model = Held()
    function = compiled(lambda: model.x.sub_(1).sum())
    for _ in range(3):
        overwrite(model)
        report = profiled(function)[1]
    assert report["transfer_bytes"] == model.x.nbytes + 4
    assert profiled(function)[1]["transfer_bytes"] == 4


def test_weights_that_are_tensor_subclasses_stay_on_the_chip():
    from torchao.quantization import Int8WeightOnlyConfig, quantize_

    model, x = nn.Sequential(nn.Linear(512, 512, bias=False)).bfloat16(), torch.randn(1, 512)
    wide = profiled(compiled(copy.deepcopy(model)), x.bfloat16())[1]
    quantize_(model, Int8WeightOnlyConfig())
    narrow = profiled(compiled(model), x.bfloat16())[1]
    assert narrow["transfer_bytes"] == wide["transfer_bytes"] == 2 * 512 * 2
    assert narrow["cost"]["run_usd"] < wide["cost"]["run_usd"]


def test_weights_count_for_no_more_than_what_is_made_of_them_once():
    model, x = nn.Linear(512, 512, bias=False), torch.randn(1, 512).bfloat16()
    report = profiled(compiled(lambda x: x @ model.weight.bfloat16()), x)[1]
    assert report["tensor_bytes"] == 512 * 512 * 2 + 2 * x.nbytes


@pytest.mark.parametrize("types", ["fp32", "int8"], ids=["fused", "apart"])
@pytest.mark.parametrize("kind", ["lengths", "booleans", "floats"])
def test_hidden_keys_are_not_among_the_tensor_bytes(kind, types):
    def attend(q, k, v, mask):
        mask = torch.arange(512) < mask if kind == "lengths" else mask
        return functional.scaled_dot_product_attention(q, k, v, mask)

    q, (k, v) = torch.randn(2, 4, 1, 16), torch.randn(2, 2, 4, 512, 16)
    mask = torch.tensor([10, 300]).view(2, 1, 1, 1)
    if kind != "lengths":
        mask = torch.arange(512) < mask
    if kind == "floats":
        mask = torch.where(mask, 0, torch.finfo().min)
    chip = tilery.Chip.load("edge").replace({"core.matrix.types": types})
    expected = 2 * q.nbytes + mask.nbytes + 2 * (10 + 300) * 4 * 16 * 4
    assert profiled(compiled(attend, chip=chip), q, k, v, mask)[1]["tensor_bytes"] == expected
    assert tilery.estimate(attend, (q, k, v, mask), chip=chip).to_dict()["tensor_bytes"] == expected


def test_keys_that_are_also_read_in_another_way_all_count():
    def attend(q, k, v):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True), v.sum()

    q, (k, v) = torch.randn(1, 1, 8, 16), torch.randn(2, 1, 1, 512, 16)
    expected = 2 * q.nbytes + 4 + k[:, :, :8].nbytes + v.nbytes
    assert tilery.estimate(attend, (q, k, v)).to_dict()["tensor_bytes"] == expected


def test_steps_of_decoding_add_up_as_one_kernel():
    model = Program(random.Random(0), keys=1024, window=None)
    function, tokens = compiled(model), torch.zeros(model.batch, model.queries, dtype=torch.int64)
    steps = [profiled(function, tokens, torch.tensor(n))[1] for n in (10, 500)]
    total = profiled(lambda: [function(tokens, torch.tensor(n)) for n in (10, 500)])[1]
    assert steps[0]["flops"] < steps[1]["flops"]
    assert total["flops"] == steps[0]["flops"] + steps[1]["flops"]
    assert len(total["kernels"]) == len(steps[0]["kernels"])


class Program(nn.Module):
    """A random step of a decoder, which knows what any machine must move and multiply for it."""

    def __init__(self, dice, keys=None, window="any"):
        super().__init__()
        self.batch, self.heads = dice.choice([1, 1, 2]), dice.choice([1, 2, 4])
        self.group, self.queries = dice.choice([1, 1, 4]), dice.choice([1, 1, 3, 40])
        self.depth, self.length = dice.choice([16, 64]), keys or dice.choice([200, 1024, 4096])
        self.window = dice.choice([None, None, 50]) if window == "any" else window
        self.writes, self.remembers = dice.random() < 0.7, dice.random() < 0.5
        self.width = self.heads * self.group * self.depth
        self.table = nn.Embedding(1000, self.width)
        self.layers = nn.ModuleList(
            nn.Linear(self.width, self.width, bias=False) for _ in range(dice.randrange(3))
        )
        for name in ("k", "v"):
            self.register_buffer(name, torch.randn(self.batch, self.heads, self.length, self.depth))
        self.register_buffer("mean", torch.ones(()))

    def forward(self, tokens, position):
        x = self.table(tokens)
        for layer in self.layers:
            x = layer(x).relu()
        q = x.view(self.batch, self.queries, -1, self.depth).transpose(1, 2)
        rows = position + torch.arange(self.queries)
        if self.writes:
            self.k.index_copy_(2, rows, q[:, : self.heads])
        if self.remembers:
            self.mean = self.mean + x.mean()
        distance = rows[:, None] - torch.arange(self.length)
        visible = (
            distance >= 0 if self.window is None else (distance >= 0) & (distance < self.window)
        )
        return functional.scaled_dot_product_attention(q, self.k, self.v, visible, enable_gqa=True)

    def min_bytes(self, position):
        first = 0 if self.window is None else max(position - self.window + 1, 0)
        cache = 2 * self.batch * self.heads * (position + self.queries - first) * self.depth
        rows = self.batch * self.queries
        elements = cache + 2 * rows * self.width + len(self.layers) * self.width**2
        return (elements + 2 * self.remembers) * self.k.itemsize + 8 * (rows + 1)

    def min_flops(self, position):
        keys = sum(min(position + n + 1, self.window or self.length) for n in range(self.queries))
        return (
            2 * self.batch * self.width * (2 * keys + len(self.layers) * self.queries * self.width)
        )


def holds_for(seed):
    dice = random.Random(seed)
    model = Program(dice).to(dice.choice([torch.float32, torch.bfloat16]))
    last = model.length - model.queries
    position = dice.choice([0, last, dice.randrange(last), dice.randrange(100)])
    tokens = torch.randperm(1000)[: model.batch * model.queries].view(model.batch, -1)
    args, chip = (tokens, torch.tensor(position)), dice.choice(["tiny", "edge", "server"])
    chips = dice.choice([1, 2]) if chip == "server" else 1

    before = copy.deepcopy(model.state_dict())
    estimate = tilery.estimate(model, args, chip=chip, num_chips=chips).to_dict()
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    run = profiled(compiled(model, chip=unshared(chip), num_chips=chips), *args)[1]

    assert run["complete"]
    peak = chips * run["chip"]["peak_flops"]["fp32" if model.k.itemsize == 4 else "bf16"]
    for part in (run, *run["kernels"]):
        assert part["flops"] <= peak * part["seconds"]
    assert model.min_flops(position) <= run["flops"]
    attention = [kernel for kernel in run["kernels"] if kernel["name"].startswith("attention")]
    assert attention or chips > 1
    assert all(kernel["flops"] <= 2 * kernel["counters"]["matrix_macs"] for kernel in attention)
    assert 0.95 * model.min_bytes(position) <= run["tensor_bytes"] <= model.min_bytes(position)
    for key in ("cycles", "flops", "tensor_bytes", "transfer_cycles", "kernels", "energy_joules"):
        assert estimate[key] == run[key], key


@pytest.mark.parametrize("seed", range(16))
def test_every_report_of_a_random_program_is_possible(seed):
    holds_for(seed)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(16, 200))
def test_every_report_of_many_more_programs_is_possible(seed):
    holds_for(seed)
