"""Small decoders of several families, as configuration files."""

import json

import pytest
import torch

from tilery._cli.main import main

SMALL = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 6,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "vocab_size": 512,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
ALTERNATING = ["sliding_attention", "full_attention"] * 3
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 64}
LATENT = (
    SMALL
    | EXPERTS
    | {"n_routed_experts": 8, "n_group": 2, "topk_group": 1, "first_k_dense_replace": 2}
    | {"kv_lora_rank": 32, "q_lora_rank": 64, "num_key_value_heads": 4}
    | {"qk_rope_head_dim": 32, "qk_nope_head_dim": 32, "v_head_dim": 32}
)
FAMILIES = {
    "llama": SMALL,
    "mistral": SMALL | {"sliding_window": 24},
    "gemma2": SMALL | {"sliding_window": 24, "layer_types": ALTERNATING},
    "gemma3_text": SMALL | {"sliding_window": 24, "layer_types": ALTERNATING},
    "mixtral": SMALL | {"num_local_experts": 4},
    "qwen3_moe": SMALL | EXPERTS | {"num_experts": 8, "mlp_only_layers": [2]},
    "gpt_oss": SMALL | {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 24},
    "deepseek_v3": LATENT,
    "deepseek_v32": LATENT | {"index_n_heads": 2, "index_head_dim": 64, "index_topk": 16},
    "llama4_text": SMALL
    | {"intermediate_size": 64, "intermediate_size_mlp": 256, "num_local_experts": 4}
    | {"attention_chunk_size": 24, "no_rope_layer_interval": 2},
    "gemma4_text": SMALL
    | {"sliding_window": 24, "layer_types": ALTERNATING, "global_head_dim": 64}
    | {"enable_moe_block": True, "num_experts": 8, "top_k_experts": 2, "moe_intermediate_size": 64}
    | {"hidden_size_per_layer_input": 0, "attention_k_eq_v": True, "num_global_key_value_heads": 1},
    "qwen3_5_text": SMALL
    | {"layer_types": ["linear_attention", "full_attention"] * 3}
    | {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
    | {"linear_key_head_dim": 32, "linear_value_head_dim": 32},
    "mamba2": {"hidden_size": 128, "num_hidden_layers": 6, "vocab_size": 512}
    | {"num_heads": 8, "head_dim": 32, "n_groups": 2, "state_size": 16, "chunk_size": 16},
    "phi3": SMALL | {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4}},
    "lfm2": SMALL | {"layer_types": ["conv", "conv", "full_attention"] * 2},
    "gpt2": {"n_embd": 128, "n_layer": 6, "n_head": 4, "vocab_size": 512},
    "gpt_neo": {"hidden_size": 128, "num_layers": 6, "num_heads": 4, "vocab_size": 512}
    | {"attention_types": [[["global", "local"], 3]], "window_size": 24},
    "gpt_neox": SMALL,
    "opt": SMALL | {"ffn_dim": 256, "word_embed_proj_dim": 128},
    "falcon": {"hidden_size": 128, "num_hidden_layers": 6, "num_attention_heads": 4},
    "mpt": {"d_model": 128, "n_layers": 6, "n_heads": 4, "vocab_size": 512},
    "jetmoe": {"hidden_size": 128, "intermediate_size": 64, "num_hidden_layers": 6}
    | {"num_key_value_heads": 2, "kv_channels": 32, "num_local_experts": 4, "vocab_size": 512},
    "minimax": SMALL
    | {"num_local_experts": 4, "layer_types": ["linear_attention", "full_attention"] * 3},
    "recurrent_gemma": SMALL
    | {"lru_width": 128, "attention_window_size": 24, "block_types": ["recurrent", "attention"]},
    "bloom": {"hidden_size": 128, "n_layer": 6, "n_head": 4, "vocab_size": 512},
}


def _command(name, capsys):
    def call(*arguments, status=0):
        capsys.readouterr()
        actual = main([name, *map(str, arguments)])
        printed = capsys.readouterr()
        assert actual == status, printed
        if status:
            assert (printed.out, printed.err.count("\n")) == ("", 1)
            return printed.err
        return json.loads(printed.out) if "--json" in arguments else printed.out

    return call


@pytest.fixture(name="llm")
def llm_command(capsys):
    return _command("llm", capsys)


@pytest.fixture(name="serving")
def serving_command(capsys):
    return _command("serving", capsys)


@pytest.fixture(autouse=True)
def one_thread():
    """On operators this small, PyTorch's threads only wait for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def write_config(folder, family, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps({"model_type": family} | FAMILIES.get(family, {}) | changes))
    return str(path)
