"""Unchanged models, divided among several chips by each kind of parallelism."""

import json
import subprocess
import sys

import pytest
import torch
import transformers
from torch.testing import assert_close

import tilery
from support import assert_matches_eager, compiled, profiled, relative_error

LINKED = tilery.Chip.load("edge").replace({"links.count": 2})
SIZES = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "vocab_size": 96,
    "initializer_range": 0.2,  # large enough for the context to matter
    "bos_token_id": 1,
    "eos_token_id": None,
    "pad_token_id": 0,
}
GATED = {**SIZES, "intermediate_size": 96, "num_key_value_heads": 4}


def llama(**changes):
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**GATED | changes)).eval()


def logits_of(model):
    return lambda tokens: model(tokens, use_cache=False).logits


def collectives(report):
    names = [kernel["name"].rpartition("_")[0] for kernel in report["kernels"]]
    return [name for name in names if name.startswith("all_")]


@pytest.mark.parametrize("chips", [2, 4])
def test_llama_matches_eager_with_two_all_reduces_a_layer(chips):
    model, tokens = llama(), torch.randint(2, 96, (2, 9))
    report = assert_matches_eager(
        logits_of(model),
        tokens,
        tolerance=1e-4,
        chip=LINKED,
        num_chips=chips,
        parallel=f"tp={chips}",
    )
    assert report["num_chips"] == chips
    assert collectives(report) == ["all_reduce"] * 4
    assert sum(kernel["name"].startswith("attention") for kernel in report["kernels"]) == 2
    # So few sums, 18 x 64 of 4 bytes, go straight from each chip to every other.
    assert report["counters"]["link_bytes"] == 4 * chips * (chips - 1) * 18 * 64 * 4


def test_generation_keeps_each_chips_heads_of_the_cache_on_it():
    model, prompt = llama(num_hidden_layers=1), torch.randint(2, 96, (1, 5))
    settings = {"max_new_tokens": 5, "cache_implementation": "static", "do_sample": False}
    expected = model.generate(prompt, return_dict_in_generate=True, **settings)
    model.forward = compiled(model.forward, strict=True, chip=LINKED, num_chips=4, parallel="tp=4")
    actual, report = profiled(model.generate, prompt, return_dict_in_generate=True, **settings)
    assert actual.sequences.tolist() == expected.sequences.tolist()
    caches = [result.past_key_values.layers[0] for result in (actual, expected)]
    assert_close(caches[0].keys, caches[1].keys, rtol=1e-4, atol=1e-4)
    assert set(collectives(report)) == {"all_reduce"}
    assert not any("through the host" in note for note in report["notes"])


def experts():
    sizes = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "head_dim": 8}
    return transformers.Qwen3MoeForCausalLM(transformers.Qwen3MoeConfig(**GATED | sizes)).eval()


def latent():
    sizes = {"n_routed_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
    sizes |= {"n_group": 2, "topk_group": 1, "first_k_dense_replace": 0, "num_key_value_heads": 8}
    sizes |= {"kv_lora_rank": 16, "q_lora_rank": 32}
    sizes |= {"qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 8}
    return transformers.DeepseekV3ForCausalLM(transformers.DeepseekV3Config(**GATED | sizes)).eval()


def pinned(plan, chips):
    return {"chip": LINKED, "num_chips": chips, "parallel": plan}


def attention_flops(report):
    return sum(x["flops"] for x in report["kernels"] if x["name"].startswith("attention"))


def executed(report):
    return sum(kernel["counters"]["matrix_macs"] for kernel in report["kernels"])


EACH_KIND = {"tp=3": 3, "dp=2": 2, "pp=2": 2, "cp=3": 3, "tp=2,dp=2,idle=1": 5}
MIXES = {"tp=5": 5, "dp=3": 3, "tp=2,cp=2": 4, "tp=3,pp=2": 6, "tp=2,dp=2,pp=2": 8}
OF_EXPERTS = {"dp=4,ep=4": 4, "tp=3,ep=3": 3, "tp=2,dp=2,ep=2": 4, "dp=2,ep=2,pp=2": 4}


@pytest.mark.parametrize(
    ("build", "plans"),
    [
        pytest.param(llama, EACH_KIND, id="dense"),
        pytest.param(latent, {"tp=2,dp=2,ep=4": 4}, id="latent"),
        pytest.param(llama, MIXES, id="dense-mixes", marks=pytest.mark.long),
        pytest.param(
            experts, EACH_KIND | MIXES | OF_EXPERTS, id="experts-all", marks=pytest.mark.long
        ),
        pytest.param(
            latent, EACH_KIND | MIXES | OF_EXPERTS, id="latent-all", marks=pytest.mark.long
        ),
    ],
)
def test_a_decoder_matches_eager_under_each_plan(build, plans):
    model, tokens = build(), torch.randint(2, 96, (4, 12))
    with torch.no_grad():
        expected = logits_of(model)(tokens)
    # Each call reads the options anew, so the model is traced once.
    options = {"chip": LINKED, "strict": True}
    run = torch.compile(logits_of(model), backend="tilery", fullgraph=True, options=options)
    alone = profiled(run, tokens)[1]
    for plan, chips in plans.items():
        options |= pinned(plan, chips)
        actual, report = profiled(run, tokens)
        assert_close(
            actual, expected, rtol=2e-4, atol=2e-4, msg=lambda text, x=plan: f"{x}: {text}"
        )
        assert report["complete"], plan
        assert report["plans"][0]["plan"].startswith(plan)
        # With fewer queries on a chip, attention may skip up to half of its keys.
        skippable = attention_flops(alone) // 2 if "cp" in plan else 0
        assert alone["flops"] - skippable <= report["flops"] <= alone["flops"], plan
        # The chips divide the work: none does nearly all of it.
        assert executed(report) / report["working_chips"] < 0.75 * executed(alone), plan


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--num-chips 8 --parallel tp=4,dp=3", "4 x 3 x 1 x 1 = 12, but num_chips is 8"),
        ("--parallel tp=2", "num_chips is 1"),
        ("--num-chips 4 --parallel xp=4", "'xp' is not one of"),
        ("--num-chips 4 --set links.count=0", "links.count = 0"),
    ],
)
def test_what_cannot_be_is_refused_before_pytorch_is_imported(flags, words):
    code = (
        "import sys; from tilery._cli.main import main; main(); assert 'torch' not in sys.modules"
    )
    for command in (["llm", "llama3-70b"], ["run", "gpt2"]):
        arguments = [sys.executable, "-c", code, *command, "--chip", "server", *flags.split()]
        assert words in subprocess.run(arguments, check=True, capture_output=True, text=True).stderr


def test_python_refuses_a_plan_before_it_calls_the_model():
    def never(_):
        raise AssertionError("it was traced")

    for estimate in (tilery.estimate, tilery.jax.estimate):
        with pytest.raises(tilery.Error, match="ep=3 does not divide"):
            estimate(never, chip="server", num_chips=4, parallel={"tp": 4, "ep": 3})
        with pytest.raises(tilery.Error, match="parallel is given twice"):
            estimate(never, chip="server", parallel="tp=1", options={"parallel": "dp=1"})
        with pytest.raises(tilery.Error, match=r"links\.count = 0"):
            estimate(never, chip="edge", num_chips=2)


def test_idle_chips_cost_money_and_no_time(report, cli, tmp_path):
    model = "estimate", "mlp", "--batch=64", "--chip=server"
    two = report(*model, "--num-chips=2", "--parallel=tp=2")
    five = report(*model, "--num-chips=5", "--parallel", " TP = 2; idle = 3")
    for key in ("cycles", "transfer_cycles", "utilisation", "bound", "working_chips"):
        assert five[key] == two[key], key
    for key in ("idle_watts", "build_usd"):
        assert five["cost"][key] == pytest.approx(2.5 * two["cost"][key]), key
    assert five["energy_joules"] > two["energy_joules"]

    stored = tmp_path / "five.json"
    stored.write_text(json.dumps(five))
    assert "3 of the 5 chips are idle" in cli("price", stored, "--html", tmp_path / "page.html").out
    assert "Plan: tp=2,idle=3" in (tmp_path / "page.html").read_text()
    assert report("rerun", stored)["runs"][0]["cycles"] == five["cycles"]


def test_the_report_lists_the_runners_up():
    with torch.device("meta"):
        layer, x = torch.nn.Linear(4096, 4096, bias=False), torch.empty(64, 4096)
    result = tilery.estimate(layer, x, chip="server", num_chips=4)
    (chosen,) = result.to_dict()["plans"]
    assert chosen["plan"] in [x["plan"] for x in chosen["weighed"]]
    assert len({x["plan"] for x in chosen["weighed"]}) > 1
    for other in chosen["weighed"][:6]:
        assert other["predicted_seconds"] > 0
        assert f"  {other['plan']}" in str(result)
        assert f"<td>{other['plan']}</td>" in result.to_html()
    assert max(map(len, str(result).splitlines())) <= 100


def test_a_study_varies_the_plan(tmp_path):
    study = tmp_path / "study.toml"
    study.write_text(
        """
        workloads = [{model = "mlp", batch = 64}]
        set = {chip = "server", num_chips = 2}
        space.parallel = ["tp=2", "DP=2", "tp=3"]
        """
    )
    points = tilery.sweep(study, tmp_path / "out", jobs=1).to_dict(reports=True)["points"]
    assert [x["report"]["plans"][0]["plan"] for x in points[:2]] == ["tp=2", "dp=2"]
    assert points[2]["status"] == "infeasible"
    assert "num_chips is 2" in points[2]["reason"]


def test_estimate_and_jax_take_the_number_of_chips():
    import jax.numpy as jnp
    import numpy as np

    with torch.device("meta"):
        layer, x = torch.nn.Linear(8192, 8192, dtype=torch.bfloat16), torch.empty(1, 8192)
    # A quarter of the weights would otherwise stay in SRAM.
    chip = tilery.Chip.load("server").replace({"shared_sram.reserved": "64 MiB"})
    one, four = (
        tilery.estimate(layer, x.bfloat16(), chip=chip, num_chips=chips).to_dict()
        for chips in (1, 4)
    )
    assert four["flops"] == one["flops"] == 2 * 8192**2
    assert 3 < one["cycles"] / four["cycles"] < 4

    a, b = (np.random.default_rng(seed).normal(size=(32, 32)).astype("f") for seed in (0, 1))
    twice = tilery.jax.jit(
        lambda a, b: jnp.tanh(a @ b) @ b, LINKED, strict=True, num_chips=2, parallel={"tp": 2}
    )
    np.testing.assert_allclose(twice(a, b), np.tanh(a @ b) @ b, atol=1e-4)


OTHERS = {
    "one shared head": lambda: llama(num_key_value_heads=1),
    "tied embeddings": lambda: llama(tie_word_embeddings=True, vocab_size=4099),
    "fused projections": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(**SIZES)),
    "fused and grouped": lambda: transformers.Phi3ForCausalLM(transformers.Phi3Config(**GATED)),
    "experts": lambda: transformers.MixtralForCausalLM(transformers.MixtralConfig(**GATED)),
}


@pytest.mark.long
@pytest.mark.parametrize("chips", [2, 3, 4])
@pytest.mark.parametrize("name", OTHERS)
def test_other_decoders_match_eager(name, chips):
    model, tokens = OTHERS[name]().eval(), torch.randint(2, 96, (2, 9))
    assert_matches_eager(logits_of(model), tokens, tolerance=2e-4, **pinned(f"tp={chips}", chips))


@pytest.mark.long
def test_bf16_errs_little_more_than_eager_does():
    model, tokens = llama(), torch.randint(2, 96, (2, 9))
    with torch.no_grad():
        exact = logits_of(model.bfloat16().float())(tokens)
        eager = logits_of(model.bfloat16())(tokens)
    actual, _ = profiled(compiled(logits_of(model), **pinned("tp=4", 4)), tokens)
    assert relative_error(actual, exact) < 2 * relative_error(eager, exact)
