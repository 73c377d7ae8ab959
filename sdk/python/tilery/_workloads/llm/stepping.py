"""Calling a decoder for one launch: on whole prompts, or on one token of each sequence."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from tilery._native import Error
from tilery._workloads.llm import kv_cache
from tilery._workloads.llm.steps import CACHE_NAMES


def add_masking(model: Any) -> None:
    """Makes each step work out its own mask, so that only positions cross the host link."""

    def with_mask(_: object, args: Any, kwargs: dict[str, Any]) -> Any:
        cache = next(kwargs[name] for name in CACHE_NAMES if name in kwargs)
        mask = kv_cache.seen_rows(cache)
        return args, kwargs if mask is None else kwargs | {"attention_mask": mask}

    model.register_forward_pre_hook(with_mask, with_kwargs=True)


def prefill_arguments(
    model: Any, cache: Any, tokens: torch.Tensor, lengths: torch.Tensor | None = None
) -> dict[str, Any]:
    """With `lengths`, each prompt is the last so many tokens of its row."""
    if lengths is None:
        kv_cache.set_positions(cache, None, is_decoding=False)
        return _arguments(model, cache, tokens)
    positions = torch.arange(-tokens.shape[1], 0) + lengths[:, None]
    kv_cache.set_positions(cache, positions, is_decoding=False)
    arguments = _arguments(model, cache, tokens, position_ids=positions.clamp(min=0))
    return arguments | {"attention_mask": positions >= 0}


def decode_arguments(
    model: Any, cache: Any, tokens: torch.Tensor, positions: torch.Tensor
) -> dict[str, Any]:
    """`tokens` and `positions` have a row of one for each sequence. It needs `add_masking`."""
    kv_cache.set_positions(cache, positions, is_decoding=True)
    return _arguments(model, cache, tokens, position_ids=positions)


def _arguments(model: Any, cache: Any, tokens: torch.Tensor, **optional: Any) -> dict[str, Any]:
    accepted = inspect.signature(model.forward).parameters
    name = next((name for name in CACHE_NAMES if name in accepted), None)
    if name is None:
        raise Error(f"{type(model).__name__} takes no cache")
    optional["logits_to_keep"] = 1
    arguments = {"input_ids": tokens, name: cache, "use_cache": True}
    return arguments | {key: value for key, value in optional.items() if key in accepted}
