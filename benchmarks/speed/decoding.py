"""What the host pays for a decode step with values, as the KV cache's capacity grows."""

import time

import torch
import transformers

from speed.figures import Figure, MeasurementError, Settings, at_most

CAPACITIES = (256, 32768)
PROMPT_TOKENS = 32
STEPS = 9


def _step_seconds(model: torch.nn.Module, config: object, capacity: int) -> float:
    """The processor time of the quickest step, each of which is checked against eager's."""
    caches = [transformers.StaticCache(config, max_cache_len=capacity) for _ in range(2)]
    for cache in caches:
        model(torch.arange(PROMPT_TOKENS)[None], None, None, cache)

    def step(token: torch.Tensor, cache: object = caches[0]) -> torch.Tensor:
        logits: torch.Tensor = model(token, None, None, cache).logits
        return logits

    torch.compiler.reset()
    compiled = torch.compile(step, backend="tilery", fullgraph=True, options={"strict": True})
    tokens, times, logits = torch.arange(STEPS).view(-1, 1, 1), [], []
    for token in tokens:
        start = time.process_time()
        logits.append(compiled(token))
        times.append(time.process_time() - start)
    for token, actual in zip(tokens, logits, strict=True):
        if not torch.allclose(actual, step(token, caches[1]), atol=1e-3):
            raise MeasurementError(f"the logits differ from eager's at a capacity of {capacity}")
    return min(times)


@torch.no_grad()
def capacity(settings: Settings) -> list[Figure]:
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=1024,
        hidden_size=512,
        intermediate_size=1024,
        num_hidden_layers=2,
        num_attention_heads=8,
        num_key_value_heads=4,
        max_position_embeddings=CAPACITIES[1],
    )
    model = transformers.LlamaForCausalLM(config).eval()
    small, large = (_step_seconds(model, config, each) for each in CAPACITIES)
    work = f"a decode step with values: a cache of {CAPACITIES[1]:,} over one of {CAPACITIES[0]}"
    detail = f"{large * 1e3:,.1f} ms against {small * 1e3:,.1f} ms"
    settings.say(f"{work}: {detail}")
    return [Figure(work, large / small, at_most(1.25, "{:.2f}x"), detail)]
