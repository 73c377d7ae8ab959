"""How compile time and code size grow with equal layers and with recurrent steps, on `edge`.

Exits with 1 if a figure is short of its goal, and with 2 if one could not be measured.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from pages import ROOT
from speed.figures import Figure, MeasurementError, at_most, publish
from speed.native_tools import find_tool, run_tool
from speed.timing import cold_cache
from tilery._frontends.torch.one_graph import capture_segment
from tilery._native import Graph

LAYERS, STEPS = (8, 64), (32, 256)
REPEATS = 5
PAGE = ROOT / "docs/compiler.md"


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


def decoder(layers: int) -> nn.Module:
    sizes = {"hidden_size": 1024, "intermediate_size": 2816, "num_attention_heads": 8}
    config = transformers.LlamaConfig(num_hidden_layers=layers, use_cache=False, **sizes)
    return transformers.LlamaModel(config).bfloat16().eval()


def perceptron(layers: int) -> nn.Module:
    return nn.Sequential(*(nn.Sequential(nn.Linear(512, 512), nn.GELU()) for _ in range(layers)))


# A model of so many layers, and the shape and type of its argument.
STACKS: dict[str, tuple[Callable[[int], nn.Module], tuple[int, ...], torch.dtype]] = {
    "Llama": (decoder, (1, 128), torch.int64),
    "a perceptron": (perceptron, (256, 512), torch.float32),
}
# A model, and the shapes of its arguments for so many steps.
RECURRENCES: dict[str, tuple[Any, Callable[[int], list[tuple[int, ...]]]]] = {
    "`nn.LSTM`": (nn.LSTM(256, 256), lambda n: [(n, 4, 256)]),
    "`nn.GRUCell`, in a Python loop": (Stepped(), lambda n: [(n, 4, 256)]),
    "a selective scan, in a Python loop": (
        selective_scan,
        lambda n: [(1536, n, 16), (1536, n, 16), (n, 16)],
    ),
    "a delta rule, in a Python loop": (delta_rule, lambda n: [(4, n, 64, 64)] * 3),
}


def stack_graph(name: str, layers: int) -> Graph:
    build, shape, dtype = STACKS[name]
    with torch.device("meta"):
        model, argument = build(layers), torch.zeros(shape, dtype=dtype)
    return capture_segment(model, [argument], {}).graph


def recurrence_graph(name: str, steps: int) -> Graph:
    model, shapes = RECURRENCES[name]
    return capture_segment(model, [torch.zeros(shape) for shape in shapes(steps)], {}).graph


def compile_once(graph: Graph) -> tuple[float, int]:
    """Seconds of processor time for tilery-cc, reading the graph included, and bytes of code."""
    with tempfile.TemporaryDirectory() as folder, cold_cache():
        source, executable = Path(folder, "model.graph"), Path(folder, "model.exe")
        graph.save(str(source))
        seconds = run_tool("tilery-cc", source, "-o", executable).seconds
        command = [find_tool("tilery-sim"), "disassemble", str(executable)]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return seconds, 8 * sum(map(int, re.findall(r"core \d+: (\d+) words", listing)))


def growth(name: str, graphs: list[Graph]) -> list[Figure]:
    """The two take turns, so that a busy spell of the machine slows both."""
    rounds = [[compile_once(graph) for graph in graphs] for _ in range(REPEATS)]
    (quick, small), (slow, large) = map(min, zip(*rounds, strict=True))
    return [
        Figure(
            f"{name}: time", slow / quick, at_most(2, "{:.2f}x"), f"{quick:.3f} to {slow:.3f} s"
        ),
        Figure("code", large / small, at_most(1.2, "{:.2f}x"), f"{small:,} to {large:,} bytes"),
    ]


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--update", action="store_true", help="rewrite the table in docs/compiler.md"
    )
    page = PAGE if parser.parse_args().update else None
    figures = []
    try:
        for name in STACKS:
            figures += growth(name, [stack_graph(name, count) for count in LAYERS])
        for name in RECURRENCES:
            figures += growth(name, [recurrence_graph(name, count) for count in STEPS])
    except MeasurementError as error:
        print(error, file=sys.stderr)
        return 2
    return publish("eight times the layers or steps", figures, page)


if __name__ == "__main__":
    sys.exit(main())
