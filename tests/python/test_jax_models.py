"""Whole models against XLA on the CPU, in values and gradients."""

import functools

import jax
import jax.numpy as jnp
import pytest
from flax import linen as nn

import tilery
from jax_support import assert_same, normal, profiled


class Mlp(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(10)(nn.tanh(nn.Dense(24)(nn.relu(nn.Dense(32)(x)))))


class ConvNet(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.max_pool(nn.relu(nn.GroupNorm(2)(nn.Conv(8, (3, 3))(x))), (2, 2), (2, 2))
        x = nn.silu(nn.Conv(8, (3, 3), strides=2, feature_group_count=8)(x))
        x = nn.avg_pool(nn.Conv(12, (1, 1))(x), (2, 2))
        return nn.Dense(10)(x.reshape(len(x), -1))


class TransformerBlock(nn.Module):
    @nn.compact
    def __call__(self, x):
        mask = nn.make_causal_mask(x[..., 0])
        x += nn.MultiHeadDotProductAttention(4)(nn.LayerNorm()(x), mask=mask)
        return x + nn.Dense(x.shape[-1])(nn.gelu(nn.Dense(64)(nn.LayerNorm()(x))))


MODELS = {
    "mlp": (Mlp(), normal(8, 20)),
    "convnet": (ConvNet(), normal(2, 12, 12, 3)),
    "transformer": (TransformerBlock(), normal(2, 9, 32)),
}


@functools.cache
def problem(name):
    """A function that gives a loss, the outputs and all gradients; its arguments; JAX's answer."""
    model, x = MODELS[name]
    shapes, tree = jax.tree.flatten(jax.eval_shape(model.init, jax.random.key(0), x))
    params = tree.unflatten(normal(*s.shape, seed=i) * 0.3 for i, s in enumerate(shapes))

    def loss(params, x):
        y = model.apply(params, x)
        labels = jnp.arange(len(y))[:, None] % 10
        scores = jax.nn.log_softmax(y.reshape(len(y), -1))
        return -jnp.take_along_axis(scores, labels, 1).mean(), y

    function = jax.value_and_grad(loss, (0, 1), has_aux=True)
    return function, (params, x), jax.jit(function)(params, x)


@pytest.mark.parametrize("name", MODELS)
def test_values_and_gradients_match(name, target):
    function, args, expected = problem(name)
    actual, report = profiled(tilery.jax.jit(function, target=target, strict=True), *args)
    assert_same(actual, expected)
    assert report["complete"]
    assert report["launches"] == 1


def test_kernels_are_named_for_flax_modules():
    model, x = MODELS["mlp"]
    report = tilery.jax.estimate(model.apply, problem("mlp")[1]).to_dict()
    assert {f"Mlp/Dense_{i}" for i in range(3)} <= {k["source"] for k in report["kernels"]}
    assert report["flops"] == 2 * len(x) * (20 * 32 + 32 * 24 + 24 * 10)
