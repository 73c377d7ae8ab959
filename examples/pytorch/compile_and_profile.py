"""Run an ordinary model on the simulated chip, check it, and print where the cycles went."""

import torch
from torch import nn

import tilery

model = nn.Sequential(
    nn.Conv2d(3, 32, 3, padding=1),
    nn.BatchNorm2d(32),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Flatten(),
    nn.Linear(32 * 16 * 16, 10),
).eval()
images = torch.randn(4, 3, 32, 32)

on_chip = torch.compile(model, backend="tilery", options={"chip": "edge"})
with torch.no_grad(), tilery.profile() as run:
    logits = on_chip(images)

torch.testing.assert_close(logits, model(images), rtol=1e-4, atol=1e-4)
print(run.report)
