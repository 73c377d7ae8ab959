"""Train on the simulated chip: the loss, its gradients, their clipping and the update."""

import torch
from torch import nn

import tilery

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 4))
parameters = list(model.parameters())
# PyTorch would compile the update again for each new float, so a scheduled rate is a tensor.
optimiser = torch.optim.AdamW(parameters, lr=torch.tensor(1e-2))
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, T_max=5)
x, labels = torch.randn(64, 16), torch.randint(4, (64,))


@torch.compile(backend="tilery")
def loss_of(x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(model(x), labels)


clip = torch.compile(lambda: nn.utils.clip_grad_norm_(parameters, 1.0), backend="tilery")
update = torch.compile(optimiser.step, backend="tilery")

for step in range(5):
    with tilery.profile() as run:
        optimiser.zero_grad()
        loss = loss_of(x, labels)
        loss.backward()
        clip()
        update()
        schedule.step()
    print(f"step {step}: loss {loss.item():.4f}, {run.report.cycles:,} cycles")
print("complete:", run.report.complete)
