"""The seed of a launch that draws random numbers.

It comes from PyTorch's generator at each call, so `torch.manual_seed` repeats a run.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import is_fake

from tilery._frontends.torch.aten.tensors import Layout

SEED_LAYOUT = Layout.of(torch.empty(2, dtype=torch.int32, device="cpu"))


def random_seed() -> torch.Tensor:
    return torch.randint(-(2**31), 2**31, (2,), dtype=torch.int32, device="cpu")


def from_seed(seed: torch.Tensor, draw: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """In a graph: a random operator whose numbers follow from its own seed, not the launch's."""
    if is_fake(seed):
        return draw(*args, **kwargs)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(seed.view(torch.int64)))
        return draw(*args, **kwargs)


# A host step before each such launch. It belongs to no model's graph.
SEED = fx.Graph().call_function(random_seed)
