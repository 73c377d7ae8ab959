"""Calling a decoder for one launch: on whole prompts, or on one token of each sequence."""

from __future__ import annotations

import inspect
import sys
import typing
from typing import Any

import torch
from transformers import Cache

from tilery._native import Error
from tilery._workloads.llm import kv_cache, loose_state
from tilery._workloads.llm.narrow_cache import with_twins
from tilery._workloads.llm.steps import CACHE_NAMES


def _cache_in(kwargs: dict[str, Any]) -> Any:
    return next(kwargs[name] for name in CACHE_NAMES if name in kwargs)


def add_masking(model: Any) -> None:
    """Makes each step work out its own mask, so that only positions cross the host link.

    It also keeps, in the cache, any state that the model would keep elsewhere.
    """

    def before(_: object, args: Any, kwargs: dict[str, Any]) -> Any:
        cache = _cache_in(kwargs)
        if cache.is_decoding:
            loose_state.lend(cache)
        mask = kv_cache.seen_rows(cache)
        return args, kwargs if mask is None else kwargs | {"attention_mask": mask}

    def after(_: object, __: object, kwargs: dict[str, Any], ___: object) -> None:
        loose_state.take_back(_cache_in(kwargs))

    model.register_forward_pre_hook(before, with_kwargs=True)
    model.register_forward_hook(after, with_kwargs=True)


def shaped_cache(model: Any, batch: int, length: int, kv_dtype: str | None = None) -> Any:
    """For `length` positions, on the default device. Only running the model tells its shapes."""
    cache = kv_cache.new_cache(model.config, length, kv_dtype)
    tokens, attributes = (
        torch.zeros(batch, 1, dtype=torch.int64),
        loose_state.attributes_of(model),
    )
    with torch.no_grad():
        if own_class := _own_cache_class(model):
            layers, cache = cache.layers, own_class()
            model(**prefill_arguments(model, cache, tokens))
            cache.layers = layers
            loose_state.adopt(cache, loose_state.entries_of(cache))
        model(**prefill_arguments(model, cache, tokens))
    loose_state.adopt(cache, attributes)
    return cache


def resized_cache(model: Any, like: Any, length: int, kv_dtype: str | None) -> Any:
    """As `shaped_cache` gave `like`, without running the model. None unless it has only rings."""
    cache = kv_cache.new_cache(model.config, length, kv_dtype)
    kv_cache.set_positions(cache, None, is_decoding=False)
    if type(like) is not type(cache) or vars(like).keys() != vars(cache).keys():
        return None
    for old, new in zip(with_twins(like.layers), with_twins(cache.layers), strict=True):
        if not isinstance(old, kv_cache.RingLayer) or hasattr(old, "slots"):
            return None
        if old.is_initialized:
            new.lazy_initialization(old.keys, old.values)
    return cache


def _own_cache_class(model: Any) -> Any:
    """If the model's file defines one, the model takes no other."""
    file = type(model).__module__
    classes = (x for x in vars(sys.modules[file]).values() if isinstance(x, type))
    return next((x for x in classes if issubclass(x, Cache) and x.__module__ == file), None)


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
    for kind in typing.get_args(accepted[name].annotation):
        if kind.__module__ == type(model).__module__ and not issubclass(kind, Cache):
            raise Error(f"it keeps its state in {kind.__name__}, which is not a transformers cache")
    optional["logits_to_keep"] = 1
    arguments = {"input_ids": tokens, name: cache, "use_cache": True}
    return arguments | {key: value for key, value in optional.items() if key in accepted}
