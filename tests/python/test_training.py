"""Forward, backward and the optimiser's step, all on the chip."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import tilery
from manual import texts
from support import compiled


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(10, 16)
        self.places = nn.Parameter(torch.randn(6, 16))
        self.block = nn.TransformerEncoderLayer(16, 2, 24, 0.0, "gelu", batch_first=True)
        self.head = nn.Linear(16, 10)

    def forward(self, tokens):
        return self.head(self.block(self.tokens(tokens) + self.places)).mean(1)


def transformer():
    return Transformer(), torch.randint(10, (4, 6))


def convolutional():
    layers = [nn.Conv2d(3, 6, 3, padding=1, bias=False), nn.BatchNorm2d(6), nn.ReLU()]
    layers += [nn.MaxPool2d(2), nn.Conv2d(6, 8, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 10)), torch.randn(4, 3, 10, 10)


def loss_of(model, x, labels):
    return cross_entropy(model(x), labels)


def train(model, x, labels, steps, wrap=lambda function: function):
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-3)
    forward, step, losses = wrap(loss_of), wrap(optimiser.step), []
    for _ in range(steps):
        optimiser.zero_grad()
        loss = forward(model, x, labels)
        loss.backward()
        step()
        losses.append(loss.item())
    return losses


def on_chip(function, **options):
    return compiled(function, fullgraph=False, strict=True, **options)


@pytest.mark.parametrize("build", [transformer, convolutional])
def test_twenty_steps_track_eager(build):
    model, x = build()
    reference, labels = copy.deepcopy(model), torch.randint(10, (4,))
    expected = train(reference, x, labels, 20)
    with tilery.profile() as run:
        losses = train(model, x, labels, 20, on_chip)
    assert losses == pytest.approx(expected, abs=1e-3)
    assert expected[-1] < expected[0] - 0.05
    assert run.report.complete
    assert run.report.to_dict()["launches"] == 3 * 20
    assert_close(list(model.buffers()), list(reference.buffers()), rtol=1e-3, atol=1e-3)


def test_the_manuals_example_puts_a_whole_step_on_the_chip():
    (example,) = [text for text in texts("docs/python.md", "python") if ".backward()" in text]
    model = nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 300))
    reference, x, labels = copy.deepcopy(model), torch.randn(32, 64), torch.randint(300, (32,))
    names = {"torch": torch, "criterion": cross_entropy, "x": x, "labels": labels}
    with FlopCounterMode(display=False) as counter:
        exec(example.replace('backend="tilery"', "disable=True"), names | {"model": reference})
    with tilery.profile() as run:
        exec(example, names | {"model": model})
    assert_close(model.state_dict(), reference.state_dict(), rtol=0, atol=1e-4)
    report = run.report.to_dict()
    assert report["complete"], report["notes"]
    assert (report["launches"], report["flops"]) == (4 * 3, counter.get_total_flops())


def test_gradients_accumulate_on_the_host_unless_their_sum_is_compiled():
    model, batches, labels = nn.Linear(128, 128), torch.randn(2, 4, 128), torch.arange(4)
    forward, parameters = compiled(loss_of), list(model.parameters())
    add = compiled(lambda first, second: [a + b for a, b in zip(first, second, strict=True)])
    with tilery.profile() as eager:
        for x in batches:
            forward(model, x, labels).backward()
    with tilery.profile() as run:
        total = add(*(torch.autograd.grad(forward(model, x, labels), parameters) for x in batches))
    assert_close(total, [parameter.grad for parameter in parameters])
    assert eager.report.to_dict()["host_ops"] == ["aten.add_.Tensor"]
    assert run.report.complete


OPTIMISERS = {
    "adamw_foreach": (torch.optim.AdamW, {"foreach": True, "amsgrad": True}),
    "sgd": (torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.1}),
    "sgd_foreach": (torch.optim.SGD, {"momentum": 0.9, "nesterov": True, "foreach": True}),
}
MORE_OPTIMISERS = [
    pytest.param(kind, {"foreach": foreach}, id=f"{name}-{foreach}", marks=pytest.mark.long)
    for name in ("Adadelta", "Adam", "Adamax", "NAdam", "RAdam", "RMSprop")
    for kind in [getattr(torch.optim, name)]
    for foreach in (False, True)
]


def assert_steps_match(kind, settings, rate=lambda: 0.01, scheduled=False):
    start, gradients = torch.randn(5, 3), torch.randn(4, 5, 3)
    results = []
    for wrap in (lambda function: function, on_chip):
        parameters = [nn.Parameter(start.clone()), nn.Parameter(start[0].clone())]
        optimiser = kind(parameters, lr=rate(), **settings)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.5) if scheduled else None
        step = wrap(optimiser.step)
        with tilery.profile() as run:
            for gradient in gradients:
                parameters[0].grad, parameters[1].grad = gradient.clone(), gradient[1].clone()
                compiling = run.report.to_dict().get("compile_seconds")
                step()
                if schedule:
                    schedule.step()
        results.append((parameters, optimiser.state_dict()["state"]))
    assert_close(results[1], results[0])
    assert run.report.complete
    assert run.report.to_dict()["compile_seconds"] == compiling


@pytest.mark.filterwarnings("ignore:nothing ran")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [*(pytest.param(*case, id=name) for name, case in OPTIMISERS.items()), *MORE_OPTIMISERS],
)
def test_optimisers(kind, settings):
    assert_steps_match(kind, settings)


@pytest.mark.filterwarnings("ignore:nothing ran")
@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.SGD])
def test_a_scheduled_rate_in_a_tensor_compiles_once(kind):
    assert_steps_match(kind, {}, rate=lambda: torch.tensor(0.01), scheduled=True)


def test_clipping_gradients(target):
    parameters = [nn.Parameter(torch.zeros(4)), nn.Parameter(torch.zeros(3, 3))]
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    clip = compiled(
        lambda: nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True), target=target, strict=True
    )
    assert clip().item() == pytest.approx(13**0.5)
    assert_close(parameters[1].grad, torch.full((3, 3), 13**-0.5))


def test_an_eager_fused_optimiser_is_seen(target):
    layer, x = nn.Linear(4, 3), torch.randn(2, 4)
    run, optimiser = (
        compiled(layer, target=target),
        torch.optim.AdamW(layer.parameters(), fused=True),
    )
    for _ in range(2):
        run(x).sum().backward()
        optimiser.step()
        assert_close(run(x), layer(x))
