"""Small unmodified models, wholly on every preset."""

import pytest
import torch
import transformers
from torch import nn

from support import compiled, profiled, relative_error
from tilery._workloads.models.plain import Block

TEXT = {
    "hidden_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "vocab_size": 101,
    "initializer_range": 0.15,  # large enough for every layer to matter
}


def convolutional():
    layers = [nn.Conv2d(3, 12, 5, 2, 2), nn.MaxPool2d(3, 2, 1), Block(12, 20, 2, bottleneck=False)]
    layers += [nn.Conv2d(20, 20, 3, groups=20), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(20, 7)), {"input": torch.randn(2, 3, 37, 41)}


def tokens():
    mask = (torch.arange(13) < torch.tensor([[13], [9]])).long()
    return {"input_ids": torch.randint(101, (2, 13)), "attention_mask": mask}


def bert():
    config = transformers.BertConfig(**TEXT, intermediate_size=70)
    return transformers.BertForMaskedLM(config), tokens()


def gpt2():
    config = transformers.GPT2Config(**TEXT, bos_token_id=1, eos_token_id=2, use_cache=False)
    return transformers.GPT2LMHeadModel(config), tokens()


def llama():
    config = transformers.LlamaConfig(
        **TEXT, intermediate_size=70, num_key_value_heads=2, use_cache=False
    )
    return transformers.LlamaForCausalLM(config), tokens()


@pytest.mark.parametrize("where", ["cpu", "tiny", "edge", "server"])
@pytest.mark.parametrize("build", [convolutional, bert, gpt2, llama])
def test_matches_eager(build, where):
    model, inputs = build()
    options = {"target": "cpu"} if where == "cpu" else {"chip": where}
    actual, report = profiled(compiled(model.eval(), strict=True, **options), **inputs)
    expected = model(**inputs)
    logits = [getattr(result, "logits", result) for result in (actual, expected)]
    assert relative_error(*logits) < 3e-5
    assert report["complete"]
    if where != "cpu":
        assert report["seconds"] >= report["flops"] / report["chip"]["peak_flops"]["fp32"] > 0
