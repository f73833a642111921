"""The two ResNets that ArcFace recognisers come in. Layers are named as in their published state dicts."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Norm = Callable[[int], nn.Module]


def _group_norm(channels: int) -> nn.Module:
    return nn.GroupNorm(1, channels)


class IResNet(nn.Module):
    """InsightFace's, for pictures in −1..1. Without `batch_norm` it can learn from small batches."""

    def __init__(self, side: int, width: int, depths: Sequence[int], length: int, batch_norm: bool) -> None:
        super().__init__()
        norm: Norm = nn.BatchNorm2d if batch_norm else _group_norm
        self.conv1, self.bn1 = nn.Conv2d(3, width, 3, padding=1, bias=False), norm(width)
        self.prelu = _PReLU(width)
        self.layer1, self.layer2, self.layer3, self.layer4 = _layers(
            lambda inputs, outputs, stride: _ImprovedBlock(inputs, outputs, stride, norm), width, depths, 2
        )
        self.bn2, self.fc = norm(8 * width), nn.Linear(8 * width * (-(-side // 16)) ** 2, length)
        self.features = nn.BatchNorm1d(length) if batch_norm else nn.Identity()

    def forward(self, faces: Tensor) -> Tensor:
        maps = self.layer1(self.prelu(self.bn1(self.conv1(faces))))
        return self.features(self.fc(self.bn2(self.layer4(self.layer3(self.layer2(maps)))).flatten(1)))


class _ImprovedBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, norm: Norm) -> None:
        super().__init__()
        self.bn1, self.conv1 = norm(inputs), nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.bn2, self.prelu = norm(outputs), _PReLU(outputs)
        self.conv2, self.bn3 = nn.Conv2d(outputs, outputs, 3, stride, 1, bias=False), norm(outputs)
        self.downsample = _shortcut(inputs, outputs, stride, norm)

    def forward(self, maps: Tensor) -> Tensor:
        return self.downsample(maps) + self.bn3(self.conv2(self.prelu(self.bn2(self.conv1(self.bn1(maps))))))


class SqueezedResNet(nn.Module):
    """SimSwap's, for 112 px pictures with ImageNet's normalisation."""

    def __init__(self, width: int, depths: Sequence[int], length: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, width, 3, bias=False), nn.BatchNorm2d(width)
        self.prelu, self.pool = nn.PReLU(), nn.MaxPool2d(2)
        self.layer1, self.layer2, self.layer3, self.layer4 = _layers(_SqueezedBlock, width, depths, 1)
        self.bn2, self.fc = nn.BatchNorm2d(8 * width), nn.Linear(8 * width * 7 * 7, length)
        self.bn3 = nn.BatchNorm1d(length)

    def forward(self, faces: Tensor) -> Tensor:
        maps = self.layer1(self.pool(self.prelu(self.bn1(self.conv1(faces)))))
        return self.bn3(self.fc(self.bn2(self.layer4(self.layer3(self.layer2(maps)))).flatten(1)))


class _SqueezedBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.bn0, self.conv1 = nn.BatchNorm2d(inputs), nn.Conv2d(inputs, inputs, 3, padding=1, bias=False)
        self.bn1, self.prelu = nn.BatchNorm2d(inputs), nn.PReLU()
        self.conv2, self.bn2 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        gate = nn.Linear(outputs, outputs // 16), nn.PReLU(), nn.Linear(outputs // 16, outputs), nn.Sigmoid()
        self.se = nn.ModuleDict({"fc": nn.Sequential(*gate)})
        self.downsample = _shortcut(inputs, outputs, stride, nn.BatchNorm2d)

    def forward(self, maps: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.prelu(self.bn1(self.conv1(self.bn0(maps))))))
        gates = self.se["fc"](change.mean((2, 3)))[:, :, None, None]
        return self.prelu(self.downsample(maps) + gates * change)


def _layers(
    block: Callable[[int, int, int], nn.Module], width: int, depths: Sequence[int], first_stride: int
) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for level, depth in enumerate(depths):
        inputs, outputs = width << max(0, level - 1), width << level
        first = block(inputs, outputs, 2 if level else first_stride)
        layers.append(nn.Sequential(first, *(block(outputs, outputs, 1) for _ in range(depth - 1))))
    return layers


def _shortcut(inputs: int, outputs: int, stride: int, norm: Norm) -> nn.Module:
    if stride == 1 and inputs == outputs:
        return nn.Identity()
    return nn.Sequential(_StridedPointwiseConv(inputs, outputs, 1, stride, bias=False), norm(outputs))


class _StridedPointwiseConv(nn.Conv2d):
    """A strided 1×1 convolution. oneDNN's own crashes in the backward pass of a narrow channels-last one."""

    def forward(self, maps: Tensor) -> Tensor:
        return F.conv2d(F.avg_pool2d(maps, 1, self.stride), self.weight)  # a slice would lose channels last


class _PReLU(nn.PReLU):
    """On a CPU, the backward pass of PyTorch's own takes three times as long."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.device.type != "cpu" or not maps.requires_grad:
            return super().forward(maps)
        return _PReLUFunction.apply(maps, self.weight.to(maps.dtype)[:, None, None])


class _PReLUFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, slopes: Tensor) -> Tensor:
        context.save_for_backward(maps, slopes)
        return F.prelu(maps, slopes.flatten())

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None]:
        (maps, slopes), (gradient,) = context.saved_tensors, gradients
        passed = torch.ops.aten.threshold_backward(gradient, maps, 0)
        leaked = gradient - passed
        by_slope = (leaked * maps).sum((0, 2, 3))[:, None, None] if context.needs_input_grad[1] else None
        return passed.addcmul_(leaked, slopes), by_slope
