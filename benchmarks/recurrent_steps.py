"""How compile time and code size grow with the steps of a recurrence, on `edge`.

Exits with 1 if a figure is short of its goal, and with 2 if one could not be measured.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from speed.figures import Figure, MeasurementError, at_most, publish
from speed.native_tools import run_tool
from speed.timing import cold_cache
from tilery._frontends.torch.one_graph import capture_segment

FEW, MANY = 32, 256
REPEATS = 3


class Stepped(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.GRUCell(256, 256)

    def forward(self, x: Tensor) -> Tensor:
        states = [torch.zeros_like(x[0])]
        for row in x:
            states.append(self.cell(row, states[-1]))
        return torch.stack(states[1:])


def selective_scan(decay: Tensor, inputs: Tensor, readout: Tensor) -> Tensor:
    """Mamba's recurrence, a token at a time."""
    state, outputs = torch.zeros_like(inputs[:, 0]), []
    for step in range(inputs.shape[1]):
        state = decay[:, step] * state + inputs[:, step]
        outputs.append(state @ readout[step])
    return torch.stack(outputs, -1)


def delta_rule(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Linear attention that corrects its state, a chunk of tokens at a time."""
    heads, chunks, _, depth = keys.shape
    state, outputs = keys.new_zeros(heads, depth, depth), torch.zeros_like(values)
    for chunk in range(chunks):
        error = values[:, chunk] - keys[:, chunk] @ state
        state = state + keys[:, chunk].mT @ error
        outputs[:, chunk] = queries[:, chunk] @ state
    return outputs


# A model, and the shapes of its arguments for so many steps.
CASES: dict[str, tuple[Any, Callable[[int], list[tuple[int, ...]]]]] = {
    "`nn.LSTM`": (nn.LSTM(256, 256), lambda n: [(n, 4, 256)]),
    "`nn.GRUCell`, in a Python loop": (Stepped(), lambda n: [(n, 4, 256)]),
    "a selective scan, in a Python loop": (
        selective_scan,
        lambda n: [(1536, n, 16), (1536, n, 16), (n, 16)],
    ),
    "a delta rule, in a Python loop": (delta_rule, lambda n: [(4, n, 64, 64)] * 3),
}


def compile_once(model: Any, shapes: list[tuple[int, ...]]) -> tuple[float, int]:
    """Seconds of processor time for tilery-cc, reading the graph included, and its file's bytes."""
    with torch.no_grad():
        graph = capture_segment(model, [torch.zeros(shape) for shape in shapes], {}).graph
    with tempfile.TemporaryDirectory() as folder:
        source, executable = Path(folder, "model.graph"), Path(folder, "model.exe")
        graph.save(str(source))
        seconds = []
        for _ in range(REPEATS):
            with cold_cache():
                seconds.append(run_tool("tilery-cc", source, "-o", executable).seconds)
        return min(seconds), executable.stat().st_size


def measure(name: str) -> list[Figure]:
    model, shapes = CASES[name]
    (quick, small), (slow, large) = (compile_once(model, shapes(steps)) for steps in (FEW, MANY))
    return [
        Figure(
            f"{name}: time", slow / quick, at_most(2, "{:.2f}x"), f"{quick:.3f} to {slow:.3f} s"
        ),
        Figure("size", large / small, at_most(1.2, "{:.2f}x"), f"{small:,} to {large:,} bytes"),
    ]


def main() -> int:
    argparse.ArgumentParser(description=__doc__, allow_abbrev=False).parse_args()
    try:
        figures = [figure for name in CASES for figure in measure(name)]
    except MeasurementError as error:
        print(error, file=sys.stderr)
        return 2
    return publish(f"from {FEW} steps to {MANY}", figures, None)


if __name__ == "__main__":
    sys.exit(main())
