"""Attention is one kernel however a framework spells it."""

import jax
import jax.numpy as jnp
import pytest
import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention

import tilery
from jax_support import assert_matches_jax, normal
from support import assert_matches_eager, compiled


def attention_mappings(report):
    return [k["mapping"] for k in report["kernels"] if k["name"].startswith("attention")]


@pytest.mark.parametrize("spelling", ["sdpa", "eager"])
def test_transformers_masks_and_repeated_heads_are_seen_through(spelling):
    config = transformers.LlamaConfig(
        hidden_size=32,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        vocab_size=9,
        initializer_range=0.3,
        attn_implementation=spelling,
    )
    model = transformers.LlamaModel(config).eval()
    report = assert_matches_eager(
        lambda tokens: model(tokens, use_cache=False)[0], torch.randint(9, (1, 70))
    )
    (mapping,) = attention_mappings(report)
    assert "of 2x70x(70)" in mapping
    assert mapping.endswith("skipping masked keys")


def test_a_mask_of_a_triangle_skips_keys():
    def written_out(q, k, v):
        future = torch.ones(50, 50, dtype=torch.bool).triu(1)
        return (q @ k.mT / 3).masked_fill(future, -torch.inf).softmax(-1) @ v

    (mapping,) = attention_mappings(assert_matches_eager(written_out, *torch.randn(3, 2, 50, 8)))
    assert mapping.endswith("skipping masked keys")


def test_positions_in_a_tensor_bound_the_keys_at_run_time():
    def cached(q, k, v, positions):
        return scaled_dot_product_attention(q, k, v, torch.arange(600) <= positions[:, None])

    q, (k, v) = torch.randn(1, 2, 3, 8), torch.randn(2, 1, 2, 600, 8)
    cycles = [
        assert_matches_eager(cached, q, k, v, torch.tensor(positions))["cycles"]
        for positions in ([20, 21, 22], [599, -1, 7], [-(2**30), -5, 2**30])
    ]
    assert cycles[0] < 0.7 * min(cycles[1:])


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 2e-5), (jnp.bfloat16, 3e-2)])
def test_jax_attention_with_groups_skips_the_future(dtype, tolerance):
    def causal(q, k, v):
        return jax.nn.dot_product_attention(q, k, v, is_causal=True)

    q, k, v = (jnp.asarray(normal(1, 40, n, 8, seed=i), dtype) for i, n in enumerate((4, 2, 2)))
    report = assert_matches_jax(causal, q, k, v, target="sim", tolerance=tolerance)
    (mapping,) = attention_mappings(report)
    assert "of 2x40x(40)" in mapping
    assert mapping.endswith("skipping masked keys")


@pytest.mark.long
@pytest.mark.parametrize(("cores", "queries"), [(1, 21), (2, 1)])
def test_rtl_gives_the_simulators_bytes(cores, queries):
    def cached(q, k, v, position):
        mask = torch.arange(200) <= position + torch.arange(queries)[:, None]
        return scaled_dot_product_attention(q, k, v, mask)

    chip = tilery.Chip.load("tiny").replace({"core.count": cores})
    inputs = torch.randn(1, 1, queries, 8), *torch.randn(2, 1, 1, 200, 8), torch.tensor(150)
    assert attention_mappings(assert_matches_eager(cached, *inputs, chip=chip, target="rtl"))
    on_rtl, on_sim = (compiled(cached, chip=chip, target=t)(*inputs) for t in ("rtl", "sim"))
    assert torch.equal(on_rtl, on_sim)
