"""Small models are served with values, and the estimate is held to that run."""

import copy
import json
import random

import pytest
import torch

import tilery
from llm_support import one_thread, write_config  # noqa: F401
from serving_support import LiveServer
from tilery import _native
from tilery._workloads.formats import AS_STORED
from tilery._workloads.llm import capture
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.serving.graphs import StepGraphs
from tilery._workloads.serving.prices import whole_report
from tilery._workloads.serving.run import Run
from tilery._workloads.serving.shapes import Shape

REQUESTS = 50
SMALL_SERVER = {"max_batch": 4, "chunk_tokens": 32, "page_tokens": 16, "cache_tokens": 160}
# The runtime would give each of a server's many programs its own copy of so small a model, packed
# or in the shared SRAM, where the estimate takes them to share one. So neither is made.
CHIP = tilery.Chip.load("edge").replace({"shared_sram.reserved": "8 MiB", "links.count": 2})
UNPACKED = {"compiler.pack_weights": False}


def draw_requests(count):
    """Most begin with one of two system prompts. Only its first 32 tokens are named."""
    draw = random.Random(0)

    def tokens(length):
        return [draw.randrange(3, 512) for _ in range(length)]

    systems, requests = [tokens(32), tokens(32)], []
    for _ in range(count):
        system = draw.choice([0, 1, None])
        start = [] if system is None else systems[system]
        requests.append((start + tokens(draw.randint(1, 50)), draw.randint(1, 40), system))
    return requests


def eagers_tokens(model, prompt, count):
    tokens, cache, answer = torch.tensor([prompt]), None, []
    for _ in range(count):
        result = model(tokens, past_key_values=cache, use_cache=True)
        tokens, cache = result.logits[:, -1:].argmax(-1), result.past_key_values
        answer.append(int(tokens))
    return answer


def serve(tmp_path, family, count, changes=None, **flags):
    """Checks the tokens. Gives the estimate, the run with values, and that run's energy."""
    path = write_config(tmp_path, family, **{"num_hidden_layers": 2} | (changes or {}))
    drawn, trace = draw_requests(count), tmp_path / "trace.jsonl"
    rows = ({"input_length": len(x), "output_length": n} for x, n, _ in drawn)
    trace.write_text("\n".join(map(json.dumps, rows)))
    flags = SMALL_SERVER | {"dtype": "fp32", "concurrency": 6, "host_time": "1 ns"} | flags
    deployment = tilery.serving(path, CHIP, requests=trace, options=UNPACKED, **flags)._deployment
    requests = copy.copy(deployment.question.requests)
    prefixes = [[] if system is None else [system] for _, _, system in drawn]
    vars(requests).update(prefixes=prefixes, prefix_block_tokens=32)
    estimate = deployment.run(requests, None, 6, deployment.most)

    torch.manual_seed(0)
    model = capture.build(Decoder.find(path), torch.float32)
    with torch.no_grad():
        for weight in model.parameters():  # or each token would follow from the last alone
            weight.mul_(4 if weight.dim() > 1 else 1)
        # And tokens differ enough to spread over the experts, as a trained model's do.
        model.get_input_embeddings().weight.mul_(16)
        expected = [x + eagers_tokens(model, x, n) for x, n, _ in drawn]
    live = LiveServer(deployment, model, [x for x, _, _ in drawn])
    server, engine = deployment.server(deployment.most), _native.CalledEngine(live)
    outcome = _native.serve(requests.load(None, 6), server, engine, lambda *_: None)
    assert live.tokens == expected
    assert all(report.complete() for report in live.reports)
    return deployment, estimate, Run(requests, 6, deployment.most, outcome, [], list), live.reports


@pytest.mark.parametrize("family", ["llama", pytest.param("mixtral", marks=pytest.mark.long)])
def test_eagers_tokens_are_served_and_the_estimate_is_within_2_percent(family, tmp_path):
    deployment, estimate, run, reports = serve(tmp_path, family, REQUESTS)
    assert run.outcome.preemptions > 0
    assert run.outcome.reused_tokens > 0
    assert estimate.seconds == pytest.approx(run.seconds, rel=0.02)
    for name, figures in run.figures.items():
        assert estimate.figures[name] == pytest.approx(figures, rel=0.02), name
    joules = sum(tilery.Report(x).to_dict()["energy_joules"] for x in reports)
    whole = tilery.Report(whole_report(deployment, estimate)).to_dict()
    assert whole["energy_joules"] == pytest.approx(joules, rel=0.02)


@pytest.mark.long
@pytest.mark.parametrize("family", ["gemma3_text", "qwen3_moe"])
def test_a_step_of_any_size_has_the_graph_that_tracing_it_gives(family, tmp_path):
    decoder = Decoder.find(write_config(tmp_path, family))
    graphs = StepGraphs(decoder, "bfloat16", AS_STORED, 16, use_cache=False)
    shape = Shape(ranks=4, decodes=6, rows=2, row_tokens=64, width=20, pool=100)
    assert graphs.text(shape) == graphs._capture(shape)


@pytest.mark.long
@pytest.mark.parametrize(
    ("family", "changes", "flags"),
    [
        ("gpt_oss", {}, {}),
        ("deepseek_v3", {"first_k_dense_replace": 1}, {"parallel": "dp=2,ep=2"}),
        ("mistral", {}, {"parallel": "tp=2"}),
    ],
)
def test_windows_latents_and_several_chips_give_eagers_tokens(family, changes, flags, tmp_path):
    chips = {"num_chips": 2} if flags else {}
    _, estimate, run, _ = serve(tmp_path, family, 12, changes, **flags, **chips)
    assert estimate.seconds == pytest.approx(run.seconds, rel=0.05)
