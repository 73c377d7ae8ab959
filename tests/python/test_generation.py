"""transformers' `generate()`, with a static cache that stays on the device."""

import pytest
import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attention
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode
from transformers.integrations.sdpa_attention import repeat_kv

import tilery
from manual import texts
from support import assert_matches_eager, compiled, profiled

SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "vocab_size": 99,
    "initializer_range": 0.3,  # large enough for the context to matter
    "bos_token_id": 1,
    "eos_token_id": None,
    "pad_token_id": 0,
}


def gpt2():
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**SIZES)).eval()


def llama():
    config = transformers.LlamaConfig(**SIZES, intermediate_size=40, num_key_value_heads=2)
    return transformers.LlamaForCausalLM(config).eval()


def compile_forward(model):
    """Returns the list to which each call adds its report."""
    forward, reports = compiled(model.forward, strict=True), []

    def call(*args, **kwargs):
        result, report = profiled(forward, *args, **kwargs)
        reports.append(report)
        return result

    call.__wrapped__ = model.forward  # generate() reads the signature
    model.forward = call
    return reports


def generate(model, prompt, **settings):
    return model.generate(**prompt, do_sample=False, return_dict_in_generate=True, **settings)


def cached(result):
    return [(layer.keys, layer.values) for layer in result.past_key_values.layers]


def test_greedy_tokens_and_the_cache_match_eager():
    model, prompt = gpt2(), {"input_ids": torch.randint(2, 99, (1, 5))}
    settings = {"max_new_tokens": 12, "cache_implementation": "static", "max_cache_len": 256}
    expected = generate(model, prompt, **settings)
    reports = compile_forward(model)
    actual = generate(model, prompt, **settings)
    assert actual.sequences.tolist() == expected.sequences.tolist()
    assert_close(cached(actual), cached(expected), rtol=1e-4, atol=1e-4)
    assert [report["compile_seconds"] > 0 for report in reports] == [True] * 2 + [False] * 10
    assert all(report["complete"] for report in reports)
    keys, _ = cached(actual)[0]
    assert all(report["transfer_bytes"] < keys.nbytes / 8 for report in reports[2:])


SAMPLING = {"top_k": 20, "top_p": 0.9, "temperature": 0.7, "repetition_penalty": 1.2}


@pytest.mark.parametrize("beams", [1, pytest.param(3, marks=pytest.mark.long)])
def test_choosing_tokens_is_glue(beams):
    model, prompt = gpt2(), torch.randint(2, 99, (4, 100))
    model.forward = compiled(model.forward)
    settings = {"max_new_tokens": 3, "cache_implementation": "static", "num_beams": beams}
    for choice in ({}, {"do_sample": True, **SAMPLING}):
        _, report = profiled(model.generate, prompt, **settings, **choice)
        assert report["complete"], report["notes"]
        assert any("glue" in note for note in report["notes"])


SEQ2SEQ = {
    "d_model": 32,
    "vocab_size": 99,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
    "decoder_start_token_id": 1,
}
HALVES = {
    f"{half}_{key}": value
    for half in ("encoder", "decoder")
    for key, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 48}.items()
}


def bart():
    config = transformers.BartConfig(**SEQ2SEQ, **HALVES, forced_eos_token_id=None)
    prompt = {"input_ids": torch.randint(2, 99, (1, 200))}
    return transformers.BartForConditionalGeneration(config).eval(), prompt


def t5():
    config = transformers.T5Config(**SEQ2SEQ, d_kv=16, d_ff=48, num_layers=1, num_heads=2)
    prompt = {"input_ids": torch.randint(2, 99, (1, 200))}
    return transformers.T5ForConditionalGeneration(config).eval(), prompt


def whisper():
    audio = {"max_source_positions": 200, "num_mel_bins": 8, "begin_suppress_tokens": None}
    config = transformers.WhisperConfig(**SEQ2SEQ | {"eos_token_id": 2}, **HALVES, **audio)
    prompt = {"input_features": torch.randn(1, 8, 400)}
    return transformers.WhisperForConditionalGeneration(config).eval(), prompt


@pytest.mark.parametrize(
    "build", [bart, *(pytest.param(build, marks=pytest.mark.long) for build in (t5, whisper))]
)
def test_the_manuals_example_puts_an_encoder_on_the_chip(build):
    (example,) = [text for text in texts("docs/python.md", "python") if ".generate(" in text]
    model, prompt = build()
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        expected = model.generate(**prompt, max_new_tokens=20, cache_implementation="static")
    names = {"torch": torch, "model": model, "prompt": prompt}
    _, report = profiled(exec, example, names)
    assert names["tokens"].tolist() == expected.tolist()
    assert report["complete"], report["notes"]
    # The counter also counts masked keys.
    assert report["flops"] == pytest.approx(counter.get_total_flops(), rel=0.01)


@pytest.mark.parametrize(("heads", "mask_heads"), [(2, 1), (2, 6), (1, 6)])
def test_repeated_heads_are_read_once(heads, mask_heads):
    def repeating(q, k, v, mask):
        return attention(q, repeat_kv(k, 6 // heads), repeat_kv(v, 6 // heads), mask, scale=0.3)

    def grouping(q, k, v, mask):
        rows = mask.view(2, min(heads, mask_heads), -1, 4096)
        return attention(q.view(2, heads, -1, 32), k, v, rows, scale=0.3)

    q, (k, v) = torch.randn(2, 6, 1, 32), torch.randn(2, 2, heads, 4096, 32)
    inputs = q, k, v, torch.rand(2, mask_heads, 1, 4096) < 0.5
    report = assert_matches_eager(repeating, *inputs)
    assert report["dram_bytes"] < 1.1 * (k.nbytes + v.nbytes)
    assert report["cycles"] == pytest.approx(tilery.estimate(grouping, inputs).cycles, rel=0.05)


def test_heads_repeated_in_another_order_stay_as_written():
    def tiling(q, k):
        k = k[:, None].expand(1, 2, 2, 5, 4).reshape(1, 4, 5, 4)
        return attention(q, k, k)

    assert_matches_eager(tiling, torch.randn(1, 4, 1, 4), torch.randn(1, 2, 5, 4), target="cpu")


@pytest.mark.long
@pytest.mark.parametrize("build", [gpt2, llama])
@pytest.mark.parametrize(
    "settings",
    [{"cache_implementation": "static"}, {"cache_implementation": "static", "num_beams": 2}, {}],
    ids=["static", "beams", "growing"],
)
def test_a_padded_batch(build, settings):
    model, mask = build(), torch.tensor([[1, 1, 1, 1], [0, 0, 1, 1]])
    prompt = {"input_ids": torch.randint(2, 99, (2, 4)) * mask, "attention_mask": mask}
    expected = generate(model, prompt, max_new_tokens=12, **settings).sequences
    compile_forward(model)
    for _ in range(2):
        actual = generate(model, prompt, max_new_tokens=12, **settings).sequences
        assert actual.tolist() == expected.tolist()


@pytest.mark.long
def test_pretrained_gpt2():
    name = "openai-community/gpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prompt = tokenizer("The capital of France is", return_tensors="pt")
    expected = generate(model, prompt, max_new_tokens=20).sequences
    model.forward = compiled(model.forward, strict=True)
    with tilery.profile() as run:
        actual = generate(model, prompt, max_new_tokens=20, cache_implementation="static").sequences
    assert actual.tolist() == expected.tolist()
    assert (run.report.complete, run.report.to_dict()["launches"]) == (True, 20)
