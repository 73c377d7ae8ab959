"""An estimate changes nothing, keeps nothing, and is steered by the values that it is given."""

import argparse
import copy
import dataclasses
import gc
import queue
import random
import threading
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import prune

import tilery
from support import compiled, profiled, unshared
from tilery._frontends.common.runtime import BaseRuntime

calls = 0


class Stateful(nn.Module):
    """Keeps something in every way that models do."""

    shared = None

    def __init__(self, breaks):
        super().__init__()
        self.breaks, self.table, self.cache, self.history, self.steps = breaks, None, {}, [], 0
        self.linear, self.norm = nn.Linear(8, 8), nn.BatchNorm1d(8)
        self.register_buffer("mean", torch.full((8,), 5.0))
        self.register_buffer("total", torch.ones(8))
        self.large = nn.Parameter(torch.ones(2**19))
        self.counts = np.zeros(2)
        prune.l1_unstructured(self.linear, "weight", 0.5)

    def forward(self, x):
        global calls
        x = self.norm(self.linear(x))
        if self.breaks:
            self.eagerly(x)
        if self.table is None:
            self.table = torch.arange(8.0).cos()
        self.cache["bias"] = self.cache.get("bias", 1) + x.mean()
        self.history.append(x)
        self.mean = 0.9 * self.mean + 0.1 * x.mean(0)
        self.total += x.sum(0)
        self.steps += 1
        calls += 1
        return x * self.table - self.mean + self.total + self.cache["bias"] + self.large[:8]

    @torch.compiler.disable
    def eagerly(self, x):
        self.large.mul_(2)
        self.norm(x + torch.rand(4, 8))
        self.linear.bias.data = self.linear.bias.data + random.random()
        self.counts += np.random.rand()
        Stateful.shared = x


def contents(model):
    tensors = {name: x.clone() for name, x in model.state_dict().items()}
    versions = [x._version for x in model.state_dict(keep_vars=True).values()]
    plain = model.table, dict(model.cache), list(model.history), model.steps, model.counts.tolist()
    generators = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[2]
    return tensors, model.linear.weight.clone(), (versions, plain, generators, calls, model.shared)


@pytest.mark.parametrize("breaks", [False, True])
def test_an_estimate_leaves_the_model_as_it_was(breaks):
    model, x, seen = Stateful(breaks), torch.randn(4, 8), {}
    model.norm.register_forward_hook(lambda _, __, y: seen.update(y=y))
    *tensors, rest = contents(model)
    assert tilery.estimate(model, (x,)).complete != breaks
    torch.testing.assert_close(contents(model)[:2], tuple(tensors), rtol=0, atol=0)
    assert contents(model)[2] == rest
    assert not seen


@pytest.mark.parametrize("breaks", [False, True])
def test_an_estimate_leaves_its_arguments_as_they_were(breaks):
    @dataclasses.dataclass(slots=True)
    class Batch:
        x: torch.Tensor
        y: torch.Tensor | None = None

    def step(batch, x, results):
        x.add_(1)
        if breaks:
            torch._dynamo.graph_break()
        batch.x.mul_(x)
        batch.y = batch.x + 1
        results.append(batch.y)

    batch, x, results = Batch(torch.full((4,), 3.0)), torch.ones(4), []
    assert tilery.estimate(step, (batch, x, results)).cycles > 0
    assert (batch.x.tolist(), batch.y, x.tolist(), results) == ([3] * 4, None, [1] * 4, [])


def test_an_estimate_leaves_a_lazy_module_lazy():
    model = nn.Sequential(nn.LazyLinear(4))
    assert tilery.estimate(model, torch.ones(2, 8)).to_dict()["flops"] == 2 * 2 * 8 * 4
    assert model[0].has_uninitialized_params()
    assert model(torch.ones(2, 6)).shape == (2, 4)


def test_an_estimate_leaves_the_objects_of_libraries_as_they_were():
    model = nn.Linear(4, 1)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, 1, 0.5)
    model(torch.ones(4)).sum().backward()
    prior = torch.distributions.Categorical(logits=torch.zeros(4))
    options, local, waiting = argparse.Namespace(table=None), threading.local(), queue.Queue()
    generators = random.Random(0), np.random.default_rng(0), np.random.RandomState(0)

    def step(x):
        options.table = local.table = x * prior.probs
        optimiser.step()
        schedule.step()
        waiting.put([generator.random() for generator in generators])

    assert tilery.estimate(step, (torch.ones(4),)).cycles > 0
    assert (optimiser.param_groups[0]["lr"], schedule.last_epoch) == (0.1, 0)
    assert (optimiser.state, vars(local), waiting.qsize(), options.table) == ({}, {}, 0, None)
    assert prior.probs.tolist() == [0.25] * 4
    fresh = random.Random(0), np.random.default_rng(0), np.random.RandomState(0)
    assert [x.random() for x in generators] == [x.random() for x in fresh]


def test_a_jax_estimate_leaves_no_tracer_in_a_cache():
    cache = {}

    def function(x):
        return x * cache.setdefault("table", x + 1)

    assert tilery.jax.estimate(function, np.ones(4, np.float32)).cycles > 0
    assert not cache


def test_an_estimate_stops_before_it_branches_on_its_zeros():
    @torch.compiler.disable
    def is_small(x):
        return bool((x - 1).min() < 3)

    def counting(x):
        x = x + 1
        while is_small(x):
            x = x + 1
        return x

    report = tilery.estimate(counting, (torch.zeros(4),)).to_dict()
    assert (report["launches"], report["complete"]) == (1, False)
    assert any("stops early" in note for note in report["notes"])


def test_a_profile_around_an_estimate_says_what_the_estimate_does():
    def stops(x):
        return x * 2 if (x @ x).sum() > 0 else x

    for model in (nn.Linear(8, 8), stops):
        with tilery.profile() as run:
            report = tilery.estimate(model, torch.empty(8, 8, device="meta"))
        assert run.report.to_dict()["timing_only"]
        assert (run.report.cycles, run.report.complete) == (report.cycles, model is not stops)


def test_estimates_do_not_use_up_a_functions_recompilations():
    def broken(x):
        x = x + 1
        torch._dynamo.graph_break()
        return x * 2

    for _ in range(torch._dynamo.config.recompile_limit + 1):
        tilery.estimate(broken, torch.ones(4))
    assert profiled(compiled(broken, fullgraph=False), torch.ones(4))[1]["launches"] == 2


@pytest.mark.parametrize("fails", [False, True])
def test_an_estimate_frees_its_device_when_it_returns(fails, monkeypatch):
    def watched(runtime, *args, **kwargs):
        create(runtime, *args, **kwargs)
        devices.append(weakref.ref(runtime.native))

    create, devices = BaseRuntime.__init__, []
    monkeypatch.setattr(BaseRuntime, "__init__", watched)
    gc.disable()
    try:
        if fails:
            with pytest.raises(tilery.Error, match="does not fit"):
                tilery.estimate(torch.relu, torch.empty(2**35, device="meta"))
        else:
            tilery.estimate(nn.Linear(8, 8), torch.ones(2, 8))
        assert [device() for device in devices] == [None]
    finally:
        gc.enable()


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(5000, 128), nn.Embedding(4096, 128)
        self.register_buffer("keys", torch.zeros(1, 2, 4096, 64))

    def forward(self, token, position):
        q = (self.tokens(token) + self.places(position)).view(1, 2, 1, 64)
        self.keys.index_copy_(2, position, q)
        visible = torch.arange(4096, device=q.device) <= position
        return functional.scaled_dot_product_attention(q, self.keys, self.keys, visible[None])


@pytest.mark.parametrize("on_meta", [False, True])
@pytest.mark.parametrize("position", [0, 100, 4095])
def test_an_estimate_given_a_position_is_the_run(position, on_meta):
    model, args = Decoder(), (torch.tensor([1234]), torch.tensor([position]))
    run = profiled(compiled(copy.deepcopy(model), chip=unshared("edge")), *args)[1]
    estimate = tilery.estimate(model.to("meta") if on_meta else model, args).to_dict()
    for key in ("cycles", "flops", "tensor_bytes", "kernels", "setup_cycles"):
        assert estimate[key] == run[key]
    assert estimate["notes"] == ["Timing only: no values were computed."]


def test_an_estimate_says_what_it_was_not_given():
    args = torch.tensor([1234], device="meta"), torch.tensor([100], device="meta")
    estimate = tilery.estimate(Decoder(), args).to_dict()
    assert estimate["flops"] == 2 * 2 * 2 * 4096 * 64
    assert any("all of its keys" in note for note in estimate["notes"])
    assert any("drawn" in note for note in estimate["notes"])


def test_the_zeros_of_one_launch_do_not_steer_the_next():
    model = Decoder()

    def step(token, position):
        position = position + 1
        torch._dynamo.graph_break()
        return model(token, position)

    estimate = tilery.estimate(step, (torch.tensor([1]), torch.tensor([4000]))).to_dict()
    assert estimate["flops"] == 2 * 2 * 2 * 4096 * 64


@pytest.mark.parametrize("token", [5000, 2**40])
def test_sample_values_that_a_run_would_refuse_are_set_aside(token):
    estimate = tilery.estimate(nn.Embedding(5000, 8), torch.tensor([token])).to_dict()
    assert estimate["complete"]
    assert any("set aside" in note for note in estimate["notes"])


def test_a_sweep_is_steered_as_the_command_is(tmp_path, monkeypatch, report):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text(
        "import torch\nfrom test_estimates import Decoder\n"
        "def build():\n    return Decoder(), (torch.tensor([7]), torch.tensor([100]))\n"
    )
    estimate = report("estimate", "model.py:build")
    assert estimate["flops"] < 2 * 2 * 2 * 256 * 64
    (tmp_path / "report.json").write_text(tilery.Report.from_dict(estimate)._native.to_json())
    assert report("rerun", "report.json")["identical"]


def test_a_jax_estimate_given_a_position_is_the_run():
    import jax
    import jax.numpy as jnp

    keys = jnp.ones((4096, 64))

    def attend(q, position):
        scores = jnp.where(jnp.arange(4096) <= position, q @ keys.T, -jnp.inf)
        return jax.nn.softmax(scores) @ keys

    args = jnp.ones((4, 64)), jnp.int32(100)
    with tilery.profile() as run:
        tilery.jax.jit(attend, chip=unshared("edge"))(*args)
    assert tilery.jax.estimate(attend, args).cycles == run.report.cycles
    assert run.report.to_dict()["flops"] < 2 * 2 * 4 * 256 * 64


def test_attention_within_a_layer_is_fused_on_the_meta_device_too():
    def attention_flops(device):
        with torch.device(device):
            layer = nn.TransformerEncoderLayer(32, 2, 32, batch_first=True).bfloat16().eval()
            x, padding = torch.zeros(2, 64, 32, dtype=torch.bfloat16), torch.zeros(2, 64) > 0
        report = tilery.estimate(layer, (x,), {"src_key_padding_mask": padding}).to_dict()
        return [k["flops"] for k in report["kernels"] if k["name"].startswith("attention")]

    assert attention_flops("meta") == attention_flops("cpu") == [2 * 2 * 2 * 64 * 64 * 32]


def test_attention_under_func_grad_is_fused_on_the_meta_device_too():
    def loss(x):
        return nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True).sum()

    def kernels(device):
        x = torch.zeros(1, 2, 64, 32, dtype=torch.bfloat16, device=device)
        report = tilery.estimate(torch.func.grad(loss), (x,)).to_dict()
        return [(k["name"], k["flops"]) for k in report["kernels"]]

    assert kernels("meta") == kernels("cpu")


def test_a_model_on_the_meta_device_may_write_out_a_tensor():
    def last_rows(x):
        empty = torch.tensor([], device=x.device)
        return torch.cat([empty, x])[torch.tensor([-1, 3], device=x.device)] * 2

    meta, cpu = (
        tilery.estimate(last_rows, (torch.ones(8, 64, device=d),)) for d in ("meta", "cpu")
    )
    assert meta.complete
    assert meta.cycles == cpu.cycles
