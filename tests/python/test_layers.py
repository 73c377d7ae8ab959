"""Equal layers share their code, and users still see each of them."""

import json

import pytest
import torch
from torch import nn

import tilery
from support import assert_matches_eager, compiled

LAYERS = 11


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(8), nn.Linear(8, 16), nn.Linear(16, 8)
        self.register_buffer("order", torch.randperm(8))

    def forward(self, x):
        return x + self.down(self.up(self.norm(x)).relu()).index_select(1, self.order)


def stack():
    return nn.Sequential(*(Block() for _ in range(LAYERS)))


def test_each_layer_has_its_own_weights_kernels_and_faults(tmp_path):
    model, x = stack().requires_grad_(False), torch.randn(5, 8)
    with tilery.trace(tmp_path / "trace.json"):
        report = assert_matches_eager(model, x, target="sim", chip="tiny")
    products = [(k["source"], k["flops"]) for k in report["kernels"] if k["flops"]]
    names = [f"{n}.{name}" for n in range(LAYERS) for name in ("up", "down")]
    assert products == [(name, 2 * 5 * 8 * 16) for name in names]

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    matmuls = [event["args"] for event in events if event.get("name") == "matmul"]
    assert {args["kernel"] for args in matmuls} == {
        k["name"] for k in report["kernels"] if k["flops"]
    }
    words = {args["word"] for args in matmuls}
    assert len(words) < len(names)

    fast = compiled(model, target="sim", chip="tiny")
    fast(x)
    model[7].up.weight.neg_()
    torch.testing.assert_close(fast(x), model(x))
    model[7].order[0] = 99
    with pytest.raises(tilery.Error, match=r"from '7\b"):
        fast(x)


def test_the_rtl_runs_them_all_or_one_kernel_of_any():
    model, x = stack(), torch.randn(5, 8)
    whole = tilery.verify(model, x, chip="tiny").to_dict()
    assert whole["identical"]
    for source in "3.up", "8.down":
        (name,) = (kernel["name"] for kernel in whole["kernels"] if kernel["source"] == source)
        alone = tilery.verify(model, x, chip="tiny", kernel=name).to_dict()
        assert alone["identical"]
        assert [kernel["source"] for kernel in alone["kernels"]] == [source]


def test_gradients_are_made_layer_by_layer():
    model, x = stack(), torch.randn(5, 8)
    expected = torch.autograd.grad(model(x).square().sum(), model.parameters())
    loss = compiled(lambda x: model(x).square().sum(), target="sim", chip="tiny")
    with tilery.profile() as run:
        actual = torch.autograd.grad(loss(x), model.parameters())
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    layers = [
        int(k["source"].split(".")[-2]) for k in run.report.to_dict()["kernels"] if k["flops"]
    ]
    turn = layers.index(LAYERS - 1)
    assert layers[turn:] == sorted(layers[turn:], reverse=True)
