"""`tilery.jax.jit` and `estimate`: arguments, transformations, control flow and reports."""

import functools
import gc
import runpy
import subprocess
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tilery
from jax_support import assert_matches_jax, assert_same, normal, profiled

X, W = normal(4, 6), normal(6, 6) * 0.3


def layer(w, x):
    return jnp.tanh(x @ w)


def test_importing_tilery_imports_no_framework_and_a_missing_jax_is_named():
    script = """if True:
        import sys, tilery
        assert not {"jax", "torch"} & set(sys.modules)
        sys.modules["jax"] = None
        tilery.jax.jit(abs)
    """
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "tilery.jax needs JAX" in run.stderr


def test_pytrees_keywords_and_static_arguments(target):
    def function(tree, mode, *, scale, axis):
        total = tree["a"].sum(axis) * scale if mode == "sum" else -tree["a"]
        return {"total": total, "same": tree["b"], "none": None, "fixed": 3, "scale": scale + 1}

    statics = {"static_argnums": 1, "static_argnames": "axis"}
    ours, theirs = tilery.jax.jit(target=target, **statics)(function), jax.jit(function, **statics)
    for mode, axis in (("sum", 0), ("sum", 1), ("neg", 0)):
        args, kwargs = ({"b": (np.arange(3), [1.5]), "a": X}, mode), {"scale": 2.0, "axis": axis}
        actual = ours(*args, **kwargs)
        assert_same(actual, theirs(*args, **kwargs))
        assert actual["scale"].weak_type
        assert not actual["total"].weak_type


def test_each_shape_compiles_once_and_constants_stay_on_the_device():
    function = tilery.jax.jit(functools.partial(layer, jnp.asarray(W)))
    for rows, is_new in ((4, True), (7, True), (4, False), (7, False)):
        x = normal(rows, 6)
        y, report = profiled(function, x)
        assert_same(y, layer(W, x))
        assert (report["compile_seconds"] > 0) == is_new
        assert report["transfer_bytes"] == 2 * x.nbytes
        assert is_new or report["setup_runs"] == 0


def test_a_dropped_function_frees_its_constants():
    weight = jnp.asarray(W) + 1
    function, alive = tilery.jax.jit(functools.partial(layer, weight)), weakref.ref(weight)
    function(X)
    del function, weight
    gc.collect()
    assert alive() is None


def test_calls_from_several_threads():
    function, inputs = tilery.jax.jit(layer), [normal(4, 6, seed=i) for i in range(6)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(functools.partial(function, W), inputs))
    assert_same(results, [layer(W, x) for x in inputs])


@jax.custom_vjp
def reversed_gradient(x):
    return x


reversed_gradient.defvjp(lambda x: (x, None), lambda _, g: (-g,))


def nested(w, x):
    inner = tilery.jax.jit(jax.checkpoint(layer), target="cpu")
    return jax.nn.relu(reversed_gradient(jax.jit(layer)(w, inner(w, x)))).sum()


def test_transformations_inside(target):
    per_example = jax.vmap(jax.grad(nested), (None, 0))
    actual, report = profiled(tilery.jax.jit(per_example, target=target, strict=True), W, X)
    assert_same(actual, jax.vmap(jax.grad(plain_nested), (None, 0))(W, X))
    assert report["launches"] == 1


def plain_nested(w, x):
    return jax.nn.relu(reversed_gradient(layer(w, layer(w, x)))).sum()


def test_transformations_outside():
    def uses(function):
        return (
            jax.vmap(jax.value_and_grad(function, (0, 1)), (None, 0))(W, X),
            jax.grad(lambda w: function(w, X) ** 2)(W),
        )

    ours = tilery.jax.jit(plain_nested, strict=True)
    assert_same(uses(ours), jax.jit(lambda: uses(plain_nested))())
    _, report = profiled(uses, ours)
    assert (report["launches"], report["compile_seconds"]) == (4, 0)


def test_closing_over_a_traced_value():
    def loss(w, jit):
        return jit(lambda x: layer(w, x))(X).sum()

    assert_same(jax.grad(loss)(W, tilery.jax.jit), jax.grad(loss)(W, jax.jit))


def test_xla_around_the_chip_is_refused():
    with pytest.raises(tilery.Error, match="outermost"):
        jax.jit(tilery.jax.jit(layer))(W, X)


def recurrence(w, xs, reverse=False):
    def step(state, x):
        state = layer(w, state) + x
        return state, state.sum()

    state, sums = lax.scan(step, jnp.zeros(6), xs, reverse=reverse)
    return state.sum() + sums @ xs[:, 0]


def test_a_short_scan_and_its_gradient_are_one_launch(target):
    report = assert_matches_jax(jax.value_and_grad(recurrence, (0, 1)), W, X, target=target)
    assert report["launches"] == 1


def test_a_long_scan_is_one_launch_too(target):
    function, xs = functools.partial(recurrence, W, reverse=True), normal(210, 6)
    report = assert_matches_jax(function, xs, target=target, tolerance=1e-4)
    assert report["launches"] == 1
    if target == "sim":
        estimate = tilery.jax.estimate(function, xs)
        assert estimate.complete
        assert estimate.to_dict()["flops"] == report["flops"] == 2 * 210 * (6 * 6 + 1)
        assert estimate.cycles == pytest.approx(report["cycles"], rel=0.05)


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_the_host_steps_through_a_loop_that_the_chip_cannot_hold():
    def transforms(x):
        return lax.scan(lambda c, row: (jnp.fft.fft(c).real + row, c), x[0], x)

    actual, report = profiled(tilery.jax.jit(transforms), X)
    assert_same(actual, transforms(X), 1e-4)
    assert "fft" in report["host_ops"]

    # Counting by twos takes a flag, and each such loop three of the sequencer's twelve levels.
    def deep(x, depth=5):
        def step(state):
            return state[0] + 2, deep(state[1], depth - 1) if depth > 1 else layer(W, state[1])

        return lax.while_loop(lambda state: state[0] < 4, step, (0, x))[1]

    actual, report = profiled(tilery.jax.jit(deep, chip="tiny", target="sim"), X)
    assert_same(actual, deep(X), 1e-4)
    assert (report["complete"], report["flops"]) == (True, 2**5 * 2 * 4 * 6 * 6)
    assert report["launches"] > 1


def test_counted_loops_and_light_branches_are_one_launch(target):
    def function(x, which):
        total = lax.fori_loop(0, 4, lambda i, total: total * x[i - 1] + i, x[0])
        nothing = lax.scan(lambda c, row: (c + 1, row), 0, x[:0])
        chosen = lax.switch(which, [jnp.sin, jnp.negative, jnp.exp], total)
        return chosen, nothing, lax.platform_dependent(x, tpu=jnp.sin, default=jnp.cos)

    for which in (1, 9):
        assert assert_matches_jax(function, X, which, target=target)["launches"] == 1


def test_a_heavy_branch_runs_only_when_taken():
    def function(taken, x):
        return lax.cond(taken, layer, lambda w, x: -x, W, x)

    assert assert_matches_jax(function, True, X, target="sim")["flops"] == 2 * 4 * 6 * 6
    assert assert_matches_jax(function, False, X, target="sim")["flops"] == 0
    given = tilery.jax.estimate(function, (False, X))
    assert (given.complete, given.to_dict()["flops"]) == (True, 0)
    blind = tilery.jax.estimate(function, (jax.ShapeDtypeStruct((), bool), X))
    assert (blind.complete, blind.to_dict()["flops"]) == (False, 2 * 4 * 6 * 6)


def test_while_loops(target):
    def doublings(x, limit):
        return lax.while_loop(lambda s: s[1] < limit, lambda s: (s[0] + 1, s[1] * 2), (0, x))

    assert assert_matches_jax(doublings, 3.0, 20.0, target=target)["launches"] == 1
    starts = np.array([1, 30, 7], "f")
    assert_matches_jax(jax.vmap(doublings, (0, None)), starts, 20.0, target=target)
    assert not tilery.jax.estimate(doublings, (3.0, 20.0)).complete


def test_an_estimate_counts_the_steps_of_a_fori_loop():
    def powers(first, last, x):
        return lax.fori_loop(first, last, lambda i, y: y @ x / (i + 1), x)

    x = np.eye(4, dtype="f")
    for first, last in ((2, 7), (7, 2)):
        assert_matches_jax(powers, first, last, x, target="sim")
        estimate = tilery.jax.estimate(powers, (first, last, x)).to_dict()
        assert (estimate["complete"], estimate["flops"]) == (True, 2 * 4**3 * max(last - first, 0))


def spectrum(x):
    return jnp.abs(jnp.fft.rfft(x * 2)) + 1


def test_what_the_chip_lacks_runs_on_the_host_with_one_warning(target):
    function = tilery.jax.jit(spectrum, target=target)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        function(X[:2])
        actual, report = profiled(function, X)
    assert ["fft" in str(warning.message) for warning in seen] == [True]
    assert_same(actual, spectrum(X))
    assert (report["host_ops"], report["launches"]) == (["fft", "abs"], 2)
    assert not report["complete"]
    with pytest.raises(tilery.Error, match=r"strict.*fft.*no complex64"):
        tilery.jax.jit(spectrum, target=target, strict=True)(X)


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_effects_keep_their_order_and_dead_work_is_dropped():
    seen = []

    def function(x):
        jnp.fft.fft(x)
        jax.debug.callback(lambda v: seen.append(float(v)), x.sum() * 0, ordered=True)
        jax.debug.callback(lambda v: seen.append(float(v)), 1.0, ordered=True)

    _, report = profiled(tilery.jax.jit(function), X)
    jax.effects_barrier()
    assert (seen, report["host_ops"]) == ([0, 1], ["debug_callback"])


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_64_bit_types_are_never_narrowed_silently():
    with jax.enable_x64():
        function = tilery.jax.jit(lambda x: x + 1)
        assert function(np.array([2**-40])) == 1 + 2**-40
        assert_same(function(np.array([5])), jnp.array([6]))
        with pytest.raises(tilery.Error, match="cannot send 'x'"):
            function(np.array([2**40]))


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_random_integers_and_wide_constants_with_64_bit_types(target):
    def function(key, high):
        small = jax.random.randint(key, [5], -3, high), jax.random.choice(key, 9, [3])
        return small, jax.random.randint(key, [5], 0, 2**40), (high + 2**40) % 7

    with jax.enable_x64():
        args = jax.random.key(1), jnp.array(10)
        assert_same(tilery.jax.jit(function, target=target)(*args), function(*args))


def test_a_product_of_large_and_small_factors(target):
    def function(x):
        return x.prod(), jnp.ones(1).at[jnp.zeros(x.size, int)].multiply(x)

    x = np.array([1e20, 1e-20] * 8, np.float32)
    assert_same(tilery.jax.jit(function, target=target)(x), (jnp.float32(1), jnp.ones(1)))


def test_estimate_needs_no_values_and_gives_a_real_run_s_cycles():
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in (W, X)]
    estimate = tilery.jax.estimate(layer, shapes, chip="server")
    _, report = profiled(tilery.jax.jit(layer, chip="server"), W, X)
    assert estimate.complete
    assert estimate.cycles == report["cycles"] > 0
    assert [entry["name"] for entry in report["workload"]["inputs"]] == ["w", "x"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"chip": "nano"}, "nano"), ({"target": "gpu"}, "gpu"), ({"strict": "no"}, "strict")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(tilery.Error, match=message):
        tilery.jax.jit(layer, **options)


def test_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/jax/train.py"), run_name="__main__")
    assert "cycles" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_the_older_layout_of_random_bits_is_left_to_the_host():
    function, key = tilery.jax.jit(lambda key: jax.random.bits(key, (4,))), jax.random.key(0)
    for partitionable in (True, False):
        with jax.threefry_partitionable(partitionable):
            actual, report = profiled(function, key)
            assert_same(actual, jax.random.bits(key, (4,)))
        assert report["complete"] == partitionable


def test_an_estimate_sets_up_a_long_scans_weights_once():
    weight, x = jnp.eye(16), jnp.ones((4, 16))

    def estimate(length):
        def step(carry, _):
            return jnp.tanh(carry @ weight), None

        return tilery.jax.estimate(lambda x: jax.lax.scan(step, x, length=length)[0], (x,))

    short, long = estimate(600).to_dict(), estimate(1200).to_dict()
    assert long["flops"] == 2 * short["flops"]
    assert long["cycles"] == pytest.approx(2 * short["cycles"], rel=0.01)  # one launch's latency
    assert long["setup_cycles"] == short["setup_cycles"] > 0


@pytest.mark.parametrize("change", [0, -1])
def test_a_counter_stops_at_a_weakly_typed_bound_that_may_move(change):
    def count(x, bound):
        def step(state):
            return state[0] + 1, state[1] + change if change else state[1], state[2] * 1.5

        return lax.while_loop(lambda state: state[0] < state[1], step, (jnp.int32(0), bound, x))

    assert_matches_jax(count, jnp.ones(8), 6, target="sim")
