"""Architectures from timm and transformers, small and with random weights, wholly on the chip."""

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from support import compiled, profiled, relative_error

pytestmark = pytest.mark.long

TEXT = {
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 72,
    "vocab_size": 203,
}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 12, "pad_token_id": 0}
VISION = TEXT | {"image_size": 32, "patch_size": 8}


def tokens():
    mask = torch.ones(2, 13, dtype=torch.long)
    mask[1, 9:] = 0
    return {"input_ids": torch.randint(3, 200, (2, 13)), "attention_mask": mask}


def prompt():
    return tokens() | {"use_cache": False}


def pixels():
    return {"pixel_values": torch.randn(2, 3, 32, 32)}


def timm_model(name, side=64, **options):
    def build():
        timm = pytest.importorskip("timm")
        model = timm.create_model(name, num_classes=11, **options)
        return model, {"x": torch.randn(2, 3, side, side)}

    return build


def transformer(name, inputs, settings, **more):
    def build():
        model_class = getattr(pytest.importorskip("transformers"), name)
        return model_class(model_class.config_class(**settings | more)), inputs()

    return build


# fmt: off
MODELS = {
    "densenet": timm_model("densenet121", block_config=(2, 3, 2)),
    "regnet": timm_model("regnety_002"),
    "maxvit": timm_model("maxvit_pico_rw_256", img_size=64),
    "poolformer": timm_model("poolformer_s12"),
    "mixer": timm_model("mixer_s16_224", img_size=64),
    "ghostnet": timm_model("ghostnet_050"),
    "res2net": timm_model("res2net50_26w_4s", layers=(1, 1, 1, 1)),
    "levit": timm_model("levit_128s", img_size=64),
    "deberta_v2": transformer(
        "DebertaV2ForMaskedLM", tokens, TEXT,
        relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"],
    ),
    "gemma2": transformer("Gemma2ForCausalLM", prompt, DECODER, sliding_window=5),
    "phi3": transformer("Phi3ForCausalLM", prompt, DECODER, eos_token_id=2),
    "bloom": transformer("BloomForCausalLM", prompt, TEXT),
    "falcon": transformer("FalconForCausalLM", prompt, TEXT, alibi=True),
    "mixtral": transformer("MixtralForCausalLM", prompt, DECODER, num_local_experts=4),
    "qwen3_moe": transformer(
        "Qwen3MoeForCausalLM", prompt, DECODER,
        num_experts=6, num_experts_per_tok=3, moe_intermediate_size=24,
    ),
    "deepseek_v3": transformer(
        "DeepseekV3ForCausalLM", prompt, TEXT,
        num_key_value_heads=4, first_k_dense_replace=1, n_routed_experts=8, n_group=2, topk_group=1,
        num_experts_per_tok=2, moe_intermediate_size=24, q_lora_rank=16, kv_lora_rank=16,
        qk_rope_head_dim=8, qk_nope_head_dim=8, v_head_dim=8,
    ),
    "mamba2": transformer(
        "Mamba2ForCausalLM", prompt, TEXT,
        num_heads=4, head_dim=24, n_groups=2, state_size=8, chunk_size=8,
    ),
    "clip": transformer(
        "CLIPModel", lambda: tokens() | pixels(), {},
        text_config=TEXT | {"bos_token_id": 1, "eos_token_id": 2}, vision_config=VISION,
    ),
    "wav2vec2": transformer(
        "Wav2Vec2ForCTC", lambda: {"input_values": torch.randn(2, 400)}, TEXT,
        conv_dim=(16, 16), conv_stride=(5, 2), conv_kernel=(10, 3), num_conv_pos_embeddings=16,
    ),
    "segformer": transformer(
        "SegformerForSemanticSegmentation", pixels, {},
        depths=[1] * 4, hidden_sizes=[8, 16, 20, 32], decoder_hidden_size=24,
    ),
    "dinov2": transformer("Dinov2Model", pixels, VISION, image_size=48),
}
# fmt: on


@torch.no_grad()
def disturb(model, inputs):
    """A fresh model would hide errors behind zero gains and vanishing activations."""
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter += 0.2 * torch.randn_like(parameter)
    for module in model.eval().modules():
        if isinstance(module, nn.Linear):
            module.weight.normal_(std=module.in_features**-0.5)
        elif isinstance(module, nn.BatchNorm2d):
            module.train().momentum = 1.0
    model(**inputs)
    model.eval()


@pytest.mark.parametrize("name", MODELS)
def test_matches_eager(name):
    model, inputs = MODELS[name]()
    disturb(model, inputs)
    with torch.no_grad():
        expected = model(**inputs)
    actual, report = profiled(compiled(model, strict=True), **inputs)
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        assert relative_error(got, wanted) < 3e-4
    assert report["complete"]
