"""Models for the command line's tests, in the form FILE.py:FUNCTION."""

import torch
from torch import nn


def convolution():
    print("models may print")
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten())
    return model, (torch.randn(2, 3, 9, 9),)


def stateful():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = nn.Buffer(torch.zeros(()))

        def forward(self, x):
            return x.mul_(2) + self.calls.add_(1)

    return Counter(), {"x": torch.ones(4)}


def sorting():
    return lambda x: x.sort().values + 1, (torch.randn(9),)


def recurrent():
    return nn.LSTM(4, 4), (torch.randn(3, 1, 4),)


def inconsistent():
    return lambda x: x + torch.compiler.is_compiling(), (torch.randn(9),)


def endless():
    """Minutes of simulation from a few small tensors."""
    x = torch.randn(2048, 2048) / 45

    def model(x):
        y = x
        for _ in range(200 if torch.compiler.is_compiling() else 1):
            y = y @ x
        return y

    return model, (x,)


def raising():
    raise ValueError("no model today\nsecond line")


def malformed():
    return nn.ReLU()
