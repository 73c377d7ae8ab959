"""The model, with a hand-written kernel, that the files of this folder were made from."""

import torch
from torch import nn

import tilery

CODE = r"""
let share = ceil_div(result_elements, cores)
let count = max(0, min(share, result_elements - core * share))
let first = core * share * result_element_bytes
load signal=s8 type=arg0_type global=arg0+first size=count global_stride=1 local_stride=1
vector wait=s8 signal=s9 size=count out_type=result_type out_stride=1 \
       inputs=1 in_type=arg0_type in_stride=1 { v1 = fmul v0 slope; v0 = fmax v0 v1 }
store wait=s9 type=result_type global=result+first size=count global_stride=1 local_stride=1
"""


@torch.library.custom_op("stored::leaky", mutates_args=())
def leaky(x: torch.Tensor, slope: float) -> torch.Tensor:
    return torch.maximum(x, x * slope)


leaky.register_fake(lambda x, slope: torch.empty_like(x))
tilery.register_kernel(leaky, CODE)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(16, 16)

    def forward(self, x):
        return leaky(self.linear(x), 0.1)


def build():
    return Model(), torch.randn(4, 16)
