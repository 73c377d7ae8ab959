"""bf16 against int8 in a feed-forward block. One run gives each row's speed, price and error."""

import copy

import torch
from torch import nn

import tilery


def quantised(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Integers, and a scale for each row."""
    scales = x.float().abs().amax(-1, keepdim=True) / 127
    return (x / scales).round().to(torch.int8), scales


class Int8Linear(nn.Module):
    """The weights are rounded once, and the activations in each call."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        weight, scales = quantised(layer.get_parameter("weight").detach())
        self.weight = nn.Buffer(weight.T.contiguous())
        self.scales = nn.Buffer(scales.T.contiguous())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        integers, scales = quantised(x)
        return (torch._int_mm(integers, self.weight) * scales * self.scales).to(x.dtype)


torch.manual_seed(0)
exact = nn.Sequential(nn.Linear(512, 2048, bias=False), nn.GELU(), nn.Linear(2048, 512, bias=False))
models = {
    "bf16": copy.deepcopy(exact).bfloat16(),
    "int8": nn.Sequential(Int8Linear(exact[0]), nn.GELU(), Int8Linear(exact[2])),
}
x = torch.randn(64, 512)

rows = {}
print(f"{'':6}{'time':>10}{'tokens per $':>16}{'error':>9}")
for name, model in models.items():
    on_chip = torch.compile(model, backend="tilery", options={"chip": "edge", "strict": True})
    with torch.no_grad(), tilery.profile() as run:
        y = on_chip(x.bfloat16())
    with torch.no_grad():
        error = (y - exact(x)).norm() / exact(x).norm()
    report = run.report.to_dict()
    rows[name] = report["end_to_end_seconds"], report["cost"]["samples_per_usd"], float(error)
    print("{:6}{:7.0f} us{:16.3g}{:9.2%}".format(name, rows[name][0] * 1e6, *rows[name][1:]))

time, tokens, loss = (a / b for a, b in zip(rows["int8"], rows["bf16"], strict=True))
print(
    f"Finding: int8 is {1 / time:.2f} times as fast as bf16 and gives {tokens:.2f} times the "
    f"tokens for a dollar, with {loss:.1f} times the error against float32."
)
