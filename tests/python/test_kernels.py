"""Hand-written kernels as custom operators. tests/compiler/end_to_end has their contract."""

import json
import re

import pytest
import torch

import tilery
from sample_kernels import AFFINE, Block, affine, product
from support import ROOT, assert_matches_eager, compiled, native_tool, profiled, unshared
from tilery._cli.main import main

BLOCK = f"{ROOT}/tests/python/sample_kernels.py:block"


def custom_kernels(report):
    return [kernel for kernel in report["kernels"] if kernel["name"].startswith("custom_")]


@pytest.mark.parametrize(("chip", "target"), [("edge", "sim"), ("tiny", "rtl")])
def test_kernels_run_among_the_compilers(chip, target):
    report = assert_matches_eager(Block(), torch.randn(7, 20), chip=chip, target=target)
    first, second = custom_kernels(report)
    assert first["name"].startswith("custom_affine")
    assert (first["flops"], second["flops"]) == (0, 2 * 7 * 24 * 5)
    assert 0 < first["cycles"] + second["cycles"] < report["cycles"]


def test_an_estimate_has_the_cycles_of_a_run():
    model, x = Block(), torch.randn(7, 20)
    run = profiled(compiled(model, chip=unshared("edge")), x)[1]
    estimate = tilery.estimate(model.to("meta"), x).to_dict()
    assert estimate["complete"]
    assert estimate["cycles"] == run["cycles"]


def test_shapes_types_strides_and_numbers_may_change():
    def function(x, scale, shift):
        return affine(x, scale, shift=shift)

    model = compiled(function, strict=True, chip="tiny")
    for arguments in [
        (torch.randn(3, 5), 2.0, 1),
        (torch.randn(9, 4).T, -1e-5, 2),
        (torch.randn(6, 2).bfloat16(), 0.5, -3),
        (torch.randn(0, 2), 0.5, 1),
    ]:
        torch.testing.assert_close(model(*arguments), function(*arguments))


def test_the_values_are_those_of_the_latest_kernel():
    model, x = compiled(lambda x: affine(x, 3.0, shift=1)), torch.arange(8.0)
    assert torch.equal(model(x), 3 * x + 1)
    try:
        tilery.register_kernel(affine, AFFINE.replace("fadd", "fsub"), flops=lambda x, *_, **__: 16)
        y, report = profiled(model, x)
    finally:
        tilery.register_kernel(affine, AFFINE)
    assert torch.equal(y, 3 * x - 1)
    assert report["flops"] == 16


def test_a_backward_pass_may_use_kernels():
    x = torch.randn(12, requires_grad=True)
    with tilery.profile() as run:
        compiled(lambda x: affine(x, 3.0).square().sum(), strict=True)(x).backward()
    torch.testing.assert_close(x.grad, 18 * x.detach())
    assert len(custom_kernels(run.report.to_dict())) == 2


def test_cpu_runs_the_body_and_says_so():
    x = torch.randn(5)
    with pytest.warns(UserWarning, match="tests.affine.*the target is 'cpu'"):
        y, report = profiled(compiled(lambda x: affine(x + 1, 2.0), target="cpu"), x)
    torch.testing.assert_close(y, 2 * (x + 1))
    assert report["host_ops"] == ["tests.affine.default"]
    assert not report["complete"]


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.ones(4, 16), "'product' on 'tiny': line 3: .*m \\* n \\* 4 <= accumulators_size"),
        (torch.ones(4, 2).half(), "line 7, on core 0: it copies arg0 as fp32, but that holds fp16"),
        (torch.ones(4, 2).double(), "the kernel of tests.product.default cannot run: .*float64"),
    ],
)
def test_a_kernel_that_does_not_suit_is_an_error(x, message):
    other = torch.ones(x.shape[1], x.shape[1] ** 3, dtype=x.dtype)
    with pytest.raises(tilery.Error, match=message):
        compiled(lambda a, b: product(a, b), chip="tiny")(x, other)


def test_what_cannot_have_a_kernel_is_refused():
    def define(name, schema, **options):
        options.setdefault("mutates_args", ())
        return torch.library.custom_op(f"tests::{name}", lambda *_: None, schema=schema, **options)

    fill = define("fill", "(Tensor(a0!) x) -> ()", mutates_args=["x"])
    pair = define("pair", "(Tensor x) -> (Tensor, Tensor)")
    for operator, code, message in [
        (torch.relu, "", "what torch.library.custom_op returns"),
        (fill, "", "changes an argument"),
        (pair, "", "returns one tensor"),
        (affine, b"", "not bytes"),
    ]:
        with pytest.raises(tilery.Error, match=message):
            tilery.register_kernel(operator, code)

    moded = define("moded", "(Tensor x, str mode) -> Tensor")
    moded.register_fake(lambda x, mode: torch.empty_like(x))
    for code, message in [("", "no name for mode='up'"), (lambda *_: 1, "must be a string")]:
        tilery.register_kernel(moded, code)
        with pytest.raises(tilery.Error, match=message):
            tilery.estimate(lambda x: moded(x, "up"), torch.ones(2))


def test_the_commands_carry_kernels(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["verify", BLOCK, "--chip", "tiny", "--json"]) == 0
    assert len(custom_kernels(json.loads(capsys.readouterr().out))) == 2
    assert main(["export", BLOCK, "-o", "."]) == 0
    native_tool("tilery-cc", "model.graph", "-o", "model.exe", "--set", "core.count=3")
    flags = "--tensors", "weights.safetensors", "inputs.safetensors", "--set", "core.count=3"
    native_tool("tilery-sim", "run", "model.exe", *flags, "--expect", "outputs.safetensors")


def test_a_kernel_is_explained_tuned_around_and_pinned(tmp_path, capsys):
    def estimate(*flags):
        assert main(["estimate", BLOCK, "--chip", "tiny", *map(str, flags)]) == 0
        return capsys.readouterr().out

    saved = tmp_path / "block.mappings"
    tuned = json.loads(
        estimate("--json", "--set", "compiler.effort=high", "--save-mappings", saved)
    )
    pinned = json.loads(estimate("--json", "--set", f"compiler.mappings={saved}"))
    assert pinned["cycles"] == tuned["cycles"]
    assert "matmul wait=s8" in estimate("--explain", custom_kernels(tuned)[1]["name"])


def test_the_manuals_kernels_run(monkeypatch, capsys):
    """One is in assembly and one from the C++ builder, and each checks itself against eager."""
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/kernels.md").read_text(), re.DOTALL)
    with tilery.profile() as run:
        exec("".join(blocks), {})
    names = [kernel["name"] for kernel in custom_kernels(run.report.to_dict())]
    assert names == ["custom_leaky_1", "custom_squared_relu_1"]
    assert "custom_leaky_1" in capsys.readouterr().out


@torch.library.custom_op("tests::count_up", mutates_args=())
def count_up(x: torch.Tensor, n: torch.Tensor) -> torch.Tensor:
    return x + n


def test_a_kernel_that_reads_its_loops_count_is_timed_only_with_values():
    count_up.register_fake(lambda x, n: torch.empty_like(x))
    tilery.register_kernel(
        count_up,
        """
        read dst=r10 address=arg1 bytes=4
        load signal=s8 global=arg0 size=8 global_stride=1 local_stride=1
        sync engine=vector wait=s8
        loop count=r10
        vector size=8 out_stride=1 inputs=1 in_stride=1 { v0 = fadd v0 1.0 }
        end
        sync engine=vector signal=s9
        store wait=s9 global=result size=8 global_stride=1 local_stride=1
        """,
    )
    inputs = torch.randn(8), torch.tensor([50], dtype=torch.int32)
    run = assert_matches_eager(lambda x, n: count_up(x, n), *inputs, chip="tiny")
    given = tilery.estimate(lambda x, n: count_up(x, n), inputs, chip="tiny")
    assert (given.complete, given.cycles) == (True, run["cycles"])
    shapes = [x.to("meta") for x in inputs]
    estimate = tilery.estimate(lambda x, n: count_up(x, n), shapes, chip="tiny")
    assert not estimate.complete
    assert "reads values" in str(estimate)
