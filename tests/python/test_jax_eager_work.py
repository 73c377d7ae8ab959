"""A profile notices what JAX runs outside Tilery."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import tilery

W, X, SMALL = np.ones((256, 256), np.float32), np.ones((32, 256), np.float32), jnp.eye(2)
LAYER = tilery.jax.jit(lambda x: x @ W)


def beside_a_launch(work):
    with tilery.profile() as run:
        work(LAYER(X))
    return run.report.to_dict()


@jax.jit
def square(x):
    return x @ x


@pytest.mark.parametrize(
    ("work", "name"),
    [
        (lambda _: SMALL @ SMALL, "dot_general"),
        (lambda _: square(SMALL), "dot_general"),
        (lambda _: jax.grad(lambda x: square(x).sum())(SMALL), "dot_general"),
        (lambda _: jax.vmap(square)(SMALL[None]), "dot_general"),
        (lambda _: jnp.convolve(SMALL[0], SMALL[1]), "conv_general_dilated"),
        (lambda _: jnp.fft.fft(SMALL), "fft"),
        (lambda _: jax.lax.while_loop(lambda x: x < 9, lambda x: x * 2, 1), "mul"),
        (jax.nn.gelu, "tanh"),
    ],
)
def test_work_is_noticed_at_every_call(work, name):
    for _ in range(2):
        report = beside_a_launch(work)
        assert not report["complete"]
        assert f"jax.{name}" in report["host_ops"]
        work(LAYER(X))  # this fills JAX's fast path


def test_a_scan_counts_each_step():
    report = beside_a_launch(lambda y: jax.lax.scan(lambda x, _: (x @ W, None), y, length=3))
    assert f"jax.dot_general x3 ({3 * report['flops']:,} flops)" in report["notes"][0]


def test_drawing_moving_and_choosing_leave_a_report_complete():
    def glue(y):
        key, _ = jax.random.split(jax.random.key(0))
        jnp.concatenate([jax.random.normal(key, y.shape), y[::-1]]).astype(jnp.bfloat16)
        return jax.random.categorical(key, y / 0.7)

    report = beside_a_launch(glue)
    assert report["complete"], report["notes"]
    assert "jax.argmax" in report["notes"][0]


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_a_host_primitive_is_named_once():
    with tilery.profile() as run:
        tilery.jax.jit(lambda x: jnp.linalg.cholesky(x @ x))(SMALL)
    report = run.report.to_dict()
    assert (report["host_ops"], report["unseen_work"]) == (["cholesky"], False)


def test_nothing_is_traced_again_and_flax_keeps_its_state():
    traces, norm = [], nnx.BatchNorm(256, momentum=0.5, rngs=nnx.Rngs(0))
    double = jax.jit(lambda x: traces.append(x) or 2 * x)
    double(SMALL)
    with jax.debug_nans(True):
        report = beside_a_launch(lambda y: (double(SMALL), norm(y)))
    assert len(traces) == 1
    assert not report["complete"]
    np.testing.assert_array_equal(norm.mean[...], 128)


def test_another_version_of_jax_is_left_alone(monkeypatch):
    monkeypatch.setattr(jax, "__version__", "0.4.30")
    report = beside_a_launch(lambda _: SMALL @ SMALL)
    assert report["host_ops"] == []
    assert "JAX 0.4.30 is not watched" in report["notes"][0]
