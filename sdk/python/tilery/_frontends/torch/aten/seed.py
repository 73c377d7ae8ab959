"""The seed of a launch that draws random numbers.

It comes from PyTorch's generator at each call, so `torch.manual_seed` repeats a run.
"""

import torch
from torch import fx

from tilery._frontends.torch.aten.tensors import Layout

SEED_LAYOUT = Layout.of(torch.empty(2, dtype=torch.int32, device="cpu"))


def random_seed() -> torch.Tensor:
    return torch.randint(-(2**31), 2**31, (2,), dtype=torch.int32, device="cpu")


# A host step before each such launch. It belongs to no model's graph.
SEED = fx.Graph().call_function(random_seed)
