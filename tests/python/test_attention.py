"""Attention is one kernel however a framework spells it."""

import jax
import jax.numpy as jnp
import pytest
import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention
from transformers.models.gpt_oss.modeling_gpt_oss import (
    eager_attention_forward as gpt_oss_attention,
)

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


def test_sinks_as_transformers_writes_them_are_fused():
    module = torch.nn.Module().eval()
    module.sinks, module.num_key_value_groups = 3 * torch.randn(4), 2

    def with_sinks(q, k, v):
        back = torch.arange(70)[:, None] - torch.arange(70)
        mask = torch.where((back >= 0) & (back < 9), 0, torch.finfo(q.dtype).min)
        return gpt_oss_attention(module, q, k, v, mask, scaling=0.3)[0]

    report = assert_matches_eager(
        with_sinks, torch.randn(1, 4, 70, 8), *torch.randn(2, 1, 2, 70, 8)
    )
    (mapping,) = attention_mappings(report)
    assert mapping.endswith("skipping masked keys")


@pytest.mark.parametrize("selected", [256, 32])
def test_decoding_attends_to_the_latent_cache_or_to_the_rows_that_it_selects(selected):
    up = torch.nn.Linear(32, 8 * 32, bias=False)

    def decode(q, latent, rotary, chosen):
        expanded = up(latent).view(2, 256, 8, 32).transpose(1, 2)
        k, v = expanded.split(16, -1)
        k = torch.cat([k, rotary.expand(-1, 8, -1, -1)], -1)
        mask = torch.zeros(2, 1, 1, 256, dtype=torch.bool).scatter(-1, chosen, True)
        return scaled_dot_product_attention(q, k, v, mask)

    inputs = torch.randn(2, 8, 1, 20), torch.randn(2, 1, 256, 32), torch.randn(2, 1, 256, 4)
    report = assert_matches_eager(decode, *inputs, torch.randint(256, (2, 1, 1, selected)))
    absorbing = 2 * 8 * 32 * (16 + 16)
    assert report["flops"] == 2 * (absorbing + 2 * 8 * selected * (32 + 4 + 32))


def test_only_the_keys_that_an_indexer_selects_must_be_read():
    def decode(q, k, v, labels):
        chosen = (q[:, :1, :, :4] @ labels).topk(32).indices
        mask = torch.zeros(2, 1, 1, 256, dtype=torch.bool).scatter(-1, chosen, True)
        return scaled_dot_product_attention(q, k, v, mask)

    inputs = torch.randn(2, 3, 1, 8), *torch.randn(2, 2, 3, 256, 8), torch.randn(2, 1, 4, 256)
    report = assert_matches_eager(decode, *inputs)
    assert report["tensor_bytes"] == 4 * 2 * (3 * 8 * (1 + 2 * 32 + 1) + 4 * 256)


@pytest.mark.parametrize("fill", [None, pytest.param(-1e9, marks=pytest.mark.long)])
def test_a_mask_that_is_passed_in_skips_padding_and_an_estimate_agrees(fill):
    mask = torch.ones(2, 1, 256, 256, dtype=torch.bool).tril()
    mask[0, :, :, :130] = False
    mask = mask if fill is None else torch.where(mask, 0, fill)
    inputs = torch.randn(2, 16, 256, 4), *torch.randn(2, 2, 1, 256, 4), mask

    def attend(q, k, v, mask):
        return scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)

    report = assert_matches_eager(attend, *inputs)
    # With a finite fill, the padding's own rows weigh every key.
    assert report["flops"] < (0.55 if fill is None else 0.9) * (2 * 2 * 16 * 256 * 256 * 8)
    estimated = tilery.estimate(attend, inputs).to_dict()
    assert (estimated["flops"], estimated["cycles"]) == (report["flops"], report["cycles"])
