"""Small decoders of each family generate on the chip, in a batch of unequal lengths."""

from unittest import mock

import pytest
import torch

import tilery
from llm_support import FAMILIES, write_config
from support import profiled
from tilery._workloads.llm import capture, kv_cache, stepping
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.llm.steps import CACHE_NAMES

# Windows and chunks are of 24: one prompt is past that, one passes it, and one stays short of it.
LENGTHS, ANSWER = torch.tensor([29, 22, 3]), 5
WIDEST = int(LENGTHS.max())


def small_model(family, folder):
    """Of two layers that differ, if the family's do."""
    changes = {"num_hidden_layers": 2, "initializer_range": 0.1}
    if "layer_types" in FAMILIES[family]:
        changes["layer_types"] = FAMILIES[family]["layer_types"][:2]
    if "first_k_dense_replace" in FAMILIES[family]:
        changes["first_k_dense_replace"] = 1
    return capture.build(Decoder.find(write_config(folder, family, **changes)), torch.float32)


@torch.no_grad()
def alone(model, prompts):
    """The logits of each step, from each sequence by itself, with no cache and no padding."""
    logits = []
    for row, length in zip(prompts, LENGTHS, strict=True):
        tokens = row[None, -length:]
        for _ in range(ANSWER):
            logits.append(model(tokens, use_cache=False).logits[0, -1])
            tokens = torch.cat([tokens, logits[-1].argmax().reshape(1, 1)], 1)
    return torch.stack(logits).unflatten(0, (len(LENGTHS), ANSWER))


@torch.no_grad()
def together(model, prompts, launch):
    """The same, from one cache. `launch` takes a step's arguments, and gives its last logits."""
    cache = stepping.shaped_cache(model, len(prompts), WIDEST + ANSWER - 1)
    logits = [launch(stepping.prefill_arguments(model, cache, prompts, LENGTHS))]
    for step in range(ANSWER - 1):
        tokens, positions = logits[-1].argmax(-1, keepdim=True), LENGTHS[:, None] + step
        logits.append(launch(stepping.decode_arguments(model, cache, tokens, positions)))
    return torch.stack(logits, 1)


def prepared(family, folder):
    """The model, its prompts, and the logits that they should give."""
    model = small_model(family, folder)
    prompts = torch.randint(3, 512, (len(LENGTHS), WIDEST))
    expected = alone(model, prompts)
    stepping.add_masking(model)
    return model, prompts, expected


def on_sim(function):
    return torch.compile(
        function, backend="tilery", fullgraph=True, dynamic=False, options={"strict": True}
    )


@pytest.mark.parametrize("family", ["gemma2", "llama4_text", "qwen3_5_text", "minimax", "mpt"])
def test_the_cache_gives_the_logits_of_each_sequence_alone(family, tmp_path):
    model, prompts, expected = prepared(family, tmp_path)
    actual = together(model, prompts, lambda arguments: model(**arguments).logits[:, -1])
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def test_state_that_modules_hold_moves_to_the_cache(tmp_path):
    """This model does not mask padding, so only its longest prompt counts."""
    model, prompts, expected = prepared("recurrent_gemma", tmp_path)
    caches = []

    def launch(arguments):
        caches.append(next(arguments[name] for name in CACHE_NAMES if name in arguments))
        return model(**arguments).logits[:, -1]

    torch.testing.assert_close(together(model, prompts, launch)[0], expected[0], rtol=0, atol=1e-4)
    assert [slot.tensor.numel() for slot in caches[0].layers[0].slots] == [3 * 128 * 3, 3 * 128]


def test_a_window_takes_only_its_own_rows(tmp_path):
    cache = kv_cache.new_cache(small_model("gemma2", tmp_path).config, 36)
    assert [layer.max_cache_len for layer in cache.layers] == [24, 36]


def test_a_loop_over_the_experts_that_were_hit_is_refused_by_its_place(tmp_path):
    sizes = {
        "d_model": 32,
        "n_heads": 2,
        "n_layers": 1,
        "attn_config": {"clip_qkv": 8, "rope_theta": 1e4},
    }
    with pytest.raises(tilery.Error, match=r"through nonzero \(modeling_dbrx.py:\d+\)"):
        tilery.llm(write_config(tmp_path, "dbrx", **sizes))


@pytest.mark.long
def test_a_decoder_that_scales_by_numpy_is_timed(tmp_path):
    path = write_config(tmp_path, "ctrl", n_embd=64, n_layer=1, n_head=2, dff=64, vocab_size=512)
    assert tilery.llm(path, input_tokens=8, output_tokens=2).to_dict()["complete"]


EXPERTS = ["qwen3_moe", "deepseek_v3", "gpt_oss", "llama4_text", "gemma4_text"]
RECURRENT = ["qwen3_5_text", "mamba2"]


@pytest.mark.long
@pytest.mark.parametrize("family", [*EXPERTS, *RECURRENT, "jetmoe", "minimax", "mpt"])
def test_the_chip_generates_eagers_tokens(family, tmp_path):
    model, prompts, expected = prepared(family, tmp_path)
    step = on_sim(lambda arguments: model(**arguments).logits[:, -1])

    def launch(arguments):
        logits, report = profiled(step, arguments)
        assert (report["complete"], report["host_ops"], report["launches"]) == (True, [], 1)
        return logits

    actual = together(model, prompts, launch)
    assert actual.argmax(-1).tolist() == expected.argmax(-1).tolist()
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.long
@pytest.mark.parametrize("family", EXPERTS + RECURRENT)
def test_the_estimate_is_within_2_percent_of_a_run_with_the_same_routing(family, tmp_path):
    """An estimate cannot compute the routers' choices, so both are given eager's, as inputs."""
    model, prompts, _ = prepared(family, tmp_path)
    topk, routing, pending = torch.topk, [], []

    def record(*args, **kwargs):
        chosen = topk(*args, **kwargs)
        routing[-1].append(chosen.indices)
        return chosen

    def eager(arguments):
        routing.append([])
        with mock.patch.object(torch, "topk", record):
            return model(**arguments).logits[:, -1]

    def replay(scores, k, dim=-1, **_):
        indices = pending.pop(0)
        return scores.gather(dim, indices), indices

    def routed(arguments, choices):
        pending.extend(choices)
        return model(**arguments).logits[:, -1]

    @mock.patch.object(torch, "topk", replay)
    def launch(arguments):
        choices = routing.pop(0)
        assert bool(choices) == (family in EXPERTS)
        if 0 < len(routing) < ANSWER - 1:  # the prompts and the last step stand for all
            return step(arguments, choices)
        estimate = tilery.estimate(routed, (arguments, choices)).to_dict()
        logits, run = profiled(step, arguments, choices)
        assert estimate["complete"]
        for key in ("end_to_end_seconds", "flops", "energy_joules"):
            assert estimate[key] == pytest.approx(run[key], rel=0.02), key
        return logits

    expected, step = together(model, prompts, eager), on_sim(routed)
    torch.testing.assert_close(together(model, prompts, launch), expected, rtol=1e-3, atol=1e-3)
