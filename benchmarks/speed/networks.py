"""Whole networks in bf16, timed by `tilery.estimate` without weights."""

from typing import Any

import torch

import tilery
from speed.figures import Figure, MeasurementError, Settings, at_most
from speed.timing import Report
from tilery._workloads.models import libraries
from tilery._workloads.models.load import BUILT_IN
from tilery._workloads.models.workload import Request, Workload

CONTEXT = 2048
LLAMA_LAYERS = 32


def without_weights(name: str) -> Workload:
    with torch.device("meta"):
        return BUILT_IN[name](Request(dtype=torch.bfloat16))


def transformer(name: str, layers: int) -> Any:
    """A built-in transformer of another depth, without weights."""
    with torch.device("meta"):
        return libraries.transformer(name, torch.bfloat16, num_hidden_layers=layers).eval()


def llama_step(tokens: int, layers: int) -> Workload:
    """The last `tokens` of the context, which go into a static cache that holds all of it."""
    import transformers

    model = transformer("llama3-8b", layers)
    config, meta = model.config, torch.device("meta")
    with meta:
        cache = transformers.StaticCache(config=config, max_cache_len=CONTEXT)
        cache.early_initialization(
            1, config.num_key_value_heads, config.head_dim, model.dtype, meta
        )
        inputs = {
            "input_ids": torch.zeros(1, tokens, dtype=torch.int64),
            "position_ids": torch.arange(CONTEXT - tokens, CONTEXT)[None],
        }
    options = {"past_key_values": cache, "use_cache": True, "logits_to_keep": 1}
    return Workload(model, [], inputs | options)


def estimate(workload: Workload, chip: tilery.Chip, settings: Settings) -> Report:
    report = tilery.estimate(workload.model, workload.args, workload.kwargs, chip=chip)
    if not report.complete:
        raise MeasurementError(f"the model does not run wholly on the chip:\n{report}")
    settings.say(str(report))
    return report.to_dict()


def resnet50(settings: Settings) -> list[Figure]:
    chip = tilery.Chip.load("edge").replace({"core.count": 1})
    report = estimate(without_weights("resnet50"), chip, settings)
    work = "ResNet-50, batch 1, on `edge` with one core"
    return [Figure(work, report["cycles"], at_most(4.7e6, "{:,.0f} cycles"), _shares(report))]


def prefill(settings: Settings, layers: int = LLAMA_LAYERS) -> list[Figure]:
    report = estimate(llama_step(CONTEXT, layers), tilery.Chip.load("server"), settings)
    work = f"Llama 3 8B on `server`, prefill of {CONTEXT:,} tokens"
    return [Figure(work, report["seconds"] * 1e3, at_most(108, "{:.1f} ms"), _shares(report))]


def decode(settings: Settings, layers: int = LLAMA_LAYERS) -> list[Figure]:
    step = llama_step(1, layers)
    report = estimate(step, tilery.Chip.load("server"), settings)
    # An estimate has no value for the cache's length, so make sure that all of it was read.
    if report["dram_bytes"] < (least := _bytes_to_decode(step)):
        raise MeasurementError(f"the step moved {report['dram_bytes']:,} bytes but needs {least:,}")
    work = f"Llama 3 8B on `server`, one decode step at context {CONTEXT:,}"
    return [Figure(work, report["seconds"] * 1e3, at_most(11, "{:.2f} ms"), _shares(report))]


def _bytes_to_decode(step: Workload) -> int:
    """The whole cache, and every weight but the embedding table."""
    model: Any = step.model
    cache = sum(x.keys.nbytes + x.values.nbytes for x in step.kwargs["past_key_values"].layers)
    weights = sum(weight.nbytes for weight in model.parameters())
    return cache + weights - model.get_input_embeddings().weight.nbytes


def _shares(report: Report) -> str:
    chip, seconds, moved = report["chip"], report["seconds"], report["dram_bytes"]
    compute = report["flops"] / seconds / chip["peak_flops"]["bf16"]
    memory = moved / seconds / chip["dram_bandwidth"]
    return f"{compute:.0%} of peak; {moved / 1e9:.2f} GB at {memory:.0%} of DRAM bandwidth"
