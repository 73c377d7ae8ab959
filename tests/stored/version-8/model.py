"""The model that the files of this folder were made from: four equal layers."""

import torch
from torch import nn


def build():
    layers = [nn.Sequential(nn.Linear(16, 40), nn.GELU(), nn.Linear(40, 16)) for _ in range(4)]
    return nn.Sequential(*layers), (torch.randn(6, 16),)
