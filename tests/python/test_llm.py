"""`tilery llm`: how near its estimate comes to the whole run, its memory, and the command."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch

import tilery
from llm_support import FAMILIES, llm_command, one_thread, write_config  # noqa: F401
from support import assert_matches_eager
from tilery._workloads.formats import NarrowTypes
from tilery._workloads.llm import capture, kv_cache, published, stepping
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.llm.estimate import estimate_llm
from tilery._workloads.llm.graphs import Graphs
from tilery._workloads.llm.programs import Programs
from tilery._workloads.quantise.model import quantise

EDGE, SERVER = tilery.Chip.load("edge"), tilery.Chip.load("server")
WIDTH, INNER, LAYERS, VOCABULARY = 512, 1024, 4, 1024
BATCH, PROMPT, ANSWER = 4, 96, 24
LAYER_MATRICES = 4 * WIDTH * WIDTH + 3 * WIDTH * INNER
TABLE = VOCABULARY * WIDTH
CACHE_BYTES = LAYERS * 2 * (PROMPT + ANSWER - 1) * WIDTH * 2  # of one sequence


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The arguments for a small Llama, whose graphs are captured once for all these tests."""
    folder = tmp_path_factory.mktemp("llm")
    sizes = {"hidden_size": WIDTH, "intermediate_size": INNER, "vocab_size": VOCABULARY}
    heads = {"num_attention_heads": 8, "num_key_value_heads": 8, "head_dim": 64}
    path = write_config(folder, "llama", num_hidden_layers=LAYERS, **sizes, **heads)
    with mock.patch.dict(os.environ, TILERY_CACHE_DIR=str(folder), TILERY_CACHE_MIB="64"):
        yield [path, f"--input-tokens={PROMPT}", f"--output-tokens={ANSWER}", f"--batch={BATCH}"]


def generate(path, batch, prompt, answer):
    """The reports of the prompts and of each later step: every layer, with weights and values."""
    model = capture.build(Decoder.find(path), torch.bfloat16)

    stepping.add_masking(model)

    def next_tokens(**arguments):
        return model(**arguments).logits[:, -1].argmax(-1, keepdim=True)

    cache = kv_cache.new_cache(model.config, prompt + answer - 1)
    tokens, reports = torch.randint(model.config.vocab_size, (batch, prompt)), []
    with torch.no_grad():
        model(**stepping.prefill_arguments(model, cache, tokens[:, :1]))
        reading, decoding = (
            torch.compile(next_tokens, backend="tilery", dynamic=False, options=options)
            for options in ({"compiler.pack_weights": False}, {})
        )
        for step in range(answer):
            if step:
                positions = torch.full((batch, 1), prompt + step - 1)
                arguments = stepping.decode_arguments(model, cache, tokens, positions)
            else:
                arguments = stepping.prefill_arguments(model, cache, tokens)
            with tilery.profile() as run:
                tokens = (decoding if step else reading)(**arguments)
            reports.append(run.report.to_dict())
    assert all(report["complete"] and report["launches"] == 1 for report in reports)
    return reports[0], reports[1:]


def test_the_estimate_is_within_1_percent_of_simulating_every_step(small, llm):
    estimate = llm(*small, "--json")
    prompts, steps = generate(small[0], BATCH, PROMPT, ANSWER)
    seconds = [step["end_to_end_seconds"] for step in steps]
    joules = sum(report["energy_joules"] for report in [prompts, *steps])
    assert seconds[-1] > 1.02 * seconds[0]  # so the growing context shows
    expected = {
        "time_to_first_token": prompts["end_to_end_seconds"],
        "time_per_token": sum(seconds) / len(seconds),
        "output_tokens_per_second": BATCH * ANSWER / (prompts["end_to_end_seconds"] + sum(seconds)),
        "joules_per_output_token": joules / (BATCH * ANSWER),
    }
    assert {key: estimate[key] for key in expected} == pytest.approx(expected, rel=0.01)
    assert estimate["prefill"]["tensor_bytes"] == prompts["tensor_bytes"]
    assert estimate["decode"]["held_bytes"] == steps[-1]["held_bytes"]
    assert any("the other 21 steps are interpolated" in note for note in estimate["notes"])


def test_flops_and_memory_are_those_worked_out_by_hand(small, llm):
    estimate = llm(*small, "--json")
    matrices, contexts = LAYERS * LAYER_MATRICES + TABLE, range(PROMPT + 1, PROMPT + ANSWER)
    flops = sum(2 * BATCH * (matrices + LAYERS * 2 * WIDTH * context) for context in contexts)
    assert estimate["decode"]["flops"] == pytest.approx(flops, rel=1e-9)
    assert estimate["decode"]["launches"] == ANSWER - 1
    parameters = matrices + TABLE + (2 * LAYERS + 1) * WIDTH
    assert estimate["workload"]["parameters"] == parameters
    needs = estimate["memory"]
    assert needs["weights"] == pytest.approx(2 * parameters, abs=256)  # and rotary frequencies
    assert needs["cache"] == BATCH * CACHE_BYTES
    assert 1 <= needs["prepared"] / (2 * matrices) < 1.1  # whole tiles
    (note,) = (x for x in estimate["notes"] if "second copy" in x)
    assert float(note.split(" takes ")[1].split()[0]) == pytest.approx(
        2 * matrices / 2**20, rel=0.1
    )
    # A step reads every weight but the table's other rows, and reads or writes all its cache.
    weights = 2 * (parameters - TABLE + BATCH * WIDTH)
    moved = sum(weights + BATCH * LAYERS * 4 * WIDTH * context for context in contexts)
    assert estimate["decode"]["tensor_bytes"] == pytest.approx(moved, rel=1e-4)
    for report in (estimate["prefill"], estimate["decode"]):
        assert sum(kernel["cycles"] for kernel in report["kernels"]) == report["cycles"]


def test_each_phase_is_beside_the_roofline_worked_out_by_hand(small, llm):
    estimate = llm(*small, "--json")
    prefill, decode = estimate["roofline"].values()
    chip, matrices = estimate["decode"]["chip"], LAYERS * LAYER_MATRICES
    # Attention adds a few percent to the one, and the cache's mean size is added to the other.
    multiplying = 2 * BATCH * PROMPT * matrices / chip["peak_flops"]["bf16"]
    cache = BATCH * LAYERS * 4 * WIDTH * (PROMPT + ANSWER / 2)
    reading = (ANSWER - 1) * (2 * (matrices + TABLE) + cache) / chip["dram_bandwidth"]
    assert (prefill["bound"], decode["bound"]) == ("matrix", "dram")
    assert 1 < prefill["roofline_seconds"] / multiplying < 1.05
    assert decode["roofline_seconds"] == pytest.approx(reading, rel=0.002)
    for phase in (prefill, decode):
        assert phase["seconds"] > phase["roofline_seconds"]
        assert phase["executed_flops"] >= phase["useful_flops"]
    assert decode["executed_bytes"] == pytest.approx(decode["useful_bytes"], rel=0.1)
    assert "decode. The rest" not in llm(*small)
    assert "limits prefill or decode" in llm(*small, "--set=launch_latency=1 ms")


@pytest.mark.long
def test_prompts_that_do_not_fill_their_launches_count_no_padding(tmp_path):
    path = write_config(tmp_path, "llama", num_hidden_layers=1)
    two, three = (tilery.llm(path, input_tokens=1024, output_tokens=1, batch=n) for n in (2, 3))
    assert 2 * three.prefill.to_dict()["flops"] == 3 * two.prefill.to_dict()["flops"]


@pytest.mark.long
def test_a_prompt_is_causal_where_the_cache_counts_its_own_tokens(tmp_path):
    mixer = {"mamba_d_ssm": 128, "mamba_n_heads": 4, "mamba_d_head": 32, "mamba_d_state": 16}
    path = write_config(
        tmp_path, "falcon_h1", **FAMILIES["llama"] | {"num_hidden_layers": 1} | mixer
    )
    prefill = tilery.llm(path, input_tokens=2048, output_tokens=1).prefill.to_dict()
    (attention,) = (x for x in prefill["kernels"] if x["name"].startswith("attention"))
    assert 0.5 < attention["flops"] / (4 * 2048**2 * 128) < 0.7


def test_tied_weights_stay_tied_as_int8():
    model = torch.nn.Sequential(*(torch.nn.Linear(8, 8, bias=False) for _ in range(3)))
    model[2].weight, x = model[0].weight, torch.randn(2, 8)
    expected = model(x)
    quantise(model, NarrowTypes("int8"))
    assert sum(x.nbytes for x in model.parameters()) == 2 * (8 * 8 + 8 * 4)
    torch.testing.assert_close(model(x), expected, atol=0.02, rtol=0)


def test_a_trace_names_the_launches_that_were_sampled(small, llm, tmp_path):
    with tilery.trace(tmp_path / "trace.json"):
        llm(*small)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = [event["name"] for event in events if "target" in event.get("args", {})]
    assert names[0] == f"prefill of {PROMPT} tokens"
    assert names[-1] == f"decode at {PROMPT + ANSWER - 1} tokens"


def test_the_price_covers_prefill_and_decode(small, llm):
    estimate = llm(*small, "--json", "--set", "cost.utilisation=0.5")
    dollars = estimate["prefill"]["cost"]["run_usd"] + estimate["decode"]["cost"]["run_usd"]
    key = "usd_per_million_output_tokens"
    assert estimate[key] == pytest.approx(1e6 * dollars / (BATCH * ANSWER), rel=1e-3)
    assert estimate["range"][key]["low"] < estimate[key] < estimate["range"][key]["high"]
    busy = llm(*small, "--json", "--set", "cost.utilisation=1")
    assert estimate[f"{key}_at_full_load"] == pytest.approx(busy[key])
    assert estimate["range"][f"{key}_at_full_load"] == pytest.approx(busy["range"][key])
    assert llm(*small, "--json", "--no-cost")[key] is None
    text = llm(*small, "--explain-cost", "--baseline-seconds=1", "--baseline-usd-per-hour=2")
    for words in ("time to first token", "at context 119", "break-even", "How the price is"):
        assert words in text
    for name in (key, f"{key}_at_full_load", "joules_per_output_token"):
        assert f"  {name} = " in text


def test_without_room_there_is_one_copy_of_the_weights(small, llm):
    tight = llm(*small, "--json", "--set", "dram.capacity=40 MiB")
    assert tight["memory"]["prepared"] < 2**20
    assert tight["memory"]["total"] <= tight["memory"]["capacity"] == 40 * 2**20
    assert tight["decode"]["workload"]["options"]["compiler.pack_weights"] == "false"


def test_a_model_that_does_not_fit_is_told_a_number_of_chips_that_does(small, llm):
    tight = [*small, "--set", "dram.capacity=16 MiB"]
    with mock.patch.object(Programs, "build", side_effect=AssertionError("it compiled")):
        message = llm(*tight, status=2)
    assert "MiB are missing" in message
    assert "It takes at least 2 chips" in message
    shared = llm(*tight, *message.rpartition(": ")[2].split(), "--json")
    assert shared["memory"]["cache"] == BATCH * CACHE_BYTES // 2
    assert shared["decode"]["num_chips"] == 2
    assert "Owning all 2 chips" in str(tilery.Report.from_dict(shared["decode"]))
    alone = llm(*small, "--json")["cost"]["baselines"]
    assert [(x["kind"], x["seconds"]) for x in shared["cost"]["baselines"]] == [
        ("roofline bound", x["seconds"]) for x in alone
    ]


@pytest.mark.long
def test_the_compiler_names_the_chips_if_only_the_workspace_does_not_fit(small, llm):
    needs = llm(*small, "--json")["memory"]
    room = (needs["weights"] + needs["cache"]) // 2**16 * 2**16 + 2**16
    assert "2 chips would do" in llm(*small, f"--set=dram.capacity={room} B", status=2)


def test_python_gives_what_the_command_prints(small, llm):
    lengths = {"input_tokens": PROMPT, "output_tokens": ANSWER, "batch": BATCH}
    result = tilery.llm(small[0], **lengths, options={"cost.utilisation": 0.5})
    assert f"{result}\n" == llm(*small, "--set=cost.utilisation=0.5")
    assert result.prefill.cycles + result.decode.cycles == result.whole.cycles
    with pytest.raises(tilery.Error, match=r"batch: 0 is not a whole number"):
        tilery.llm(Path(small[0]).parent, batch=0)


def test_a_second_run_imports_no_pytorch_and_simulates_again(small, llm):
    first = llm(*small, "--json")
    code = (
        "import sys; from tilery._cli.main import main; main(); assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", code, "llm", *small, "--json"]
    second = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert second["time_per_token"] == first["time_per_token"]
    assert (second["decode"]["cache_hits"], second["decode"]["cache_misses"]) == (2, 0)
    assert second["decode"]["simulate_seconds"] != first["decode"]["simulate_seconds"]


def test_an_edited_configuration_is_not_taken_from_the_cache(small, tmp_path):
    paths = (write_config(tmp_path, "gemma2", sliding_window=size) for size in (24, 32))
    assert [Graphs(path).outline.windows for path in paths] == [[24], [32]]


@pytest.mark.long
@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])  # whose matrices lie transposed
def test_int8_experts_give_eagers_logits(family, tmp_path):
    path = write_config(tmp_path, family, num_local_experts=32, num_hidden_layers=1)
    model, tokens = capture.build(Decoder.find(path), torch.float32), torch.randint(512, (1, 3))
    quantise(model, NarrowTypes("int8"))
    with torch.no_grad():
        assert_matches_eager(lambda x: model(x, use_cache=False).logits, tokens)


def test_published_results_are_printed_apart_from_simulated_ones(small, llm, monkeypatch):
    real = published.results
    monkeypatch.setattr(published, "results", lambda *given: real(8030261248, 128, 128, given[-1]))
    text = llm(*small, "--set=cost.gpu.h100.rent=7")
    assert re.findall(r"H100.* at (.*) an hour", text) == ["$7.00", "$7.00"]
    assert 'The type "mixed" is' in text
    rows = [line for line in text.splitlines() if line.startswith("  1 x ")]
    assert re.search(r"\$[\d.]+ \(\$[\d.]+ to \$[\d.]+\) to own", rows[0])
    assert rows[0].split()[-3:] == ["to", "own", "simulated"]
    assert [row.split()[-4:-1] for row in rows[1:]] == 3 * [["rent", "published", "2024-08"]]


@pytest.mark.long
def test_the_largest_batch_runs_whole_and_one_more_does_not(small, llm):
    tight = ["--set", "dram.capacity=64 MiB"]
    batch = llm(*small, *tight, "--batch=max", "--json")["workload"]["batch"]
    assert "are missing" in llm(*small, *tight, f"--batch={batch + 1}", status=2)
    chip = EDGE.replace({"dram.capacity": "64 MiB"})
    whole = estimate_llm(Graphs(small[0]), chip, PROMPT, ANSWER, batch)
    assert 0 <= whole.memory.spare < 2 * CACHE_BYTES


@pytest.mark.long
def test_70b_on_one_chip_says_how_many_would_do(llm):
    message = llm("llama3-70b", "--chip=server", status=2)
    # 131.42 GiB of weights and 0.08 of cache, in 48.
    assert "83.49 GiB are missing" in message
    assert "at least 3 chips" in message
    # Three divide the eight key-value heads unevenly, and the fullest of them must have room too.
    flags = ["--input-tokens=16", "--output-tokens=2"]
    assert "Plan: tp=3" in llm("llama3-70b", "--chip=server", "--num-chips=3", *flags)


@pytest.mark.long
def test_int8_weights_halve_the_matrices(small, llm):
    wide, narrow = (llm(*small, "--json", f"--weight-dtype={x}") for x in ("bf16", "int8"))
    matrices = LAYERS * LAYER_MATRICES + TABLE
    scales = 2 * (LAYERS * (5 * WIDTH + 2 * INNER) + VOCABULARY)
    assert wide["memory"]["weights"] - narrow["memory"]["weights"] == matrices - scales
    saved = (wide["decode"]["dram_bytes"] - narrow["decode"]["dram_bytes"]) / (ANSWER - 1)
    assert saved == pytest.approx(matrices, rel=0.05)


@pytest.mark.long
def test_every_layer_counts_only_the_experts_that_were_drawn(tmp_path, llm):
    path = write_config(tmp_path, "mixtral", num_local_experts=32)
    flags = ["--input-tokens=2", "--output-tokens=2", "--batch=8", "--json"]
    even, skewed = (llm(path, *flags, f"--set=routing.skew={x}")["decode"] for x in (0, 3))
    experts = 6 * 32 * (1 - (1 - 2 / 32) ** 8) * 3 * 128 * 256
    others = 6 * (3 * 128 * 128 + 32 * 128) + 512 * 128
    assert even["tensor_bytes"] == pytest.approx(2 * (experts + others), rel=0.05)
    assert skewed["tensor_bytes"] < 0.5 * even["tensor_bytes"]


@pytest.mark.long
def test_int8_experts_are_widened_only_once_chosen(tmp_path, llm):
    path = write_config(tmp_path, "mixtral", num_local_experts=32)
    flags = ["--input-tokens=2", "--output-tokens=2", "--set=compiler.pack_weights=false", "--json"]
    wide, narrow = (llm(path, *flags, f"--weight-dtype={x}") for x in ("bf16", "int8"))
    assert wide["cost"]["baselines"][0]["kind"] == "roofline bound"
    assert narrow["memory"]["total"] < 0.6 * wide["memory"]["total"]
    read = 6 * (2 * 3 * 128 * 256 + 3 * 128 * 128 + 32 * 128) + 512 * 128  # with two experts
    saved = wide["decode"]["dram_bytes"] - narrow["decode"]["dram_bytes"]
    assert saved == pytest.approx(read, rel=0.15)


@pytest.mark.long
def test_attention_takes_no_semaphore_from_an_int8_product_before_it(llm):
    """With scales and a bias the product uses many, and attention's sequencer runs ahead of it."""
    flags = ["--output-tokens=2", "--json"]
    wide, narrow = (llm("gpt2", *flags, f"--weight-dtype={x}") for x in ("bf16", "int8"))
    assert narrow["time_per_token"] < 0.75 * wide["time_per_token"]


@pytest.mark.long
def test_one_output_token_needs_no_decoding(llm):
    estimate = llm("hf:distilbert/distilgpt2", "--output-tokens=1", "--json")
    assert (estimate["decode"], estimate["time_per_token"]) == (None, None)
    assert estimate["output_tokens_per_second"] == 1 / estimate["time_to_first_token"]
