"""What the tests of the JAX front end share."""

import jax
import jax.numpy as jnp
import numpy as np

import tilery


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def profiled(function, *args, **kwargs):
    """The result of a call, and its report."""
    with tilery.profile() as run:
        result = function(*args, **kwargs)
    return result, run.report.to_dict()


def assert_same(actual, expected, tolerance=2e-5):
    """The same tree and types. Floats are close, and everything else is equal."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    leaves = zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True)
    for (path, got), wanted in leaves:
        where = jax.tree_util.keystr(path)
        assert isinstance(got, jax.Array), where
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), where
        if jnp.issubdtype(got.dtype, jax.dtypes.prng_key):
            got, wanted = jax.random.key_data(got), jax.random.key_data(wanted)
        if jnp.issubdtype(got.dtype, jnp.floating):
            got, wanted = np.asarray(got, np.float64), np.asarray(wanted, np.float64)
            np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=where)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=where)


def assert_matches_jax(function, *args, target, tolerance=2e-5):
    """Runs wholly on the chip, with the results of JAX on the CPU. Returns the report."""
    actual, report = profiled(tilery.jax.jit(function, target=target, strict=True), *args)
    assert_same(actual, jax.jit(function)(*args), tolerance)
    assert report["complete"]
    return report
