"""Sample inputs for transformers' models of text, images and speech. Any other needs `--input`."""

import inspect
from typing import Any

import torch

from tilery._workloads.models.workload import Request, Workload

_TOKENS = 128
# Of a model with several parts: the input that runs each, its configuration, and its name.
_ENCODERS = (
    ("pixel_values", "vision_config", "image encoder"),
    ("input_features", "audio_config", "audio encoder"),
)


def with_sample_inputs(model: Any, request: Request) -> Workload:
    """A language model that can also take images or sound is given text alone."""
    config, batch = model.config, request.batch
    parameters = inspect.signature(model.forward).parameters
    wanted = {model.main_input_name, *(n for n, x in parameters.items() if x.default is x.empty)}
    if hasattr(model, "get_text_features") and hasattr(model, "get_image_features"):
        wanted |= {"input_ids", "pixel_values"}  # it compares the two, as CLIP does
    if config.is_encoder_decoder:
        wanted.add("decoder_input_ids")

    text = config if hasattr(config, "vocab_size") else config.get_text_config(decoder=True)
    vocabulary = getattr(text, "vocab_size", None)
    length = min(_TOKENS, getattr(text, "max_position_embeddings", None) or _TOKENS)
    inputs: dict[str, Any] = {}
    if "input_ids" in wanted and vocabulary:
        inputs["input_ids"] = torch.randint(vocabulary, (batch, length))
    if "pixel_values" in wanted:
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", config)
        side = getattr(vision, "image_size", 224)
        sides = (side, side) if isinstance(side, int) else side
        image = torch.randn(batch, getattr(vision, "num_channels", 3), *sides)
        inputs["pixel_values"] = image.to(request.dtype)
    if "input_features" in wanted and hasattr(config, "max_source_positions"):
        features = torch.randn(batch, config.num_mel_bins, 2 * config.max_source_positions)
        inputs["input_features"] = features.to(request.dtype)
    if "decoder_input_ids" in wanted and vocabulary:
        inputs["decoder_input_ids"] = torch.randint(vocabulary, (batch, length))
    passes_on = any(x.kind is x.VAR_KEYWORD for x in parameters.values())
    if "use_cache" in parameters or (passes_on and getattr(text, "use_cache", False)):
        inputs["use_cache"] = False
    idle = {name: part for name, key, part in _ENCODERS if getattr(config, key, None)}
    return Workload(model.eval(), [], inputs, vocabulary, idle_parts=idle)
