"""Layers, scatters and sorts against eager PyTorch: values, gradients and errors."""

import math

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn
from torch.utils._pytree import tree_leaves

import tilery
from support import assert_matches_eager, compiled

generator = torch.Generator().manual_seed(0)


def r(*shape):
    return torch.randn(shape, generator=generator)


def n(low, high, *shape):
    return torch.randint(low, high, shape, generator=generator)


def each(*functions):
    return lambda *args: [function(*args) for function in functions]


def assigned(x, index, values):
    x = x.clone()
    x[index] = values
    return x


X, IMAGE, VOLUME = r(5, 7), r(2, 4, 7, 9), r(1, 2, 5, 4, 6)
TIES = torch.tensor([[3.0, -0.0, 3, 0, 1], [2, math.nan, -math.inf, math.nan, 2]])
ENTRIES, OFFSETS = torch.tensor([1, 4, 4, 0, 2, 2, 3]), torch.tensor([0, 3, 3, 6])
REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")
attention = F.scaled_dot_product_attention

# fmt: off
WITH_GRADIENTS = {
    "convolution": (each(
        lambda x, w, b: F.conv2d(x, w, b, (2, 3), (1, 2), (2, 1), groups=2),
        lambda x, w, b: F.conv2d(x, w[:4, :1], None, 2, 1, groups=4),
    ), IMAGE, r(6, 2, 3, 2), r(6)),
    "transposed_convolution": (each(
        lambda x, w: F.conv_transpose2d(x, w, None, (2, 3), (1, 2), (1, 0), 2, (1, 2)),
        lambda x, w: F.conv_transpose1d(x[:, :, 0], w[:, :, 0], stride=5),  # gaps between windows
    ), IMAGE, r(4, 3, 3, 4)),
    "pooling": (each(
        lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        lambda x: F.max_pool2d(x, 2, (3, 1), dilation=2),
        lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        lambda x: F.adaptive_avg_pool2d(x, (3, 4)),
        lambda x: F.adaptive_max_pool2d(x, (3, 4)),
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, None, 0, (7, 9)),
    ), IMAGE),
    "volumes": (each(
        lambda x: F.max_pool3d(x, 2),
        lambda x: F.adaptive_avg_pool3d(x, (2, 3, 3)),
        lambda x: F.pad(x, (1, 2, 0, 1, 2, -1), "replicate"),
    ), VOLUME),
    "resampling": (each(
        lambda x: F.interpolate(x, (3, 11), mode="bilinear", antialias=True),
        lambda x: F.interpolate(x, scale_factor=0.6, mode="bicubic", antialias=True),
        lambda x: F.pad(x, (2, 1, 0, 3), "reflect"),
        lambda x: F.fold(F.unfold(x, 3, padding=1, stride=2), (7, 9), 3, padding=1, stride=2),
    ), IMAGE),
    "attention": (each(
        lambda q, k, v: attention(q, k, v, is_causal=True, enable_gqa=True),
        lambda q, k, v: attention(q[:, :2], k, v, X > 0, scale=0.3),
    ), r(2, 4, 5, 8), r(2, 2, 7, 8), r(2, 2, 7, 8)),
    "embeddings": (each(
        lambda x, i, at: F.embedding(i, x, padding_idx=2),
        lambda x, i, at: F.embedding_bag(i, x, at, mode="mean", padding_idx=2),
        lambda x, i, at: F.embedding_bag(i, x, at, mode="max"),
        lambda x, i, at: F.embedding_bag(i, x, at, mode="sum", per_sample_weights=x[0]),
        lambda x, i, at: F.embedding_bag(i[:6].view(2, 3), x, mode="mean", padding_idx=4),
    ), X, ENTRIES, OFFSETS),
    "writes": (each(
        lambda x, i: x.index_add(1, i, x.flip(0), alpha=2),
        lambda x, i: x.index_put((i - 5, i.flip(0)), x[0], accumulate=True),
        lambda x, i: x.index_copy(1, i[:2], x[:, 5:]),
        lambda x, i: x.index_fill(0, i[:2] - 3, 2.0),
        lambda x, i: x.scatter_add(0, i[None], x[:1]),
        lambda x, i: x.masked_scatter(x > 0, x * 2),
        lambda x, i: x.topk(3).values,
    ), X, ENTRIES),
}

VALUES = {
    "scatter_reduce": (lambda x, i, y: [
        x.scatter_reduce(1, i, y, reduction, include_self=include)
        for reduction in REDUCTIONS for include in (True, False)
    ], X[:2], n(0, 6, 2, 9), r(3, 9)),
    "integer_mean": (
        lambda x, i: x.scatter_reduce(0, i, -i, "mean"), n(-9, 9, 5), ENTRIES,
    ),
    "masks": (each(
        lambda x, m: assigned(x, x > 0, 3.0),
        lambda x, m: assigned(x, m, x[0]),
        lambda x, m: assigned(x, m, x[:3] * 2),
        lambda x, m: x.index_put((m,), x[1], accumulate=True),
    ), X, torch.tensor([True, False, True, True, False])),
    "apart_indices": (
        lambda x, i: assigned(x, (slice(None), i, slice(None), i + 3), x[0, :2, None, :, 0]),
        IMAGE, torch.tensor([3, -4]),
    ),
    "order": (each(
        lambda x: x.sort(stable=True),
        lambda x: x.sort(dim=1, descending=True, stable=True),
        lambda x: x.median(1),
        lambda x: x.nanmedian(1),
        lambda x: x[:1].mode(),
        lambda x: x.kthvalue(2).values,
    ), TIES),
    "searches": (each(
        lambda x, s: torch.bucketize(x, s),
        lambda x, s: torch.searchsorted(s.expand(2, 4).contiguous(), x, right=True),
        lambda x, s: torch.histc(x[0], 3),
        lambda x, s: torch.histc(torch.arange(49.0), 49, 0, 48),
    ), TIES, torch.tensor([0.0, 2, 2, 3])),
    "grid_sample": (lambda x, grid: [
        F.grid_sample(x, grid, mode, padding, align) for mode, padding, align in (
            ("bilinear", "zeros", False), ("nearest", "border", True),
            ("bicubic", "reflection", False),
        )
    ], IMAGE, r(2, 3, 5, 2)),
    "an_infinity_stays_in_its_windows": (each(
        lambda x: F.adaptive_avg_pool2d(x, (3, 4)),
        lambda x: F.conv_transpose2d(x, torch.ones(4, 1, 3, 3), stride=2),
    ), assigned(IMAGE, (0, 0, 2, 2), math.inf)),
}

OUT_OF_RANGE = {
    "scatter_into_the_next_row": (lambda i: X.scatter(1, i[None], 1.0), 7),
    "scatter_reduce": (lambda i: X[0].scatter_reduce(0, i, X[1], "amax"), -1),
    "index_put": (lambda i: X.index_put((i * 0, i), X[0, :2]), 7),
    "index_add_negative": (lambda i: X.index_add(0, i, X[:2]), -1),
    "unpool_into_the_next_plane": (
        lambda i: F.max_unpool1d(X[:2, :2], i.expand(2, 2), 3), 6,
    ),
    "bag_entry": (lambda i: F.embedding_bag(i[None], X), 5),
    "bag_offset": (lambda i: F.embedding_bag(ENTRIES, X, i), 8),
}
# fmt: on


def values_and_gradients(function, args):
    args = [x.clone().requires_grad_(x.is_floating_point()) for x in args]
    results = tree_leaves(function(*args))
    seeded = torch.Generator().manual_seed(1)
    weights = [torch.randn(y.shape, generator=seeded) for y in results]
    return results, torch.autograd.grad(results, [x for x in args if x.requires_grad], weights)


@pytest.mark.parametrize("name", WITH_GRADIENTS)
def test_values_and_gradients_match_eager(name):
    function, *args = WITH_GRADIENTS[name]
    actual = values_and_gradients(compiled(function, strict=True), args)
    torch.testing.assert_close(actual, values_and_gradients(function, args), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", VALUES)
def test_values_match_eager(name):
    assert_matches_eager(*VALUES[name])


@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_an_index_out_of_range_raises(name, target):
    function, index = OUT_OF_RANGE[name]
    run = compiled(function, target=target)
    with pytest.raises(tilery.Error, match=r"(?i)index"):
        run(torch.tensor([0, index]))
    valid = torch.tensor([0, 4])
    torch.testing.assert_close(run(valid), function(valid))


def test_a_transposed_convolution_multiplies_no_inserted_zero():
    layer = nn.ConvTranspose2d(8, 6, 4, stride=2, padding=1, bias=False)
    report = assert_matches_eager(layer, r(1, 8, 5, 5))
    assert report["flops"] == 2 * 8 * 6 * 4 * 4 * 5 * 5


def test_batch_norm_and_relu_after_a_convolution_take_two_lane_steps():
    block = nn.Sequential(nn.Conv2d(8, 16, 3, bias=False), nn.BatchNorm2d(16), nn.ReLU())
    block[1].running_mean.uniform_(-1, 1)
    block = block.eval().bfloat16().requires_grad_(False)
    report = assert_matches_eager(block, torch.randn(1, 8, 10, 10).bfloat16(), tolerance=2e-2)
    assert report["counters"]["vector_lane_ops"] == 2 * 16 * 8 * 8  # a multiply-add and a maximum


def test_batch_norm_updates_its_running_statistics():
    eager, chip = nn.BatchNorm2d(4), nn.BatchNorm2d(4)
    run = compiled(chip, strict=True)
    for x in (IMAGE, IMAGE * 3 + 1):
        torch.testing.assert_close(values_and_gradients(run, [x]), values_and_gradients(eager, [x]))
    torch.testing.assert_close(chip.state_dict(), eager.state_dict())
