"""Recurrent layers, which PyTorch writes out step by step when it is asked to."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch
from torch import fx


@contextlib.contextmanager
def unrolling_lstm(module: fx.GraphModule) -> Iterator[None]:
    """While MKL-DNN is on, an LSTM is traced as one opaque operator of that library."""
    names = (getattr(node.target, "__name__", "") for node in module.graph.nodes)
    if not (torch._C._get_mkldnn_enabled() and any(n.partition(".")[0] == "lstm" for n in names)):
        yield
        return
    torch._C._set_mkldnn_enabled(False)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(True)
