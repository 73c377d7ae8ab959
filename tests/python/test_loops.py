"""PyTorch's control flow and recurrent layers, as loops on the chip."""

import pytest
import torch
from torch import nn
from torch._higher_order_ops import scan, while_loop
from torch.utils.checkpoint import checkpoint

import tilery
from support import assert_matches_eager, compiled, on_host, profiled

W, X = torch.randn(6, 6) / 3, torch.randn(4, 6)
STEP_FLOPS = 2 * 4 * 6 * 6


def branch(taken, x):
    return torch.cond(taken, lambda x: (x @ W).tanh(), lambda x: -x, (x,))


def products(steps, x, per_step=1):
    def step(i, x):
        for _ in range(per_step):
            x = (x @ W).tanh()
        return i + 1, x

    return while_loop(lambda i, _: i < steps, step, (torch.zeros((), dtype=torch.int64), x))


def test_only_the_branch_that_is_taken_runs():
    for taken in (True, False):
        report = assert_matches_eager(branch, torch.tensor(taken), X, target="sim")
        assert (report["launches"], report["flops"]) == (1, STEP_FLOPS * taken)
    estimate = tilery.estimate(branch, (torch.tensor(False), X))
    assert (estimate.complete, estimate.to_dict()["flops"]) == (True, 0)


def test_a_while_loop_is_one_launch():
    for steps in (0, 7):
        report = assert_matches_eager(products, torch.tensor(steps), X, target="sim")
        assert (report["launches"], report["flops"]) == (1, STEP_FLOPS * steps)


COUNTERS = {
    "below": (lambda i, n: i < n, 1, 5),
    "up_to_a_number": (lambda i, n: i <= 4, 1, 3),
    "down_to": (lambda i, n: i >= -3, -1, 6),
    "never": (lambda i, n: i > n, -1, 0),
    "by_twos": (lambda i, n: i < n, 2, 3),
}


@pytest.mark.parametrize("name", COUNTERS)
def test_an_estimate_counts_the_steps_of_a_counter(name):
    goes_on, increase, steps = COUNTERS[name]

    def counted(first, last, x):
        def step(i, n, x):
            return i + increase, n.clone(), (x @ W).tanh()

        return while_loop(lambda i, n, _: goes_on(i, n), step, (first, last, x))

    arguments = torch.tensor(2), torch.tensor(7), X
    assert assert_matches_eager(counted, *arguments)["flops"] == STEP_FLOPS * steps
    estimate = tilery.estimate(counted, arguments).to_dict()
    assert estimate["complete"] == (name != "by_twos")  # which takes a flag
    assert not estimate["complete"] or estimate["flops"] == STEP_FLOPS * steps


def test_a_while_loop_within_another():
    def triangle(steps, x):
        def step(i, x):
            return i + 1, products(i, x)[1] + 1

        return while_loop(lambda i, _: i < steps, step, (torch.zeros((), dtype=torch.int64), x))

    report = assert_matches_eager(triangle, torch.tensor(4), X, target="sim")
    assert (report["launches"], report["flops"]) == (1, STEP_FLOPS * (0 + 1 + 2 + 3))


def test_a_scan_along_any_axis_and_in_either_direction(target):
    def sums(x):
        def step(total, row):
            total = total @ W + row
            return total, total * 2

        return scan(step, torch.zeros(6), x, dim=1, reverse=True)

    assert assert_matches_eager(sums, X.T.contiguous(), target=target)["launches"] == 1


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_the_host_runs_a_loop_that_the_chip_cannot():
    def lacking(taken, x):
        return torch.cond(taken, on_host, torch.neg, (x,))

    actual, report = profiled(compiled(lacking, target="cpu"), torch.tensor(True), X)
    torch.testing.assert_close(actual, X * X)
    assert (report["complete"], report["host_ops"]) == (False, ["cond"])


@pytest.mark.long
def test_a_loop_may_be_longer_than_the_instruction_buffer():
    report = assert_matches_eager(products, torch.tensor(2), X, 24, target="sim", chip="tiny")
    assert (report["launches"], report["flops"]) == (1, STEP_FLOPS * 2 * 24)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(6, 5, 2, batch_first=True, bidirectional=True, proj_size=3),
        pytest.param(lambda: nn.GRU(6, 5, bias=False, bidirectional=True), marks=pytest.mark.long),
        pytest.param(lambda: nn.RNN(6, 5, 2, nonlinearity="relu"), marks=pytest.mark.long),
    ],
)
@torch._dynamo.config.patch(allow_rnn=True)
def test_recurrent_layers(make):
    report = assert_matches_eager(make(), torch.randn(3, 7, 6), target="sim")
    assert report["launches"] == 1


def test_a_recurrent_layer_has_the_same_kernels_for_any_length():
    layer = nn.GRU(6, 6)
    short, long = (tilery.estimate(layer, (torch.ones(n, 4, 6),)).to_dict() for n in (8, 40))
    assert len(short["kernels"]) == len(long["kernels"])
    assert (long["complete"], long["flops"]) == (True, 40 * 6 * STEP_FLOPS)


@pytest.mark.long
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
@torch._dynamo.config.patch(allow_rnn=True)
def test_gradients_of_recurrent_layers(kind):
    layer, x = kind(6, 5, bidirectional=True), torch.randn(7, 3, 6, requires_grad=True)
    leaves = [x, *layer.parameters()]
    expected = torch.autograd.grad(layer(x)[0].square().sum(), leaves)
    run = compiled(layer, target="sim", strict=True)
    actual = torch.autograd.grad(run(x)[0].square().sum(), leaves)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def test_dropout_under_a_checkpoint_draws_the_same_mask_again():
    def loss(x):
        return checkpoint(lambda x: nn.functional.dropout(x * x, 0.5), x, use_reentrant=False)

    x = torch.full((200,), 3.0, requires_grad=True)
    run = compiled(loss, target="sim", strict=True)
    y, again = run(x), run(x)
    y.sum().backward()
    assert 60 < (y == 18).sum() == 200 - (y == 0).sum() < 140
    assert not torch.equal(y, again)
    torch.testing.assert_close(x.grad, y.detach() * 2 / 3)
