"""What was timed on the TPU, in PyTorch: bf16 tensors without values.

Shapes and layouts are those of the scripts that took the measurements, in validation/tpu_v5e of
yonseicasl/NPUsim. The loops there also mix a scalar into each iteration's input, so that the TPU's
compiler cannot hoist the work out. One iteration needs no such thing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from speed.capture import capture
from tilery._native import Graph
from tilery._workloads.models.workload import Workload

Shape = tuple[int, ...]

# Llama 3 8B.
WIDTH, HIDDEN = 4096, 14336
QUERY_HEADS, KV_HEADS, HEAD = 32, 8, 128


@dataclass(frozen=True)
class Program:
    """`function(*inputs, *weights)`, with the work that no machine can avoid."""

    function: Callable[..., Tensor]
    inputs: tuple[Shape, ...]
    weights: tuple[Shape, ...] = ()
    flops: int = 0

    def workload(self) -> Workload:
        return Workload(_Module(self), _tensors(self.inputs), {})

    def work(self) -> Graph:
        return capture(self.workload())

    def tensor_bytes(self) -> int:
        """Of every operand and the result, once each."""
        operands = _tensors(self.inputs + self.weights)
        return sum(x.nbytes for x in (*operands, self.function(*operands)))


def _tensors(shapes: Sequence[Shape]) -> list[Tensor]:
    return [torch.empty(shape, dtype=torch.bfloat16, device="meta") for shape in shapes]


class _Module(nn.Module):
    def __init__(self, program: Program) -> None:
        super().__init__()
        self.function = program.function
        self.weights = nn.ParameterList(_tensors(program.weights))

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs, *self.weights)


def _summed_product(x: Tensor, weight: Tensor) -> Tensor:
    return (x @ weight).float().sum()


def _product(x: Tensor, weight: Tensor) -> Tensor:
    return x @ weight


def _sum(x: Tensor) -> Tensor:
    return x.float().sum()


def _rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    wide = x.float()
    return (wide * torch.rsqrt((wide * wide).mean(-1, keepdim=True) + 1e-5) * gain).to(x.dtype)


def _softmax(x: Tensor) -> Tensor:
    return x.float().softmax(-1).to(x.dtype)


def _swiglu(gate: Tensor, x: Tensor) -> Tensor:
    return functional.silu(gate) * x


def _add(x: Tensor, y: Tensor) -> Tensor:
    return x + y


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    grouped = queries.reshape(-1, KV_HEADS, QUERY_HEADS // KV_HEADS, HEAD)
    scores = torch.einsum("bkgd,blkd->bkgl", grouped, keys) / HEAD**0.5
    return torch.einsum("bkgl,blkd->bkgd", _softmax(scores), values).flatten(1)


def _layer(x: Tensor, keys: Tensor, values: Tensor, *weights: Tensor) -> Tensor:
    qkv, out, up, down, first_gain, second_gain = weights
    x = x + _attend((_rms_norm(x, first_gain) @ qkv)[:, :WIDTH], keys, values) @ out
    return x + _swiglu(*(_rms_norm(x, second_gain) @ up).chunk(2, -1)) @ down


def _layer_matmuls(x: Tensor, qkv: Tensor, out: Tensor, up: Tensor, down: Tensor) -> Tensor:
    x = x + (x @ qkv)[:, :WIDTH] @ out
    return x + torch.mul(*(x @ up).chunk(2, -1)) @ down


def least() -> Program:
    """The sum of two numbers: all that it costs is the launch."""
    return Program(_add, ((1,), (1,)))


def matmul(m: int, k: int, n: int, *, summed: bool) -> Program:
    return Program(_summed_product if summed else _product, ((m, k),), ((k, n),), 2 * m * k * n)


def stream(mebibytes: int) -> Program:
    return Program(_sum, ((mebibytes * 2**20 // 2,),))


def vector(operator: str, rows: int, columns: int) -> Program:
    x = (rows, columns)
    programs = {
        "rmsnorm": Program(_rms_norm, (x, (columns,))),
        "softmax": Program(_softmax, (x,)),
        "swiglu": Program(_swiglu, (x, x)),
        "add": Program(_add, (x, x)),
    }
    return _named(operator, programs)


def decode(part: str, batch: int, context: int) -> Program:
    x, cache = (batch, WIDTH), (batch, context, KV_HEADS, HEAD)
    qkv = (WIDTH, (QUERY_HEADS + 2 * KV_HEADS) * HEAD)
    matrices = (qkv, (WIDTH, WIDTH), (WIDTH, 2 * HIDDEN), (HIDDEN, WIDTH))
    gains = ((WIDTH,), (WIDTH,))
    products = sum(2 * batch * k * n for k, n in matrices)
    attention = 4 * batch * WIDTH * context
    programs = {
        "layer": Program(_layer, (x, cache, cache), matrices + gains, products + attention),
        "layer_matmuls_only": Program(_layer_matmuls, (x,), matrices, products),
        "attention_only": Program(_attend, (x, cache, cache), (), attention),
    }
    return _named(part, programs)


def _named(name: str, programs: dict[str, Program]) -> Program:
    if name not in programs:
        raise ValueError(f"{name!r} is not one of {', '.join(programs)}")
    return programs[name]
