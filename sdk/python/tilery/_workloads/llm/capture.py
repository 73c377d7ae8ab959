"""Building a decoder without weights, and capturing its steps as graphs."""

from __future__ import annotations

import dataclasses
import functools
import json
import warnings
from typing import Any

import torch
import transformers

from tilery._base.causes import failing_as
from tilery._native import Error
from tilery._workloads.formats import NarrowTypes
from tilery._workloads.llm import kv_cache, stepping, survey, tracing
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.llm.meta_runs import without_values
from tilery._workloads.llm.steps import Captured, Outline, Step
from tilery._workloads.llm.text_part import TextPart
from tilery._workloads.models import libraries
from tilery._workloads.models.checkpoint import naming_keys, table_in
from tilery._workloads.quantise.model import quantise

_MAX_LAYERS = 4096
_EXPERTS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
# A model's warnings are about values, and here it has none.
quietly = functools.partial(warnings.catch_warnings, action="ignore")


def build(decoder: Decoder, dtype: torch.dtype) -> Any:
    """On PyTorch's default device. Of a model that also takes images or sound, the text part."""
    if not decoder.config:
        return libraries.transformer(decoder.name, dtype).eval()
    fields = json.loads(decoder.config)
    with naming_keys(fields):
        return _text_part(libraries.configuration(fields), dtype)


def _text_part(config: Any, dtype: torch.dtype) -> Any:
    kind = config.model_type
    classes = transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    whole, text = config, config.get_text_config(decoder=True)
    candidates = [] if whole.is_encoder_decoder else [text, whole]
    config = next((x for x in candidates if type(x) in classes), None)
    with_images = transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if config is None and candidates and type(whole) in with_images:
        config = text
    is_encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(
        config, "is_decoder", False
    )
    if config is None or is_encoder:
        raise Error(f"a {kind} model is not a decoder that generates text by itself")
    if not 0 < getattr(config, "num_hidden_layers", 1) <= _MAX_LAYERS:
        raise Error(f"it has {config.num_hidden_layers} layers, not from 1 to {_MAX_LAYERS}")
    if type(config) not in classes:
        return TextPart(with_images[type(whole)]._from_config(whole, dtype=dtype)).eval()
    return classes[type(config)]._from_config(config, dtype=dtype).eval()


def _likeliest(_: object, __: object, result: Any) -> torch.Tensor:
    return result.logits[:, -1].argmax(-1)


def _fix_frequencies(model: Any) -> None:
    """Rotary embeddings that adapt to the context branch on a value. Their work is the same."""
    for module in model.modules():
        kinds = getattr(module, "rope_type", None)
        if isinstance(kinds, str | dict):
            module.rope_type = (
                "default" if isinstance(kinds, str) else dict.fromkeys(kinds, "default")
            )


def _notes(fields: dict[str, Any]) -> list[str]:
    """On how the model that is timed may differ from the checkpoint."""
    notes = []
    if stand_in := libraries.stand_in_class(fields):
        notes.append(
            f"transformers has no model_type {fields.get('model_type')!r}, so the model is built "
            f"as {stand_in.__name__}, which its architectures name."
        )
    return notes


def load_weightless(decoder: Decoder, dtype: str, narrow: NarrowTypes) -> tuple[Any, Outline]:
    """The model on the meta device, in its narrow types."""
    fields = json.loads(decoder.config or "{}")
    with (
        failing_as(f"cannot load {decoder.name}", also_ours=True),
        quietly(),
        torch.device("meta"),
    ):
        model = build(decoder, getattr(torch, dtype))
        parameters = sum(weight.numel() for weight in model.parameters())
        outcome = quantise(model, narrow, table_in(fields))
        cache_notes = kv_cache.notes(model.config, outcome.types.kv_dtype)
        outline = Outline(
            parameters=parameters,
            windows=kv_cache.windows(model.config),
            positions=getattr(model.config, "max_position_embeddings", None),
            has_position_table=not getattr(model.config, "rope_parameters", None),
            notes=[*outcome.notes, *cache_notes, *_notes(fields)],
            narrow=dataclasses.asdict(outcome.types),
            experts=max(_count(model.config, key) for key in _EXPERTS),
        )
        _fix_frequencies(model)
    return model, outline


def _count(config: Any, key: str) -> int:
    value = getattr(config, key, 0)
    return value if isinstance(value, int) else 0


class Tracer:
    def __init__(self, decoder: Decoder, dtype: str, narrow: NarrowTypes) -> None:
        self._name = decoder.name
        self._caches: dict[int, Any] = {}  # the latest for each batch
        self._model, self.outline = load_weightless(decoder, dtype, narrow)
        stepping.add_masking(self._model)
        self._model.register_forward_hook(_likeliest)

    def capture(self, step: Step) -> Captured:
        """The graph takes tokens, updates the cache, and gives each sequence's next token."""
        with failing_as(f"cannot capture {self._name}", also_ours=True), quietly():
            with without_values():
                cache = self._new_cache(step)
                kinds = survey.equal_layers(self._model, self._arguments(cache, step))
                arguments = self._arguments(cache, step)
            graph, segment = tracing.trace(self._model, arguments, kinds)
            if not segment.updates:
                raise Error("it keeps nothing in its cache, so it is not a decoder")
        return Captured(graph.to_text())

    def _new_cache(self, step: Step) -> Any:
        model, kv_dtype, cache = self._model, self.outline.narrow["kv_dtype"], None
        if step.batch in self._caches:
            cache = stepping.resized_cache(model, self._caches[step.batch], step.context, kv_dtype)
        if cache is None:
            cache = stepping.shaped_cache(model, step.batch, step.context, kv_dtype)
        self._caches[step.batch] = cache
        return cache

    def _arguments(self, cache: Any, step: Step) -> dict[str, Any]:
        tokens = torch.zeros(step.batch, step.prompt or 1, dtype=torch.int64)
        if step.prompt:
            return stepping.prefill_arguments(self._model, cache, tokens)
        return stepping.decode_arguments(self._model, cache, tokens, torch.zeros_like(tokens))
