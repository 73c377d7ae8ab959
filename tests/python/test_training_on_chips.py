"""Training keeps its weights, state, activations and gradients on the chips."""

import copy

import jax
import jax.numpy as jnp
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

import tilery
from jax_support import assert_same, normal, profiled
from support import compiled

LINKED = tilery.Chip.load("edge").replace({"links.count": 2})
BATCH, FEATURES, HIDDEN, CLASSES = 8, 48, 96, 40
# With labels as int32.
BATCH_BYTES = BATCH * (FEATURES + 1) * 4
LONG = pytest.mark.long


def net():
    model = nn.Sequential(nn.Linear(FEATURES, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, CLASSES))
    return model, torch.randn(BATCH, FEATURES), torch.randint(CLASSES, (BATCH,))


def trainer(model, x, labels, wrap=lambda function: function, clips=False):
    parameters = list(model.parameters())
    optimiser = torch.optim.AdamW(parameters, lr=1e-2)
    forward, update = wrap(lambda x, labels: cross_entropy(model(x), labels)), wrap(optimiser.step)
    clip = wrap(lambda: nn.utils.clip_grad_norm_(parameters, 0.5))

    def step(between=lambda: None):
        optimiser.zero_grad()
        loss = forward(x, labels)
        loss.backward()
        if clips:
            clip()
        between()
        update()
        return loss.item()

    return step


def on_chips(chips, parallel=None):
    options = {"chip": LINKED, "num_chips": chips, "parallel": parallel}
    return lambda function: compiled(function, fullgraph=False, strict=True, **options)


@pytest.mark.parametrize(
    ("chips", "parallel", "clips"),
    [
        (1, None, True),
        (4, "tp=2,dp=2", False),
        pytest.param(4, "tp=4", True, marks=LONG),
        pytest.param(4, "dp=4", True, marks=LONG),
        pytest.param(3, "tp=3", False, marks=LONG),
        pytest.param(4, None, False, marks=LONG),
    ],
)
def test_a_steady_step_moves_only_its_batch_and_its_loss(chips, parallel, clips):
    model, x, labels = net()
    reference = copy.deepcopy(model)
    eager = trainer(reference, x, labels, clips=clips)
    step = trainer(model, x, labels, on_chips(chips, parallel), clips)
    losses = [step() for _ in range(3)]
    loss, report = profiled(step)
    assert [*losses, loss] == pytest.approx([eager() for _ in range(4)], abs=1e-4)
    assert_close(model.state_dict(), reference.state_dict(), rtol=0, atol=1e-4)
    assert report["complete"]
    assert report["compile_seconds"] == 0
    # Each pass takes the batch, on every chip at worst, and a few scalars come and go.
    assert BATCH_BYTES <= report["transfer_bytes"] <= chips * (2 * BATCH_BYTES + 16)
    assert not any("through the host" in note for note in report["notes"])


def test_gradients_that_the_host_changes_cross_the_host_link():
    model, x, labels = net()
    reference = copy.deepcopy(model)
    eager, step = trainer(reference, x, labels), trainer(model, x, labels, on_chips(1))
    for number in range(4):
        # NumPy's writes pass PyTorch's version counters by.
        scale = 1 if number < 2 else 1e-9
        eager(lambda scale=scale: reference[0].weight.grad.numpy().__imul__(scale))
        _, report = profiled(step, lambda scale=scale: model[0].weight.grad.numpy().__imul__(scale))
    assert_close(model.state_dict(), reference.state_dict(), rtol=0, atol=1e-4)
    extra = report["transfer_bytes"] - 2 * model[0].weight.nbytes
    assert BATCH_BYTES <= extra <= 2 * BATCH_BYTES + 16


def jax_step(state, x, labels):
    def loss_of(weights):
        logits = jnp.tanh(x @ weights["up"]) @ weights["down"]
        return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, CLASSES)).sum() / BATCH

    weights, momentum = state
    loss, gradients = jax.value_and_grad(loss_of)(weights)
    momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, gradients)
    return (jax.tree.map(lambda w, m: w - 0.1 * m, weights, momentum), momentum), loss


@pytest.mark.parametrize(
    ("chips", "parallel"),
    [
        (1, None),
        (4, "tp=2,dp=2"),
        pytest.param(4, "dp=4", marks=LONG),
        pytest.param(4, None, marks=LONG),
    ],
)
def test_jax_keeps_the_results_that_come_back_as_arguments(chips, parallel):
    weights = {"up": normal(FEATURES, HIDDEN) / 7, "down": normal(HIDDEN, CLASSES) / 10}
    start = weights, jax.tree.map(jnp.zeros_like, weights)
    batch, where = (
        (normal(BATCH, FEATURES), jnp.arange(BATCH)),
        {"num_chips": chips, "parallel": parallel},
    )
    step = tilery.jax.jit(jax_step, LINKED, strict=True, **where)
    state, expected, reports = start, start, []
    for _ in range(4):
        (state, _), report = profiled(step, state, *batch)
        expected, _ = jax.jit(jax_step)(expected, *batch)
        reports.append(report)
    assert_same(state, expected, 1e-4)
    assert reports[0]["transfer_bytes"] > 4 * weights["up"].nbytes
    assert BATCH_BYTES + 4 <= reports[-1]["transfer_bytes"] <= chips * BATCH_BYTES + 4

    for run, donated in ((reports[0], None), (reports[2], 0)):
        estimate = tilery.jax.estimate(
            jax_step, (start, *batch), LINKED, donate_argnums=donated, **where
        ).to_dict()
        assert estimate["transfer_bytes"] == run["transfer_bytes"]
        assert estimate["cycles"] == pytest.approx(run["cycles"], rel=0.03)


def test_a_donated_argument_needs_a_result_like_it():
    with pytest.raises(tilery.Error, match="x is donated, but no result has its shape and type"):
        tilery.jax.estimate(lambda x: x.sum(), normal(4), donate_argnums=0)
