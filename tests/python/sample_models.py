"""Models for the command line's tests, in the form FILE.py:FUNCTION."""

import dataclasses
import hashlib
import os
import signal
import sys
import threading
import weakref

import torch
from torch import nn


def convolution():
    print("models may print")
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten())
    return model, (torch.randn(2, 3, 9, 9),)


class Cache(nn.Module):
    def __init__(self, length=4096):
        super().__init__()
        self.rows = nn.Buffer(torch.zeros(2, length, 16))

    def forward(self, position, row):
        self.rows.index_copy_(1, position, row)
        return self.rows[:, :4].sum(1)


def stateful():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = nn.Buffer(torch.zeros(()))
            self.gain = nn.Parameter(torch.ones(4))
            self.plain = torch.ones(4)

        def forward(self, x):
            return x.mul_(2) * self.gain.mul_(2) + self.calls.add_(1) + self.plain.add_(1)

    return Counter(), {"x": torch.ones(4)}


@dataclasses.dataclass
class Outputs:
    right: torch.Tensor
    more: list


def in_a_dataclass():
    return lambda x: Outputs(x + 1, [Outputs(x * 2, [])]), (torch.randn(9),)


def wrong_in_a_dataclass():
    wrong, args = inconsistent()
    return lambda x: Outputs(x + 1, [Outputs(wrong(x), [])]), args


def not_a_number():
    return lambda x: (x + 1, (x - 5).log()), (torch.rand(9),)


def exiting():
    sys.exit(0)


def interrupted_in_a_callback():
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
    return convolution()


def interrupted_in_native_code():
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # many minutes in one call


def solving():
    return lambda x: torch.linalg.eigvalsh(x) + 1, (torch.randn(3, 3),)


def flipping():
    # The planted fault spoils 1234, which is in the first tile whatever the mapping.
    return lambda x: x ^ 1, (torch.arange(1231, 1295, dtype=torch.int32),)


def lstm():
    return nn.LSTM(4, 4, bidirectional=True), (torch.randn(3, 1, 4),)


def gru():
    return nn.GRU(4, 4), (torch.randn(3, 1, 4),)


def branching():
    return lambda x: x * 2 if x.sum() > 0 else x * 3, (torch.randn(9),)


def many_shapes():
    """After a graph break, one function meets more ranks than Dynamo would compile it for."""

    def product(x):
        torch._dynamo.graph_break()
        return x @ x.mT

    def model(x):
        return [product(x.reshape([1] * ones + [2, 4])) for ones in range(10)]

    return model, (torch.randn(8),)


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


def two_graphs():
    first, second = nn.Linear(32, 48), nn.Linear(48, 16)

    def model(x):
        x = first(x)
        torch._dynamo.graph_break()
        return second(x)

    return model, (torch.randn(16, 32),)
