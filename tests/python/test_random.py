"""Random numbers on the chip: their seeding and their distributions."""

import math

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import distributions

import tilery
from support import compiled

COUNT = 20_000
# By Kolmogorov's distribution, a true sample strays further than this once in 100,000 times.
LARGEST_GAP = 2.5 / math.sqrt(COUNT)


def gap(cumulative):
    """How far the values are from being uniform on [0, 1]."""
    return (cumulative.flatten().sort().values - torch.linspace(0, 1, COUNT)).abs().max()


def assert_frequencies(drawn, expected):
    seen = torch.bincount(drawn.flatten().long(), minlength=len(expected)) / drawn.numel()
    expected = torch.tensor(expected)
    assert ((seen - expected).abs() <= 5 * (expected / drawn.numel()).sqrt()).all(), seen


def two_draws(x):
    return torch.rand_like(x), torch.rand_like(x)


def test_the_seed_repeats_a_run_on_any_chip_and_each_draw_differs():
    runs = []
    for options in ({}, {"chip": "server"}, {"target": "cpu"}):
        run = compiled(two_draws, strict=True, **options)
        torch.manual_seed(7)
        runs.append(torch.stack([*run(torch.empty(999)), *run(torch.empty(999))]))
    assert torch.equal(runs[0], runs[1])
    assert torch.equal(runs[0], runs[2])
    assert (runs[0].corrcoef() - torch.eye(4)).abs().max() < 0.15
    torch.manual_seed(8)
    assert not torch.equal(run(torch.empty(999))[0], runs[0][0])


def test_continuous_distributions():
    def draw(x):
        return (
            torch.rand(COUNT),
            x.clone().uniform_(-3, 5),
            torch.randn(COUNT),
            torch.normal(x + 2, 3.0),
            x.clone().normal_(-1, 0.5),
            x.clone().exponential_(4),
            x.clone().log_normal_(0.5, 0.25),
            torch.rand(COUNT, dtype=torch.bfloat16),
        )

    *samples, narrow = compiled(draw, strict=True)(torch.zeros(COUNT))
    laws = [
        distributions.Uniform(0, 1),
        distributions.Uniform(-3, 5),
        distributions.Normal(0, 1),
        distributions.Normal(2, 3),
        distributions.Normal(-1, 0.5),
        distributions.Exponential(4),
        distributions.LogNormal(0.5, 0.25),
    ]
    for sample, law in zip(samples, laws, strict=True):
        assert gap(law.cdf(sample)) < LARGEST_GAP, law
    assert gap(narrow.float()) < LARGEST_GAP + 2**-8
    assert narrow.max() < 1


def test_discrete_distributions():
    def draw(weights):
        return (
            torch.randint(-2, 3, (COUNT,)),
            torch.bernoulli(weights[1].expand(COUNT)),
            torch.multinomial(weights, COUNT, replacement=True),
            torch.multinomial(weights.expand(2000, 4), 3),
            torch.randperm(1000),
        )

    weights = [0.1, 0.3, 0.0, 0.6]
    integers, flips, repeated, distinct, order = compiled(draw, strict=True)(torch.tensor(weights))
    assert_frequencies(integers + 2, [0.2] * 5)
    assert_frequencies(flips, [0.7, 0.3])
    assert_frequencies(repeated, weights)
    assert_frequencies(distinct[:, 0], weights)
    assert (distinct.sort().values == torch.tensor([0, 1, 3])).all()
    assert torch.equal(order.sort().values, torch.arange(1000))
    assert 450 < (order.diff() > 0).sum() < 550


def test_dropout_and_its_gradient_share_a_mask():
    x = torch.full((COUNT,), 3.0, requires_grad=True)
    y = compiled(lambda x: F.dropout(x, 0.25), strict=True)(x)
    y.sum().backward()
    assert_frequencies(y != 0, [0.25, 0.75])
    torch.testing.assert_close(y, (y != 0) * 4.0)
    torch.testing.assert_close(x.grad, y / 3)


@pytest.mark.parametrize("draw", [torch.bernoulli, lambda p: torch.multinomial(p, 1)])
def test_a_negative_probability_raises(draw):
    with pytest.raises(tilery.Error):
        compiled(lambda p: draw(p), strict=True)(torch.tensor([0.5, -0.5]))
