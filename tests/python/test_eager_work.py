"""A profile notices arithmetic that runs outside Tilery, and disturbs nothing in doing so."""

import contextlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack
from torch.utils.flop_counter import FlopCounterMode

import tilery
from support import compiled, on_host, profiled

LAYER, X, SMALL = nn.Linear(256, 256), torch.randn(32, 256), torch.eye(2) + 0.5


def on_chip(x):
    return LAYER(x)


def beside_a_launch(work, grad_mode=torch.no_grad):
    with grad_mode(), tilery.profile() as run:
        work(compiled(on_chip)(X))
    return run.report.to_dict()


def between_launches(work):
    layer = compiled(on_chip)
    return profiled(lambda: layer(work(layer(X))).argmax(-1))[1]


NEVER_GLUE = {
    "aten.mm": lambda: SMALL @ SMALL,
    "aten.bmm": lambda: torch.einsum("ij,jk", SMALL, SMALL),
    "aten.mv": lambda: SMALL @ SMALL[0],
    "aten.convolution": lambda: functional.conv1d(SMALL, SMALL[..., None]),
    "attention": lambda: functional.scaled_dot_product_attention(*[SMALL[None, None]] * 3),
    "aten._linalg_solve": lambda: torch.linalg.solve(SMALL, SMALL),
    "aten._fft": lambda: torch.fft.rfft(SMALL),
    "aten._cdist": lambda: torch.cdist(SMALL, SMALL),
}


@pytest.mark.parametrize("grad_mode", [torch.no_grad, torch.inference_mode])
def test_products_and_their_like_are_work_at_any_size(grad_mode):
    for name, work in NEVER_GLUE.items():
        report = beside_a_launch(lambda _, work=work: work(), grad_mode)
        assert (report["complete"], report["unseen_work"]) == (False, True), name
        assert any(name in operator for operator in report["host_ops"]), report["host_ops"]


def test_the_note_has_counts_and_flops():
    report = beside_a_launch(lambda y: LAYER(LAYER(y)))
    assert f"aten.addmm.default x2 ({2 * report['flops']:,} flops)" in report["notes"][0]


@pytest.mark.parametrize(
    ("work", "name"),
    [
        (functional.gelu, "aten.gelu.default"),
        (lambda y: functional.layer_norm(y, [256]), "aten.native_layer_norm.default"),
        (lambda y: y.index_put([torch.arange(32)], y, accumulate=True), "aten.index_put.default"),
        (on_host, "tests.on_host.default"),
    ],
)
def test_arithmetic_on_activations_is_work(work, name):
    report = between_launches(work)
    assert (report["complete"], report["host_ops"]) == (False, [name])


@pytest.mark.parametrize("grad_mode", [torch.no_grad, torch.inference_mode])
def test_moving_data_is_no_arithmetic(grad_mode):
    def move(y):
        y = torch.cat([y.T.contiguous().T, torch.randn_like(y), torch.randn(32, 256)])
        return torch.vstack([y[torch.arange(32)].bfloat16().reshape(-1).clone()] * 2).sum

    report = beside_a_launch(move, grad_mode)
    assert (report["complete"], report["notes"]) == (True, [])


def test_glue_is_only_listed():
    def glue(y):
        torch.multinomial((y / 0.7).softmax(-1), 1)
        return torch.where(y > 0, 0.0, -torch.inf), y[0, :4].sum()

    report = beside_a_launch(glue)
    assert (report["complete"], report["host_ops"]) == (True, [])
    (note,) = report["notes"]
    assert all(name in note for name in ("multinomial", "softmax", "aten.gt", "aten.sum"))


def test_a_choice_excuses_neither_many_passes_nor_large_scores():
    def many_passes(y):
        for _ in range(20):
            y = y.tanh()
        return y.argmax()

    assert beside_a_launch(many_passes)["host_ops"] == ["aten.tanh.default"]
    assert beside_a_launch(lambda y: functional.gelu(y).argmax(-1))["host_ops"] == [
        "aten.gelu.default"
    ]
    assert beside_a_launch(lambda y: (y.repeat(64, 1) > 0).sum(0))["host_ops"] == [
        "aten.sum.dim_IntList"
    ]
    assert beside_a_launch(lambda y: y.repeat(8, 1).argmax())["host_ops"] == ["aten.argmax.default"]
    assert beside_a_launch(lambda y: y.repeat(8, 1).long() * 3)["host_ops"] == ["aten.mul.Tensor"]


def test_the_verdict_is_for_the_block_so_far():
    layer = compiled(on_chip)
    with torch.no_grad(), tilery.profile() as run:
        layer(X)[:8].exp()
        early = run.report
        layer(X), layer(X)
    assert (early.complete, run.report.complete) == (False, True)
    assert run.report.to_dict() == run.report.to_dict()


@pytest.mark.parametrize("settings", [{}, {"foreach": True}, {"fused": True}, None])
def test_updating_a_parameter_is_work_at_any_size(settings):
    tiny = nn.Parameter(torch.ones(2))
    tiny.grad = torch.ones(2)
    if settings is None:
        report = beside_a_launch(lambda _: tiny.data.sub_(tiny.grad))
    else:
        report = beside_a_launch(lambda _: torch.optim.SGD([tiny], lr=1, **settings).step())
    assert tiny.tolist() == [0, 0]
    assert not report["complete"]
    assert "optimiser.step" in report["notes"][0]


@pytest.mark.long
def test_forgetting_the_back_end_is_work():
    activation = torch.compile(lambda y: y.sin())
    for _ in range(2):
        report = between_launches(activation)
        assert (report["complete"], report["host_ops"]) == (False, ["inductor"])


def test_an_eager_backward_pass_is_work():
    loss = LAYER(X).sum()
    report = beside_a_launch(lambda _: torch.autograd.grad(loss, LAYER.weight))
    assert "aten.mm.default" in report["host_ops"]


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_tilerys_own_work_and_tensors_without_values_are_not_noticed():
    run = compiled(lambda x: on_host(x.T + torch.rand(256, 32)).exp())
    _, report = profiled(lambda: (run(X), X.to("meta") @ X.T.to("meta")))
    assert (report["host_ops"], report["unseen_work"]) == (["tests.on_host.default"], False)


def test_a_profile_compiles_nothing_again():
    layer = compiled(on_chip)
    with torch.no_grad():
        expected = layer(X)
        with torch.compiler.set_stance("fail_on_recompile"):
            assert_close(profiled(layer, X)[0], expected, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:nothing ran")
@pytest.mark.parametrize(
    "context", [torch.enable_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_no_value_changes(context):
    block = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval()
    lstm, x, z = nn.LSTM(8, 8), torch.randn(2, 3, 8), torch.randn(4, 3, dtype=torch.complex64)

    def work():
        torch.manual_seed(0)
        with context():
            y = functional.dropout(block(x)).float()
            grads = torch.autograd.grad(y.sum(), block.linear1.weight) if y.requires_grad else ()
        with torch.inference_mode():
            return y, grads, lstm(x), torch.linalg.pinv(z), z.mH @ z, torch.fft.hfft(z)

    expected = work()
    with tilery.profile():
        actual = work()
    assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:nothing ran")
def test_autocast_still_reaches_inside_fused_layers_and_custom_operators():
    block = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval()

    @torch.library.custom_op("tests::squared", mutates_args=())
    def squared(x: torch.Tensor) -> torch.Tensor:
        return x @ x.mT

    x = torch.randn(1, 4, 8)
    with torch.no_grad(), torch.autocast("cpu"):
        expected = block(x), squared(x)
        with tilery.profile():
            assert_close((block(x), squared(x)), expected, rtol=0, atol=0)


def test_other_modes_and_profilers_work_inside_and_outside():
    layer = compiled(on_chip)
    with torch.no_grad(), tilery.profile() as outer:
        with torch.profiler.profile() as traced, tilery.profile() as first:
            layer(X)
        around, inside = FlopCounterMode(display=False), FlopCounterMode(display=False)
        with pytest.warns(match="nothing ran"), around, tilery.profile() as second, inside:
            SMALL @ SMALL
    assert traced.events()
    assert (around.get_total_flops(), inside.get_total_flops()) == (16, 16)
    assert first.report.complete
    for run in (second, outer):
        assert "aten.mm.default (16 flops)" in run.report.to_dict()["notes"][0]


def test_a_tensor_subclass_keeps_its_own_kernels():
    quantization = pytest.importorskip("torchao.quantization")
    layer = nn.Linear(256, 8)
    quantization.quantize_(layer, quantization.Int8WeightOnlyConfig())
    results = []
    report = beside_a_launch(lambda _: results.append(layer(X)), torch.inference_mode)
    assert_close(results[0], layer(X), rtol=0, atol=0)
    assert report["host_ops"] == ["aten.mm.default"]


@pytest.mark.filterwarnings("ignore:nothing ran")
def test_the_watch_ends_after_an_exception_or_out_of_order():
    with pytest.raises(RuntimeError, match="shapes"), tilery.profile():
        X @ X
    first, second = contextlib.ExitStack(), contextlib.ExitStack()
    early, late = first.enter_context(tilery.profile()), second.enter_context(tilery.profile())
    first.close()
    SMALL @ SMALL
    second.close()
    assert [run.report.to_dict()["host_ops"] for run in (early, late)] == [[], ["aten.mm.default"]]
    assert (_get_current_dispatch_mode_stack(), threading.getprofile()) == ([], None)


def test_a_thread_that_starts_in_the_block_is_watched():
    layer = compiled(on_chip)
    with tilery.profile() as run, ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: LAYER(layer(X))).result()
    report = run.report.to_dict()
    assert (report["host_ops"], len(report["notes"])) == (["aten.addmm.default"], 1)


def test_a_launch_from_an_older_thread_is_remarked_on():
    layer = compiled(on_chip)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        _, unwatched = profiled(lambda: pool.submit(layer, X).result())
        _, watched = profiled(lambda: pool.submit(profiled, lambda: LAYER(layer(X))).result())
    assert "a thread that started before" in unwatched["notes"][0]
    assert (watched["host_ops"], len(watched["notes"])) == (["aten.addmm.default"], 1)


def test_a_profile_imports_no_framework():
    program = """
import sys, tilery
with tilery.profile() as run:
    pass
assert not run.report.complete and not {"torch", "jax"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], check=True)
