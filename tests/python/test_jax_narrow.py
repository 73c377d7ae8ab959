"""JAX's types of 8 bits and fewer, against JAX on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tilery
from jax_support import assert_matches_jax, assert_same, normal, profiled
from support import memory_bytes, product_types

FP8 = [jnp.float8_e4m3fn, jnp.float8_e5m2]
FOUR_BITS = [jnp.int4, jnp.uint4, jnp.float4_e2m1fn]
TYPES = [*FP8, *FOUR_BITS, jnp.float8_e8m0fnu]


def every(dtype):
    return np.arange(16 if dtype in FOUR_BITS else 256, dtype=np.uint8).view(dtype)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_conversion(dtype):
    def convert(narrow, wide, whole):
        widened = narrow.astype(jnp.float32), narrow.astype(jnp.int8), narrow.astype(bool)
        return *widened, wide.astype(dtype), whole.astype(dtype), narrow[::-1]

    wide = np.arange(2**16, dtype=np.uint16).view(jnp.bfloat16).astype(np.float32)
    wide = wide[(wide == 0) | ~(abs(wide) < 2.0**-126)]  # XLA flushes subnormals
    narrow = every(dtype)[1:] if dtype == jnp.float8_e8m0fnu else every(dtype)
    if dtype == jnp.float4_e2m1fn:  # which has no NaN
        wide = wide[~np.isnan(wide)]
        narrow = narrow[abs(narrow) < 6]  # XLA takes 6 for infinity on the way to an integer
    assert_matches_jax(convert, narrow, wide, np.arange(-600, 600), target="sim", tolerance=0)


@pytest.mark.parametrize("dtype", [*FP8, *FOUR_BITS])
def test_arithmetic_rounds_wraps_and_overflows_as_in_jax(dtype, target):
    def compute(a, b):
        chosen = jnp.where(a < b, a, jnp.ones_like(a))
        return a + b, a * b, lax.max(a, b), chosen, jnp.pad(a, 1), a[jnp.array([3, 1])]

    a, b = (x.ravel() for x in np.meshgrid(every(dtype), every(dtype)[::3]))
    assert_matches_jax(compute, a, b, target=target, tolerance=0)


@pytest.mark.parametrize("dtype", [FP8[0], *FOUR_BITS])
def test_updates_lookups_and_loops(dtype):
    def compute(table, rows):
        last, _ = lax.scan(lambda most, row: (lax.max(most, row), None), table[0], table)
        return last, table.at[1].set(table[2]), table[rows], table.max(0), jnp.argmax(table, 1)

    table = np.round(abs(normal(4, 8)) * 2).clip(0, 4).astype(dtype)
    assert_matches_jax(compute, table, np.array([3, 0]), target="sim", tolerance=0)


@pytest.mark.parametrize(
    ("left", "right", "result", "matrix_type"),
    [
        (FP8[0], FP8[0], jnp.float32, "fp8"),
        (FP8[0], FP8[0], FP8[0], "fp8"),
        (FP8[0], FP8[1], jnp.float32, "bf16"),
        (jnp.bfloat16, FP8[0], jnp.bfloat16, "bf16"),
        (jnp.int4, jnp.int4, jnp.int32, "int8"),
        (jnp.int8, jnp.int4, jnp.int32, "int8"),
        (jnp.float4_e2m1fn, jnp.float4_e2m1fn, jnp.float32, "bf16"),
    ],
)
def test_products(left, right, result, matrix_type):
    a, b = (np.round(normal(32, 64, seed=i) * 2).clip(-4, 4) for i in (0, 1))
    chip = tilery.Chip.load("edge").replace({"core.matrix.types": "fp32,bf16,int8,fp8"})
    product = tilery.jax.jit(
        lambda a, b: lax.dot(a, b.T, preferred_element_type=result), chip=chip, strict=True
    )
    actual, report = profiled(product, a.astype(left), b.astype(right))
    assert_same(actual, jnp.asarray(a @ b.T).astype(result), 0)
    assert product_types(report) == {matrix_type}


@pytest.mark.parametrize("dtype", [FP8[0], *FOUR_BITS])
def test_a_narrow_weight(dtype):
    codes = jnp.asarray(np.round(abs(normal(512, 1024)) * 2).clip(0, 4).astype(dtype))
    scales = jnp.asarray(2 ** np.round(normal(512, 32, 1)), jnp.bfloat16)

    def layer(x):
        weight = codes.astype(x.dtype).reshape(512, 32, 32) * scales
        return lax.dot(x, weight.reshape(512, 1024).T, preferred_element_type=jnp.float32)

    x = jnp.asarray(normal(1, 1024), jnp.bfloat16)
    report = assert_matches_jax(layer, x, target="sim", tolerance=1e-3)
    bits = 4.5 if dtype in FOUR_BITS else 8.5
    assert bits < 8 * memory_bytes(report) / codes.size < bits + 0.4


def test_what_depends_on_a_width_is_left_to_the_host():
    with pytest.raises(tilery.Error, match="lacks it for int4"):
        tilery.jax.jit(jax.lax.clz, strict=True)(every(jnp.int4))
