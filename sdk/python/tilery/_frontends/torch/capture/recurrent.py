"""Recurrent layers as scans. PyTorch itself would write them out step by step."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._higher_order_ops.scan import scan_op
from torch.nn.functional import dropout, linear

from tilery._frontends.torch.aten.nodes import function_name, is_transformed

# From a step's projected input, its projected hidden state and its states, to the next states.
_Cell = Callable[..., list[Tensor]]


def _lstm_cell(x: Tensor, recurrent: Tensor, _: Tensor, c: Tensor) -> list[Tensor]:
    admit, forget, candidate, emit = (x + recurrent).chunk(4, -1)
    c = forget.sigmoid() * c + admit.sigmoid() * candidate.tanh()
    return [emit.sigmoid() * c.tanh(), c]


def _gru_cell(x: Tensor, recurrent: Tensor, h: Tensor) -> list[Tensor]:
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = x.chunk(3, -1), recurrent.chunk(3, -1)
    new = (x_new + (x_reset + h_reset).sigmoid() * h_new).tanh()
    return [new + (x_keep + h_keep).sigmoid() * (h - new)]


_CELLS: dict[str, _Cell] = {
    "lstm": _lstm_cell,
    "gru": _gru_cell,
    "rnn_tanh": lambda x, recurrent, _: [(x + recurrent).tanh()],
    "rnn_relu": lambda x, recurrent, _: [(x + recurrent).relu()],
}


def _one_direction(
    cell: _Cell, x: Tensor, states: list[Tensor], weights: Sequence[Tensor], has_biases: bool
) -> list[Tensor]:
    """The last states, and then every step's output."""
    w_input, w_hidden, *others = weights
    projected = linear(x, w_input, others.pop(0) if has_biases else None)

    def step(*arguments: Tensor) -> list[Tensor]:
        *old, row, weight = arguments[: len(states) + 2]
        rest = list(arguments[len(states) + 2 :])
        new = cell(row, linear(old[0], weight, rest.pop(0) if has_biases else None), *old)
        if rest:  # an LSTM's projection
            new[0] = linear(new[0], rest[0])
        return [
            state.clone() for state in (*new, new[0])
        ]  # a scan's results may not alias each other

    return list(scan_op(step, states, [projected], (w_hidden, *others)))


def _layers(
    name: str,
    x: Tensor,
    first: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    probability: float,
    is_training: bool,
    is_bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    firsts = [first] if isinstance(first, Tensor) else first
    directions = 2 if is_bidirectional else 1
    count = len(weights) // (layers * directions)
    x = x.transpose(0, 1) if batch_first else x
    lasts = []
    for layer in range(layers):
        x = dropout(x, probability, is_training) if layer and probability else x
        outputs = []
        for is_backward in range(directions):
            number = layer * directions + is_backward
            *last, output = _one_direction(
                _CELLS[name],
                x.flip(0) if is_backward else x,
                [state[number].clone(memory_format=torch.contiguous_format) for state in firsts],
                weights[number * count : (number + 1) * count],
                has_biases,
            )
            lasts.append(last)
            outputs.append(output.flip(0) if is_backward else output)
        x = torch.cat(outputs, -1) if is_bidirectional else outputs[0]
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*lasts, strict=True))


def _scanned(name: str) -> Callable[..., Any]:
    @functools.wraps(getattr(torch, name), assigned=("__name__",))
    def call(*args: Any) -> Any:
        # A state must keep its type from step to step.
        is_cast = torch.is_autocast_enabled("cpu")
        return getattr(torch, name)(*args) if is_cast else _layers(name, *args)

    return call


def scan_recurrent_layers(module: fx.GraphModule) -> None:
    """Replaces them in Dynamo's graph, unless their sequences are packed or of one step."""
    for node in module.graph.nodes:
        name = function_name(node)
        if node.op != "call_function" or name not in _CELLS or node.kwargs:
            continue
        is_packed = not isinstance(node.args[3], bool)
        x = node.args[0].meta["example_value"]
        if not (is_packed or is_transformed(node)) and x.shape[int(node.args[-1])] > 1:
            node.target = _scanned(name)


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
