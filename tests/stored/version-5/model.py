"""The model that the files of this folder were made from: a product in each kind of fp8."""

import torch
from torch import nn


class Products(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("first", torch.randn(16, 32).to(torch.float8_e4m3fn))
        self.register_buffer("second", torch.randn(16, 32).to(torch.float8_e5m2))

    def forward(self, x):
        scale = torch.full((), 0.5)
        return sum(
            torch._scaled_mm(x.to(w.dtype), w.T, scale, scale, out_dtype=torch.float32)
            for w in (self.first, self.second)
        )


def build():
    return Products(), (torch.randn(5, 32),)
