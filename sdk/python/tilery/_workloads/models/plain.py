"""The built-in models that need nothing but PyTorch."""

from collections.abc import Sequence

import torch
from torch import nn

from tilery._workloads.models.workload import Request, Workload


class Block(nn.Module):
    """A residual block: two 3x3 convolutions, or a 3x3 between two 1x1 in the bottleneck form."""

    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        layers = [(inputs, width, 3, stride), (width, width, 3, 1)]
        if bottleneck:
            layers = [(inputs, width, 1, 1), (width, width, 3, stride), (width, self.outputs, 1, 1)]
        self.depth = len(layers)
        for number, layer in enumerate(layers, 1):
            self.add_module(f"conv{number}", _convolution(*layer))
            self.add_module(f"bn{number}", _norm(layer[1], gain=0.3 if number == self.depth else 1))
        self.downsample: nn.Module = nn.Identity()
        if stride != 1 or inputs != self.outputs:
            projection = _convolution(inputs, self.outputs, 1, stride)
            self.downsample = nn.Sequential(projection, _norm(self.outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = x
        for number in range(1, self.depth + 1):
            y = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(y))
            if number < self.depth:
                y = y.relu()
        return (y + self.downsample(x)).relu()


class ResNet(nn.Module):
    def __init__(self, depths: Sequence[int], bottleneck: bool) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(3, 64, 7, 2), _norm(64)
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        channels, stages = 64, []
        for stage, depth in enumerate(depths):
            stages.append(nn.Sequential())
            for position in range(depth):
                block = Block(channels, 64 << stage, 2 if stage and not position else 1, bottleneck)
                stages[-1].append(block)
                channels = block.outputs
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(channels, 1000)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.maxpool(self.bn1(self.conv1(x)).relu())
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Conv2d:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
    return convolution


def _norm(channels: int, gain: float = 1) -> nn.BatchNorm2d:
    """Unlike PyTorch's fresh norm it is no identity, so it hides no error. A small `gain` at the
    end of each block keeps the activations of a deep network near 1."""
    norm = nn.BatchNorm2d(channels)
    nn.init.uniform_(norm.weight, 0.7 * gain, 1.3 * gain)
    nn.init.normal_(norm.bias, std=0.1)
    norm.running_mean = 0.1 * torch.randn(channels)
    norm.running_var = 1 + torch.rand(channels)
    return norm


def resnet(depths: Sequence[int], bottleneck: bool, request: Request) -> Workload:
    model = ResNet(depths, bottleneck).to(request.dtype).eval()
    return Workload(model, [torch.randn(request.batch, 3, 224, 224).to(request.dtype)])


def mlp(request: Request) -> Workload:
    layers = nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)
    model = nn.Sequential(*layers).to(request.dtype).eval()
    return Workload(model, [torch.randn(request.batch, 784).to(request.dtype)])
