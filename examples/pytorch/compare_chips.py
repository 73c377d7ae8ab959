"""Time one feed-forward block on several chips, without allocating its weights."""

import torch
from torch import nn

import tilery

with torch.device("meta"):
    block = nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)).bfloat16()

edge = tilery.Chip.load("edge")
chips = {
    "edge": edge,
    "edge, half the DRAM channels": edge.replace(
        {"dram.channels": edge.to_dict()["dram"]["channels"] // 2}
    ),
    "server": tilery.Chip.load("server"),
}

# One token waits for the weights to arrive from DRAM; many tokens wait for the arrays.
print(f"{'':30}{'1 token':>12}{'512 tokens':>12}")
for name, chip in chips.items():
    row = f"{name:30}"
    for tokens in (1, 512):
        x = torch.empty(tokens, 1024, dtype=torch.bfloat16, device="meta")
        seconds = tilery.estimate(block, (x,), chip=chip).to_dict()["seconds"]
        row += f"{seconds * 1e6:9.0f} us"
    print(row)
