"""What `tilery llm` does without simulating: planning, published results, and bad input."""

import pytest
import torch
import transformers

from llm_support import FAMILIES, llm_command, write_config  # noqa: F401
from tilery._base.settings import DEFAULT_SETTINGS
from tilery._workloads.llm import memory, published
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.llm.graphs import Graphs
from tilery._workloads.llm.request import Request

COST = DEFAULT_SETTINGS.cost


@pytest.mark.parametrize("answer", [1, 2, 3, 20, 500])
def test_interpolation_is_exact_for_a_line_that_bends_at_a_window(answer):
    def seconds(context):
        return 7 + 2 * context + 3 * min(context, 24)

    samples = Request(10, answer, 1).samples([24])
    assert len(samples) <= 4
    total = sum(steps * seconds(context) for context, steps in samples.items())
    assert total == sum(map(seconds, range(11, 10 + answer)))


def test_short_prompts_share_a_launch():
    plans = [Request(tokens, 8, 17) for tokens in (16, 128, 5000)]
    assert [(x.prefill_launches(), x.prefill().batch) for x in plans] == [(1, 17), (2, 9), (17, 1)]
    assert [x.prefill(ways=4).batch for x in plans] == [17, 17, 4]


@pytest.mark.parametrize("extra", [lambda n: 0, lambda n: 40 * min(n, 16), lambda n: n * n // 9])
@pytest.mark.parametrize("capacity", [900, 1150, 5000, 123456])
def test_the_search_finds_the_largest_batch(extra, capacity, monkeypatch):
    tried = []

    def measure(_, request):
        tried.append(request.batch)
        return memory.Memory(1000, 100 * request.batch, 0, extra(request.batch), capacity)

    monkeypatch.setattr(memory, "measure", measure)
    fitting = [n for n in range(1, 2000) if 1000 + 100 * n + extra(n) <= capacity]
    assert memory.largest_batch(None, Request(8, 8, 1)) == max(fitting, default=1)
    assert len(tried) <= 9


def test_published_results_are_for_the_same_model_and_lengths():
    h100_fp8, h100, a100 = published.results(8_030_261_248, 2048, 128, COST)
    assert (h100_fp8["dtype"], a100["chip"], h100["date"]) == ("fp8", "A100 SXM 80GB", "2024-08")
    # A million tokens at 1,852.48 a second take 0.14995 hours, at $1.99, $2.49 or $10.80.
    rent = h100["rental_usd_per_million_output_tokens"]
    assert rent == pytest.approx({"low": 0.2984, "typical": 0.3734, "high": 1.6195}, rel=1e-3)
    assert published.results(8_030_261_248, 2048, 129, COST) == []
    assert published.results(8_030_261_249, 2048, 128, COST) == []


BAD_INPUT = {
    "llama3-8": "did you mean llama3-8b",
    "resnet18": "unknown language model",
    "hf:": "unknown language model",
    "missing.json": "cannot read missing.json",
    "hf:./missing": "cannot read missing",
    "gpt2 --batch most": "--batch",
    "gpt2 --output-tokens 0": "--output-tokens",
    "gpt2 --weight-dtype fp32": "needs the same --dtype",
    "gpt2 --input-tokens 1000 --output-tokens 26": "1,024 positions, not 1,025",
    "gpt2 --set cost.margin=-1": "margin",
    "gpt2 --set compiler.mappings=any": "generating takes several",
}
BAD_CONFIGS = {
    "": "is not JSON",
    "[1]": "has no model_type",
    '{"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}': "is never run",
    '{"model_type": "mine", "architectures": ["Mine", "pipeline", 3]}': "none of the architectures",
    '{"model_type": "xlstm", "num_hidden_layers": 1}': "xLSTMCache, which is not a transformers",
    '{"model_type": "t5"}': "not a decoder",
    '{"model_type": "bert"}': "not a decoder",
    '{"model_type": "llama", "hidden_size": "wide"}': "hidden_size",
    '{"model_type": "llama", "num_hidden_layers": 0}': "0 layers",
}


@pytest.mark.parametrize("line", BAD_INPUT)
def test_bad_input_gets_one_line(line, llm):
    assert BAD_INPUT[line] in llm(*line.split(), status=2)


@pytest.mark.parametrize("text", BAD_CONFIGS)
def test_a_bad_configuration_gets_one_line(text, llm, tmp_path):
    (tmp_path / "config.json").write_text(text)
    assert BAD_CONFIGS[text] in llm(f"hf:{tmp_path}", status=2)


def test_a_folder_stands_for_its_configuration(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "llama", "hidden_size": 64}')
    assert '"hidden_size": 64' in Decoder.find(str(tmp_path)).config


def test_a_model_type_that_transformers_lacks_is_known_by_its_architectures(tmp_path):
    usual = Graphs(write_config(tmp_path, "deepseek_v3")).outline
    fields = FAMILIES["deepseek_v3"] | {"architectures": ["Mine", "DeepseekV3ForCausalLM"]}
    renamed = Graphs(write_config(tmp_path, "mine", **fields)).outline
    assert renamed.parameters == usual.parameters
    assert "built as DeepseekV3ForCausalLM" in renamed.notes[0]


# In billions, as their makers give them. That of Llama 4 includes a vision tower.
SIZES = {
    "qwen3-32b": 32.8,
    "qwen3-30b-a3b": 30.5,
    "qwen3-235b-a22b": 235,
    "qwen3.5-27b": 27,
    "deepseek-v3": 671,
    "deepseek-v3.2": 671,
    "kimi-k2": 1040,
    "gpt-oss-20b": 20.9,
    "gpt-oss-120b": 116.8,
    "llama4-scout": 109,
    "gemma4-26b-a4b": 25.2,
    "mamba2-7b": 7.3,
}


@pytest.mark.long
@pytest.mark.parametrize("name", SIZES)
def test_a_built_in_model_has_its_published_size(name):
    assert Graphs(name).outline.parameters == pytest.approx(SIZES[name] * 1e9, rel=0.015)


@pytest.mark.long
def test_the_published_models_have_the_sizes_that_they_are_known_by():
    llama2_13b = {"hidden_size": 5120, "intermediate_size": 13824, "num_hidden_layers": 40}
    gemma_2b = {"hidden_size": 2048, "intermediate_size": 16384, "num_hidden_layers": 18}
    configs = {
        "Llama 2 7B": transformers.LlamaConfig(),
        "Llama 2 13B": transformers.LlamaConfig(**llama2_13b, num_attention_heads=40),
        "Gemma 7B": transformers.GemmaConfig(),
        "Gemma 2B": transformers.GemmaConfig(
            **gemma_2b, num_attention_heads=8, num_key_value_heads=1
        ),
    }
    with torch.device("meta"):
        models = {
            name: transformers.AutoModelForCausalLM.from_config(x) for name, x in configs.items()
        }
    sizes = {name: model.num_parameters() for name, model in models.items()}
    sizes |= {f"Llama 3 {n}B": Graphs(f"llama3-{n}b").outline.parameters for n in (8, 70)}
    for name, size in sizes.items():
        assert published.results(size, *published.lengths(size)[0], COST)[0]["model"] == name
