"""The model that the files of this folder were made from: a lookup, then attention to a cache."""

import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention


class Step(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(12, 8)
        self.query = nn.Linear(8, 8)
        self.register_buffer("keys", torch.randn(1, 1, 96, 8))
        self.register_buffer("values", torch.randn(1, 1, 96, 8))

    def forward(self, token, position):
        query = self.query(self.table(token)).view(1, 1, 1, 8)
        seen = (torch.arange(96) <= position).view(1, 1, 1, 96)
        return scaled_dot_product_attention(query, self.keys, self.values, seen)


def build():
    return Step(), (torch.tensor([3]), torch.tensor([20]))
