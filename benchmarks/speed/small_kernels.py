"""The mapper's choice against the best that simulating every mapping finds, on `tiny`."""

import statistics
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from speed.capture import capture
from speed.figures import Figure, Settings, at_most
from speed.timing import simulate
from tilery import Chip
from tilery._workloads.models.workload import Workload


def _call(model: Callable[..., Tensor], *shapes: tuple[int, ...]) -> Workload:
    if isinstance(model, nn.Module):
        model.to(torch.bfloat16).eval()
    return Workload(model, [torch.empty(shape, dtype=torch.bfloat16) for shape in shapes])


def _matmul(m: int, k: int, n: int) -> Workload:
    return _call(nn.Linear(k, n, bias=False), (m, k))


def kernels() -> dict[str, Workload]:
    """The convolutions are small because exhaustive search has a limit on mappings."""
    with torch.device("meta"):
        return {
            "matmul, square": _matmul(64, 64, 64),
            "matmul, ragged": _matmul(45, 83, 37),
            "matmul, shallow": _matmul(150, 6, 70),
            "matmul, deep": _matmul(12, 900, 10),
            "matmul, one row": _matmul(1, 200, 160),
            "matmul, batched": _call(lambda a, b: a @ b, (4, 24, 16), (4, 16, 40)),
            "linear and GELU": _call(nn.Sequential(nn.Linear(32, 48), nn.GELU()), (40, 32)),
            "conv 3x3": _call(nn.Conv2d(8, 8, 3, padding=1), (1, 8, 4, 8)),
            "conv 1x1": _call(nn.Conv2d(32, 24, 1), (1, 32, 9, 9)),
            "conv 3x3, 3 channels, stride 2": _call(nn.Conv2d(3, 8, 3, 2, 1), (1, 3, 8, 8)),
            "depthwise 3x3": _call(nn.Conv2d(16, 16, 3, groups=16), (1, 16, 12, 12)),
            "sum of rows": _call(lambda x: x.sum(1), (90, 300)),
            "sum of columns": _call(lambda x: x.sum(0), (210, 130)),
            "max pool 2x2": _call(nn.MaxPool2d(2), (1, 16, 24, 24)),
            "softmax": _call(nn.Softmax(-1), (40, 120)),
            "layer norm": _call(nn.LayerNorm(96), (50, 96)),
            "add": _call(lambda x, y: x + y, (130, 150), (130, 150)),
            "scale rows, then tanh": _call(lambda x, a: (x * a).tanh(), (60, 70), (60, 1)),
            "transpose": _call(lambda x: x.T.contiguous(), (150, 170)),
            "permute heads": _call(lambda x: x.permute(1, 0, 2).contiguous(), (65, 6, 40)),
        }


def against_exhaustive(settings: Settings, only: Sequence[str] = ()) -> list[Figure]:
    chip, excesses = Chip.load("tiny"), {}
    workloads = kernels()
    for name in (only or list(workloads))[: settings.first]:
        work = capture(workloads[name])
        chosen, best = (simulate(work, chip, effort) for effort in ("normal", "exhaustive"))
        excesses[name] = chosen["cycles"] / best["cycles"] - 1
        settings.say(f"{name}: {excesses[name]:+.1%}, searched in {best['compile_seconds']:.1f} s")
        for title, report in ("chosen", chosen), ("best", best):
            mappings = "; ".join(kernel["mapping"] for kernel in report["kernels"])
            settings.say(f"  {title:6} {report['cycles']:>7,} cycles  {mappings}")
    worst = max(excesses, key=excesses.__getitem__)
    return [
        Figure(
            f"{len(excesses)} small kernels on `tiny`, mean cycles over exhaustive simulation's",
            statistics.mean(excesses.values()),
            at_most(0.05, "{:+.1%}"),
            f"worst: {worst}, {excesses[worst]:+.1%}",
        )
    ]
