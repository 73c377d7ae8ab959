"""Weights that stay in shared SRAM, and chips without DRAM, from PyTorch and the commands."""

import json

import pytest
import torch
from torch import nn

import tilery
from tilery._cli.main import main

NO_DRAM = ["--chip", "server", "--set", "dram.channels=0"]
SMALL_LLAMA = {
    "model_type": "llama",
    "hidden_size": 512,
    "intermediate_size": 1024,
    "num_attention_heads": 8,
    "num_hidden_layers": 2,
    "vocab_size": 1024,
}


def mlp(width, layers):
    torch.manual_seed(0)
    pairs = [(nn.Linear(width, width), nn.ReLU()) for _ in range(layers)]
    return nn.Sequential(*(module for pair in pairs for module in pair)).eval()


@pytest.fixture
def llm(tmp_path, capsys):
    path = tmp_path / "config.json"
    path.write_text(json.dumps(SMALL_LLAMA))

    def call(*flags):
        lengths = ["--input-tokens", "256", "--output-tokens", "2"]
        assert main(["llm", str(path), *lengths, *flags, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return call


@pytest.mark.parametrize("keys", [{}, {"dram.channels": 0}])
@torch.no_grad()
def test_a_model_that_fits_reads_no_weights_from_dram(keys):
    chip, model, x = tilery.Chip.load("server").replace(keys), mlp(256, 6), torch.randn(4, 256)
    fast = torch.compile(model, backend="tilery", options={"chip": chip})
    fast(x)
    with tilery.profile() as run:
        torch.testing.assert_close(fast(x), model(x))
    assert run.report.to_dict()["dram_bytes"] < 256 * 256 * 4


def test_both_phases_of_a_small_language_model_keep_their_weights(llm):
    result = llm("--chip", "server")
    matrices = 2 * 2 * (4 * 512 * 512 + 3 * 512 * 1024)
    for phase in ("prefill", "decode"):
        assert result[phase]["sram_weight_bytes"] > matrices
        assert result[phase]["dram_bytes"] < matrices / 4
        assert result["roofline"][phase]["roofline_seconds"] < result["roofline"][phase]["seconds"]
    # With room for one copy, decoding has it.
    result = llm("--chip", "server", "--set", "shared_sram.reserved=44 MiB")
    assert (
        result["decode"]["dram_bytes"] < matrices / 4 < matrices < result["prefill"]["dram_bytes"]
    )


@pytest.mark.long
def test_a_chip_without_dram_is_filled_priced_and_plotted(llm, tmp_path):
    result = llm(*NO_DRAM, "--batch", "max", "--html", str(tmp_path / "page.html"))
    assert 0.8 * 2**26 < result["memory"]["total"] <= result["memory"]["capacity"] == 2**26
    assert result["decode"]["dram_bytes"] == 0
    assert result["cost"]["build_usd"] < 1000  # the preset's HBM alone costs $720
    assert "of its shared SRAM" in (tmp_path / "page.html").read_text()


def test_a_model_that_does_not_fit_the_sram_is_refused(capsys):
    assert main(["llm", "llama3-8b", *NO_DRAM]) != 0
    assert "does not fit the shared SRAM" in capsys.readouterr().err
    with torch.device("meta"):
        model, x = mlp(4096, 2), torch.empty(1, 4096)
    with pytest.raises(tilery.Error, match="shared SRAM"):
        tilery.estimate(model, (x,), chip=tilery.Chip.load("server").replace({"dram.channels": 0}))
