"""Programs from `torch.export`."""

import pytest
import torch
import transformers
from torch import nn
from torch.testing import assert_close

import tilery
from support import compiled, profiled


def dynamic_program():
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Sequential(nn.Linear(4, 2)))
    shapes = ({0: torch.export.Dim("batch")},)
    return model, torch.export.export(model, (torch.randn(3, 4),), dynamic_shapes=shapes)


def test_a_program_costs_what_its_model_does():
    config = transformers.LlamaConfig(
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        intermediate_size=40,
        vocab_size=99,
        use_cache=False,
    )
    model = transformers.LlamaForCausalLM(config).eval()
    inputs = {"input_ids": torch.randint(99, (1, 5))}
    exported = tilery.estimate(torch.export.export(model, (), inputs)).to_dict()
    direct = tilery.estimate(model, (), inputs).to_dict()
    assert exported["complete"]
    for key in ("flops", "transfer_bytes"):
        assert exported[key] == direct[key]


def test_estimates_take_the_example_inputs_or_others():
    model, program = dynamic_program()
    assert tilery.estimate(program).to_dict()["workload"]["batch"] == 3
    x = torch.randn(5, 4)
    exported, direct = (tilery.estimate(each, x).to_dict() for each in (program, model))
    assert exported["kernels"] == direct["kernels"]  # their modules' names too


def test_inputs_that_a_program_was_not_exported_for():
    with pytest.raises(tilery.Error, match=r"exported for other inputs.*== 4"):
        tilery.estimate(dynamic_program()[1], torch.randn(3, 5))


def test_compiling_a_loaded_program(target, tmp_path):
    model, program = dynamic_program()
    torch.export.save(program, tmp_path / "model.pt2")
    module = torch.export.load(tmp_path / "model.pt2").module()
    run = compiled(module, fullgraph=False, target=target, strict=True)
    for batch in (3, 6):
        x = torch.randn(batch, 4)
        y, report = profiled(run, x)
        assert_close(y, model(x))
        assert report["complete"]
