"""The compiler's options, `--explain` and mappings files, from Python and the command."""

import json
import re

import jax.numpy as jnp
import pytest
import torch

import tilery
from support import ROOT, compiled, native_tool, profiled
from tilery._cli.main import main

TWO_GRAPHS = f"{ROOT}/tests/python/sample_models.py:two_graphs"
X = torch.arange(64.0).reshape(8, 8)


def square(x):
    return x @ x


@pytest.fixture
def estimate(capsys):
    def call(*flags, status=0):
        assert (
            main(["estimate", TWO_GRAPHS, "--chip", "tiny", "--json", *map(str, flags)]) == status
        )
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return call


def test_every_front_end_takes_the_options_and_uses_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILERY_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("TILERY_CACHE_MIB")
    options = {"compiler.effort": "high"}
    x = jnp.ones((8, 8))
    reports = [
        tilery.estimate(square, X, options=options).to_dict(),
        profiled(compiled(square, **options), X)[1],
        tilery.jax.estimate(square, x, options=options).to_dict(),
        profiled(tilery.jax.jit(square, options=options), x)[1],
    ]
    assert [report["workload"]["options"]["compiler.effort"] for report in reports] == ["high"] * 4
    assert [report["cache_hits"] for report in reports[2:]] == [0, 1]
    assert tilery.estimate(square, X, options=options).to_dict()["cache_hits"] == 1
    uncached = tilery.jax.estimate(square, x, options=options | {"compiler.cache": False})
    assert (uncached.to_dict()["cache_misses"], uncached.cycles) == (1, reports[2]["cycles"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compiler.effort": 3}, "normal, high or exhaustive, not '3'"),
        ({"compiler.efort": "high"}, "unknown option 'compiler.efort'"),
        ({"compiler.mappings": "absent"}, "cannot read the mappings file 'absent'"),
        ("high", "a dictionary"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tilery.Error, match=message):
        tilery.estimate(square, X, options=options)


def test_a_model_of_two_graphs_is_saved_edited_and_explained(estimate, tmp_path):
    path = tmp_path / "model.mappings"
    pinned = f"--set=compiler.mappings={path}"
    tuned = estimate("--set=compiler.effort=high", "--save-mappings", path)
    saved = path.read_text()
    assert len(re.findall("^graph ", saved, re.MULTILINE)) == 2
    assert estimate(pinned)["cycles"] == tuned["cycles"]

    head = saved[: saved.rindex("\nkernel ")]
    path.write_text(f"{head}\nkernel contract_0\n  map tile=4x8x16\n")
    explanation = estimate(pinned, "--explain", "2:contract_0")
    assert explanation["chosen"]["maps"][0].startswith("tile=4x8x16 ")
    assert explanation["flops"] == 2 * 16 * 48 * 16
    # tiny multiplies 16 pairs of fp32 a cycle.
    assert explanation["roofline"]["cycles"] == pytest.approx(16 * 48)
    assert explanation["roofline"]["reached"] == pytest.approx(16 * 48 / explanation["cycles"])
    assert explanation["traffic"]["dram"]["simulated"] >= 4 * (16 * 48 + 48 * 16 + 16 * 16)
    assert (
        explanation["runners_up"][0]["predicted_cycles"] < explanation["chosen"]["predicted_cycles"]
    )

    assert "2:contract_0" in estimate("--explain", "matmul", status=2)
    assert "model.mappings:3: no graph" in estimate(pinned, "--batch", 5, status=2)


def test_saved_mappings_serve_a_run_and_an_exported_graph(tmp_path, capsys):
    path = tmp_path / "mlp.mappings"
    pinned = f"--set=compiler.mappings={path}"
    assert main(["estimate", "mlp", "--save-mappings", str(path)]) == 0
    assert main(["run", "mlp", pinned]) == 0
    assert main(["export", "mlp", "-o", str(tmp_path)]) == 0
    assert "not have the graph" not in capsys.readouterr().out
    native_tool("tilery-cc", tmp_path / "model.graph", pinned, "-o", tmp_path / "a")


def test_mappings_saved_on_the_meta_device_serve_real_weights():
    """PyTorch gives batch norm other unused outputs there."""
    from tilery._frontends.torch.execution.estimator import Estimator
    from tilery._frontends.torch.whole_model import estimate_call

    def saved(device):
        with torch.device(device):
            model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8)).eval()
            x = torch.zeros(1, 3, 8, 8)
        runtime = Estimator(tilery.Chip.load("tiny"))
        estimate_call(model, (x,), {}, runtime)
        return runtime.native.mappings()

    assert saved("meta") == saved("cpu")


def test_an_edited_mappings_file_is_read_again(tmp_path):
    path = tmp_path / "square.mappings"
    path.write_text("tilery mappings 1\n")
    run = compiled(square, **{"compiler.mappings": path})
    graph = re.search(r"graph \w+", profiled(run, X)[1]["notes"][0])[0]
    path.write_text(f"tilery mappings 1\n{graph}\nkernel contract_0\nmap tile=3x4x5\n")
    result, report = profiled(run, X)
    assert report["kernels"][0]["mapping"].startswith("tile 3x4x(5)")
    assert torch.equal(result, square(X))


def test_the_roofline_of_attention_leaves_out_the_keys_that_it_skipped(report, tmp_path):
    model = tmp_path / "decode.py"
    model.write_text(
        "import torch\n"
        "class Decode(torch.nn.Module):\n"
        "    def forward(self, q, k, v, position):\n"
        "        mask = (torch.arange(2048) <= position).view(1, 1, 1, -1)\n"
        "        return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask)\n"
        "def build():\n"
        "    q, k, v = (torch.randn(1, 4, length, 64) for length in (1, 2048, 2048))\n"
        "    return Decode(), (q, k, v, torch.tensor([511]))\n"
    )
    explained = report("estimate", f"{model}:build", "--explain", "attention_1")
    # A quarter of the keys and values.
    assert explained["roofline"]["roofs"]["dram"]["amount"] == pytest.approx(2**20, rel=0.02)


def test_the_roofline_leaves_out_what_stays_in_the_scratchpads(report, tmp_path):
    model = tmp_path / "two.py"
    model.write_text(
        "import torch\n"
        "def build():\n"
        "    layers = torch.nn.Linear(64, 64), torch.nn.LayerNorm(64)\n"
        "    return torch.nn.Sequential(*layers), (torch.randn(512, 64),)\n"
    )
    norm = report("estimate", f"{model}:build")["kernels"][1]
    assert "input in the scratchpad" in norm["mapping"]
    roofs = report(
        "estimate", f"{model}:build", "--set=shared_sram.reserved=8MiB", "--explain", norm["name"]
    )["roofline"]["roofs"]
    assert roofs.get("shared_sram", {"amount": 0})["amount"] == 0


def test_a_chain_is_explained_by_the_name_of_either_of_its_kernels(report, tmp_path):
    model = tmp_path / "mlp.py"
    model.write_text(
        "import torch\n"
        "def build():\n"
        "    layers = torch.nn.Linear(96, 384), torch.nn.GELU(), torch.nn.Linear(384, 96)\n"
        "    return torch.nn.Sequential(*layers).bfloat16(), (torch.ones(16384, 96).bfloat16(),)\n"
    )
    for name in ("chain_0", "contract_0", "contract_1"):
        assert report("estimate", f"{model}:build", "--explain", name)["name"] == "chain_0"
