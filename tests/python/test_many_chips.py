"""Unchanged models, sharded over a ring of chips."""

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
        logits_of(model), tokens, tolerance=1e-4, chip=LINKED, num_chips=chips
    )
    assert report["num_chips"] == chips
    assert collectives(report) == ["all_reduce"] * 4
    assert sum(kernel["name"].startswith("attention") for kernel in report["kernels"]) == 2
    # Round a ring, each of 18 x 64 sums of 4 bytes makes 2 (N - 1) hops.
    assert report["counters"]["link_bytes"] == 4 * 2 * (chips - 1) * 18 * 64 * 4


def test_generation_keeps_each_chips_heads_of_the_cache_on_it():
    model, prompt = llama(num_hidden_layers=1), torch.randint(2, 96, (1, 5))
    settings = {"max_new_tokens": 5, "cache_implementation": "static", "do_sample": False}
    expected = model.generate(prompt, return_dict_in_generate=True, **settings)
    model.forward = compiled(model.forward, strict=True, chip=LINKED, num_chips=4)
    actual, report = profiled(model.generate, prompt, return_dict_in_generate=True, **settings)
    assert actual.sequences.tolist() == expected.sequences.tolist()
    caches = [result.past_key_values.layers[0] for result in (actual, expected)]
    assert_close(caches[0].keys, caches[1].keys, rtol=1e-4, atol=1e-4)
    assert set(collectives(report)) == {"all_reduce"}
    assert not any("through the host" in note for note in report["notes"])


def test_a_training_step_matches_eager():
    model = torch.nn.Sequential(torch.nn.Linear(24, 64), torch.nn.GELU(), torch.nn.Linear(64, 32))
    x = torch.randn(16, 24)
    gradients = [
        torch.autograd.grad(forward(x).square().sum(), list(model.parameters()))
        for forward in (compiled(model, strict=True, chip=LINKED, num_chips=2), model)
    ]
    assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_estimate_and_jax_take_the_number_of_chips():
    import jax.numpy as jnp
    import numpy as np

    with torch.device("meta"):
        layer, x = torch.nn.Linear(8192, 8192, dtype=torch.bfloat16), torch.empty(1, 8192)
    one, four = (
        tilery.estimate(layer, x.bfloat16(), chip="server", num_chips=chips).to_dict()
        for chips in (1, 4)
    )
    assert four["flops"] == one["flops"] == 2 * 8192**2
    assert 3 < one["cycles"] / four["cycles"] < 4

    a, b = (np.random.default_rng(seed).normal(size=(32, 32)).astype("f") for seed in (0, 1))
    twice = tilery.jax.jit(lambda a, b: jnp.tanh(a @ b) @ b, LINKED, strict=True, num_chips=2)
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
    assert_matches_eager(logits_of(model), tokens, tolerance=2e-4, chip=LINKED, num_chips=chips)


@pytest.mark.long
def test_bf16_errs_little_more_than_eager_does():
    model, tokens = llama(), torch.randint(2, 96, (2, 9))
    with torch.no_grad():
        exact = logits_of(model.bfloat16().float())(tokens)
        eager = logits_of(model.bfloat16())(tokens)
    actual, _ = profiled(compiled(logits_of(model), chip=LINKED, num_chips=4), tokens)
    assert relative_error(actual, exact) < 2 * relative_error(eager, exact)
