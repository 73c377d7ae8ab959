"""State that a model replaces at each step, where a cache layer would update it in place.

Some hold it in their modules, and some in a list of a cache class of their own. The chip keeps only
what is updated in place, so the tensors move to the cache's layers, and are lent for each step.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch


@dataclass
class Slot:
    """An attribute of a module, or an entry of a list. Between steps it holds None."""

    holder: Any
    key: Any
    tensor: torch.Tensor

    def set(self, value: torch.Tensor | None) -> None:
        if isinstance(self.holder, list):
            self.holder[self.key] = value
        else:
            setattr(self.holder, self.key, value)


# A layer's number, a slot's holder and key, and what that held.
Place = tuple[int, Any, Any, Any]


def attributes_of(model: torch.nn.Module) -> list[Place]:
    """Where its layers may hold state."""
    return [
        (int(number[1]), module, name, value)
        for path, module in model.named_modules()
        if (number := re.search(r"\.(\d+)\b", path))
        for name, value in vars(module).items()
        if value is None or isinstance(value, torch.Tensor)
    ]


def entries_of(cache: Any) -> list[Place]:
    """Of the lists in a cache that was empty before its first step."""
    lists = [x for x in vars(cache).values() if isinstance(x, list)]
    return [(number, held, number, None) for held in lists for number in range(len(held))]


def adopt(cache: Any, places: list[Place]) -> None:
    """Moves to the cache's layers the tensors that a step has since put in those places."""
    for number, holder, key, old in places:
        new = _read(holder, key)
        if isinstance(new, torch.Tensor) and new is not old:
            slot = Slot(holder, key, torch.zeros_like(new))
            torch._dynamo.mark_static_address(slot.tensor)
            slot.set(None)
            vars(cache.layers[number]).setdefault("slots", []).append(slot)


def _read(holder: Any, key: Any) -> Any:
    return holder[key] if isinstance(holder, list) else getattr(holder, key)


def _slots(cache: Any) -> Iterator[Slot]:
    for layer in cache.layers:
        yield from getattr(layer, "slots", ())


def lend(cache: Any) -> None:
    """Before a step that goes on from earlier ones."""
    for slot in _slots(cache):
        slot.set(slot.tensor)


def take_back(cache: Any) -> None:
    """After any step."""
    for slot in _slots(cache):
        slot.tensor.copy_(_read(slot.holder, slot.key))
        slot.set(None)
