"""Cutting a decoder down to its first layer, its last, and one of each kind between them.

The first and the last are kept apart because the compiler fuses them with what lies outside. The
others stay in place, doing nothing, so every layer keeps its number and its configuration.
"""

from __future__ import annotations

import collections
from collections.abc import Hashable, Sequence
from typing import Any

from torch import nn

_Traits = dict[str, Hashable]


def find_layers(model: Any) -> tuple[str, Sequence[nn.Module]]:
    """The path of the list of layers, and the list; or nothing, if the model has no such list."""
    count = getattr(model.config, "num_hidden_layers", None)
    lists = [
        (path, list(module))
        for path, module in model.named_modules()
        if isinstance(module, nn.ModuleList) and len(module) == count
    ]
    outermost = [
        (path, x) for path, x in lists if not any(path.startswith(f"{p}.") for p, _ in lists)
    ]
    return outermost[0] if len(outermost) == 1 else ("", [])


def count_repeats(layers: Sequence[nn.Module], config: Any) -> dict[int, int]:
    """The numbers of the layers to keep, and how many layers each stands for."""
    listed = {
        name: value
        for name, value in config.to_dict().items()
        if isinstance(value, list | tuple) and len(value) == len(layers)
    }
    traits = [
        _traits(layer) | {f"config {name}": _plain(value[n]) for name, value in listed.items()}
        for n, layer in enumerate(layers)
    ]
    labels = _labels(traits)
    first_of_kind: dict[Hashable, int] = {}
    repeats: collections.Counter[int] = collections.Counter()
    for number, own in enumerate(traits):
        kind = frozenset(item for item in own.items() if item[0] not in labels)
        is_end = number in (0, len(layers) - 1)
        repeats[number if is_end else first_of_kind.setdefault(kind, number)] += 1
    return dict(repeats)


def _plain(value: object) -> Hashable:
    """What of a setting may change the work. A float, such as a scale, changes only values."""
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    return value if isinstance(value, int | str | None) else type(value).__name__


def _traits(layer: nn.Module) -> _Traits:
    traits: _Traits = {}
    for path, module in layer.named_modules():
        traits[path] = type(module).__qualname__
        traits |= {f"{path} {k}": _plain(v) for k, v in vars(module).items() if k[0] != "_"}
    for path, tensor in [*layer.named_parameters(), *layer.named_buffers()]:
        traits[path] = tensor.dtype, tensor.shape
    return traits


def _labels(traits: Sequence[_Traits]) -> set[str]:
    """The attributes that only say which layer this is: its number, counted from 0 or from 1."""
    offsets = collections.defaultdict(set)
    for number, own in enumerate(traits):
        for name, value in own.items():
            offsets[name].add(value - number if type(value) is int else None)
    return {name for name, seen in offsets.items() if seen in ({0}, {1})}


class _Carry:
    """A layer may return a tuple, with state for the next one after the hidden states."""

    def __init__(self) -> None:
        self.rest: tuple[Any, ...] | None = None

    def keep(self, _: nn.Module, __: object, result: Any) -> None:
        self.rest = tuple(result[1:]) if isinstance(result, tuple | list) else None

    def forget(self, *_: object) -> None:
        """Otherwise the graph would have to return what is held."""
        self.rest = None


def skip_others(model: nn.Module, layers: Sequence[nn.Module], kept: Sequence[int]) -> None:
    """Makes every layer that is not `kept` hand on its input."""
    carry = _Carry()

    def hand_on(_: nn.Module, *args: Any, **kwargs: Any) -> Any:
        hidden = args[0] if args else kwargs["hidden_states"]
        return hidden if carry.rest is None else (hidden, *carry.rest)

    for number, layer in enumerate(layers):
        if number in kept:
            layer.register_forward_hook(carry.keep)
        else:
            layer.__class__ = type("Skipped", (type(layer),), {"__call__": hand_on})
    model.register_forward_hook(carry.forget)
