"""Train on the simulated chip: the forward pass, the backward pass and the optimiser's step."""

import torch
from torch import nn

import tilery

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 4))
optimiser = torch.optim.AdamW(model.parameters(), lr=1e-2)
x, labels = torch.randn(64, 16), torch.randint(4, (64,))


@torch.compile(backend="tilery")
def loss_of(x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(model(x), labels)


update = torch.compile(optimiser.step, backend="tilery")

for step in range(5):
    with tilery.profile() as run:
        optimiser.zero_grad()
        loss = loss_of(x, labels)
        loss.backward()
        update()
    # The weights have changed, so the set-up program that rearranges them runs at every step.
    cycles = run.report.cycles + run.report.to_dict()["setup_cycles"]
    print(f"step {step}: loss {loss.item():.4f}, {cycles:,} cycles")
