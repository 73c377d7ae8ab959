"""Train a small network on the simulated chip, then time a larger one without running it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import tilery


def loss(params: Any, x: jax.Array, y: jax.Array) -> jax.Array:
    with jax.named_scope("hidden"):
        hidden = jax.nn.gelu(x @ params["hidden"])
    with jax.named_scope("head"):
        return jnp.mean((hidden @ params["head"] - y) ** 2)


@tilery.jax.jit(chip="edge")
def step(params: Any, x: jax.Array, y: jax.Array) -> tuple[Any, jax.Array]:
    value, gradients = jax.value_and_grad(loss)(params, x, y)
    return jax.tree.map(lambda p, g: p - 0.1 * g, params, gradients), value


rng = np.random.default_rng(0)
params = {"hidden": rng.normal(0, 0.25, (16, 64)), "head": rng.normal(0, 0.1, (64, 1))}
x = rng.normal(size=(32, 16))
y = np.sin(x[:, :1])

with tilery.profile() as run:
    for number in range(5):
        params, value = step(params, x, y)
        print(f"step {number}: loss {value:.4f}")
print(run.report)


def shaped(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.bfloat16)


large = {"hidden": shaped(512, 2048), "head": shaped(2048, 1)}
report = tilery.jax.estimate(step, (large, shaped(256, 512), shaped(256, 1)), chip="server")
print(f"A step of the larger network takes {report.cycles:,} cycles on server.")
