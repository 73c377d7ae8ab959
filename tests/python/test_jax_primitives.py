"""Each family of JAX's primitives against XLA on the CPU."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random
from jax.scipy import special

import tilery
from jax_support import assert_same, normal, profiled

X, Y, CUBE = normal(4, 6), normal(4, 6, seed=1), normal(3, 4, 5)
IMAGE = normal(2, 7, 6, 4)
ODD = np.array(
    [0, -0.0, 0.5, -0.5, 1.5, 2.5, 300, -300, 7e4, 3e9, 5e9, np.inf, -np.inf, np.nan], "f"
)
WILD = np.array([2, -1, 9, 0, -7, 2], np.int32)  # repeated, negative and out of range
KEY = random.key(7)


def edges(dtype):
    """Every pair of awkward integers."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = np.array([0, 1, 3, 7, 8, 33, high // 2 + 1, high - 1, high, low, low // 9], dtype)
    return np.meshgrid(values, values)


def integers(a, b):
    binary = (lax.add, lax.mul, lax.div, lax.rem, lax.max, lax.lt, lax.ge, lax.bitwise_xor)
    shifts = (lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic)
    unary = (lax.sign, lax.population_count, lax.clz, jnp.float32, jnp.int32, jnp.uint8)
    along = (jnp.max, jnp.argmax, jnp.sort, lax.cummin, jnp.bitwise_or.reduce)
    return (
        [f(a, b) for f in (*binary, *shifts)],
        [f(a) for f in unary],
        [f(a, axis=1) for f in along],
        (a >> 3, a**3, a @ b),
    )


def gradient(function):
    """Of a sum in which every result counts differently, with the results."""

    def both(*args):
        result, pull = jax.vjp(function, *args)
        return result, pull(jnp.cos(jnp.arange(result.size, dtype="f")).reshape(result.shape))

    return both


def convolution(**settings):
    numbers = ("NHWC", "HWIO", "NHWC")
    return gradient(
        lambda x, w: lax.conv_general_dilated(x, w, dimension_numbers=numbers, **settings)
    )


def pool(x, initial=-np.inf, operation=lax.max, **dilations):
    padding = ((0, 0), (1, 1), (0, 1), (0, 0))
    return lax.reduce_window(
        x, initial, operation, (1, 3, 2, 1), (1, 2, 1, 1), padding, **dilations
    )


def scatters(x, i, mode):
    at, rows = x.at[i], jnp.arange(36.0).reshape(6, 6) / 9 - 2
    combined = [f(rows, mode=mode) for f in (at.add, at.subtract, at.mul, at.min, at.max)]
    return combined, x.at[i[:4], 1:3].set(5.0, mode=mode), x.at[i, i[::-1]].add(1.0, mode=mode)


def draws(key):
    a, b, c = random.split(key, 3)
    return (
        random.bits(a, (3, 5)),
        random.uniform(random.fold_in(b, 9), (7,), jnp.bfloat16),
        random.normal(c, (9,)),
    )


CASES = {
    "angles": (lambda x: [f(x * 0.3) for f in (jnp.tan, jnp.arcsin, jnp.arccos, jnp.arctan)], X),
    "hyperbolic": (lambda x: [f(x * 0.3) for f in (jnp.sinh, jnp.cosh, jnp.asinh, jnp.atanh)], X),
    "powers": (lambda x: [f(x) for f in (jnp.exp2, jnp.cbrt, jax.nn.sigmoid, jax.nn.softplus)], X),
    "special": (
        lambda x: [f(x) for f in (special.erfc, special.gammaln, special.digamma, special.i0e)],
        abs(X) + 0.1,
    ),
    "binary": (
        lambda x, y: (x % y, jnp.arctan2(x, y), abs(x) ** y, x**-2, x**0, x.clip(-1, y)),
        X,
        Y,
    ),
    "rounding": (
        lambda x: [
            f(x) for f in (lax.round, jnp.round, jnp.ceil, lax.sign, jnp.isfinite, jnp.signbit)
        ],
        ODD,
    ),
    "conversions": (
        lambda x: [
            x.astype(t) for t in ("int8", "uint8", "uint16", "int32", "uint32", "bool", "float16")
        ],
        ODD,
    ),
    **{name: (integers, *edges(name)) for name in ("int32", "uint32", "uint16", "int8", "uint8")},
    "views": (
        lambda x: (
            x[::-1, 1:, ::2].T,
            jnp.tile(x, (2, 1, 2)),
            jnp.split(x, [1, 3], 1),
            jnp.stack(jnp.unstack(x, axis=1), 2),
            lax.reshape(x, (5, 12), (2, 0, 1)),
            jnp.tril(x),
        ),
        CUBE,
    ),
    "empty": (lambda x: (x[:0].sum(0), x[:0] + 1, x[:0].T @ x[:0], x[:0].max(0, initial=-1)), X),
    "pad": (
        lambda x: [lax.pad(x, fill, ((1, -1, 2), (-2, 3, 1))) for fill in (7.0, x[0, 0])],
        X,
    ),
    "reductions": (
        lambda x: (x.prod((0, 2)), x.var(1), x.argmin(1), (x > 0).all(0), (x > 1).any(), x.min()),
        CUBE,
    ),
    "reduce": (lambda x: (lax.reduce(x, 0.5, lax.max, (0,)), lax.reduce(x, 1.0, lax.mul, (1,))), X),
    "argmax of NaN": (lambda x: (x.argmax(), x[:-1].argmin()), ODD),
    "cumulative": (
        lambda x: [
            f(x, 1, reverse)
            for f in (lax.cumsum, lax.cumprod, lax.cummax, lax.cumlogsumexp)
            for reverse in (False, True)
        ],
        X,
    ),
    "einsum": (gradient(functools.partial(jnp.einsum, "abc,cda->dab")), CUBE, normal(5, 2, 3)),
    "narrow products": (
        lambda a, x: (
            jnp.matmul(a, a.T, preferred_element_type="int32"),
            jnp.matmul(x, x.T, preferred_element_type="float32"),
            (a > 0) @ (a < 0).T,
        ),
        (X * 40).astype("int8"),
        X.astype(jnp.bfloat16),
    ),
    "strided convolution": (
        convolution(window_strides=(2, 1), padding="SAME"),
        IMAGE,
        normal(3, 2, 4, 5),
    ),
    "grouped convolution": (
        convolution(window_strides=(1, 2), padding="VALID", feature_group_count=2),
        IMAGE,
        normal(2, 3, 2, 6),
    ),
    "dilated convolution": (
        convolution(
            window_strides=(1, 1),
            padding=((2, -1), (1, 1)),
            lhs_dilation=(2, 1),
            rhs_dilation=(1, 2),
        ),
        IMAGE,
        normal(3, 2, 4, 3),
    ),
    "max pool": (gradient(pool), IMAGE.round()),
    "sum pool": (gradient(lambda x: pool(x, 0.0, lax.add, window_dilation=(1, 1, 2, 1))), IMAGE),
    "other pools": (
        lambda x: (
            pool(x, np.inf, lax.min, base_dilation=(1, 2, 1, 1)),
            pool(x, 0.5),
            jax.jvp(pool, (x,), (x * x,)),
        ),
        IMAGE,
    ),
    "dynamic slices": (
        lambda x, i: [
            (lax.dynamic_slice(x, at, (2, 4, 3)), lax.dynamic_update_slice(x, -x[1:, :, :2], at))
            for at in ((i[0], i[1], i[3]), (1, 0, i[2]), (7, 0, 1))
        ],
        CUBE,
        WILD,
    ),
    "gather": (
        lambda x, i: (
            [x.at[:, i].get(mode=mode) for mode in (None, "clip", "fill")],
            x[i, 1:3, i[::-1]],
            jnp.take(i, i),
            jnp.take(x, i.astype("uint32"), 2, fill_value=3),
            jnp.take_along_axis(x, jnp.argmax(x, 1, keepdims=True), 1),
            jax.vmap(lambda row, at: lax.dynamic_slice(row, (at, 1), (2, 3)))(x, i[:3]),
        ),
        CUBE,
        WILD,
    ),
    "gradient of gather": (gradient(lambda x: x[:, WILD % 4, 1:4]), CUBE),
    "scatter that drops": (functools.partial(scatters, mode="drop"), X, WILD),
    "scatter of nothing": (
        lambda x, i: [x.at[j].set(-x) for j in (i + 99, i.at[0].add(9))],
        X,
        WILD[:4],
    ),
    "scatter that clips": (functools.partial(scatters, mode="clip"), X, WILD),
    "sort": (
        lambda x, odd: (
            jnp.argsort(odd),
            lax.sort((x.round(), -x, x), num_keys=2),
            lax.top_k(x.round(), 3),
        ),
        X,
        ODD,
    ),
    "top_k of zeros and NaN": (lambda x: lax.top_k(x, len(x)), np.append(-ODD, ODD)),
    "gradient of sort": (gradient(lambda x: jnp.sort(x, 0)), X),
    "searchsorted": (lambda x: jnp.searchsorted(jnp.sort(x[0]), x[1]), X),
    "random": (draws, KEY),
    "random from raw keys": (lambda key: random.randint(key, (6,), -3, 1000), random.PRNGKey(1)),
    "keys": (lambda seed: jax.vmap(random.split)(random.split(random.key(seed)))[::-1, 1], -5),
}


@functools.cache
def expected(name):
    function, *args = CASES[name]
    return jax.jit(function)(*args)


@pytest.mark.parametrize("name", CASES)
def test_primitives(name, target):
    function, *args = CASES[name]
    actual, report = profiled(tilery.jax.jit(function, target=target, strict=True), *args)
    assert_same(actual, expected(name))
    assert report["complete"]
