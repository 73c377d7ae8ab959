"""The model that the files of this folder were made from: a grouped product, then a recurrence."""

import torch
from torch import nn


class Steps(nn.Module):
    def __init__(self):
        super().__init__()
        self.experts = nn.Parameter(torch.randn(3, 8, 8).bfloat16())
        self.recurrence = nn.RNN(8, 8)

    def forward(self, x, ends):
        return self.recurrence(torch._grouped_mm(x, self.experts, ends).float())[0]


def build():
    return Steps(), (torch.randn(40, 8).bfloat16(), torch.tensor([9, 9, 40], dtype=torch.int32))
