"""Reports and graphs use the names of `named_modules()` and `state_dict()`."""

import torch
from torch import nn

import tilery
from tilery._frontends.torch.whole_model import call_compiled


class Roundabout(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Linear(8, 8))
        self.heads = nn.ModuleDict({"en-GB": nn.Linear(8, 8)})
        self.last = nn.Linear(8, 8)
        self.aside = [self.last]

    def __getattr__(self, name):  # as diffusers looks in its configuration first
        if name in self.__dict__.get("settings", ()):
            return self.settings[name]
        return super().__getattr__(name)

    def forward(self, x):
        return self.aside[0](self.heads["en-GB"](self.first(x).relu()).relu())


def test_modules_have_their_own_names():
    report = tilery.estimate(Roundabout(), (torch.ones(4, 8),)).to_dict()
    assert {kernel["source"] for kernel in report["kernels"]} >= {"first.0", "heads.en-GB", "last"}
    assert "__dict__" not in str(report)


def test_weights_have_their_own_names():
    model, names = Roundabout(), set()

    def build(graph):
        names.update(argument.name for argument in graph.arguments.values() if argument.is_kept)
        return lambda arguments: graph.module(*arguments)

    call_compiled(model, (torch.ones(4, 8),), {}, build)
    assert names == set(model.state_dict())
