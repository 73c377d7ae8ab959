"""The model that the files of this folder were made from: eight equal layers."""

import torch
from torch import nn


def build():
    layers = [nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)) for _ in range(8)]
    return nn.Sequential(*layers), (torch.randn(5, 8),)
