"""Layers with equalised learning rate: weights are stored as N(0, 1) and scaled when used.

Elementwise work on activations is the main cost on a CPU, so every constant gain is folded into weights.
That is exact, because LeakyReLU commutes with a positive factor.
"""

import math
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.nets.linear_maps import apply_linear

ACTIVATION_GAIN = math.sqrt(2)
MAPPING_LR_MULTIPLIER = 0.01


def activate(values: Tensor, clamp: float | None = None) -> Tensor:
    values = F.leaky_relu_(values, 0.2)
    return values if clamp is None else values.clamp(-clamp, clamp)


def normalise(rows: Tensor) -> Tensor:
    return rows * (rows.square().mean(1, keepdim=True) + 1e-8).rsqrt()


@lru_cache
def _taps(channels: int, gain: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    row = torch.tensor([1.0, 3, 3, 1]) / 8
    return (gain * row.outer(row)).repeat(channels, 1, 1, 1).to(device, dtype)


def _filter(maps: Tensor, gain: float, padding: int, stride: int = 1, transposed: bool = False) -> Tensor:
    taps = _taps(maps.shape[1], gain, maps.dtype, maps.device)
    convolve = F.conv_transpose2d if transposed else F.conv2d
    return convolve(
        maps.contiguous(memory_format=torch.channels_last), taps, None, stride, padding, groups=len(taps)
    )


def blur(maps: Tensor, padding: int, gain: float = 1) -> Tensor:
    return apply_linear(maps, lambda x: _filter(x, gain, padding), lambda x: _filter(x, gain, 3 - padding))


def halve(maps: Tensor) -> Tensor:
    return apply_linear(maps, lambda x: _filter(x, 1, 1, 2), lambda x: _filter(x, 1, 1, 2, transposed=True))


def double(maps: Tensor) -> Tensor:
    return apply_linear(maps, lambda x: _filter(x, 4, 1, 2, transposed=True), lambda x: _filter(x, 4, 1, 2))


def kernel(outputs: int, inputs: int, side: int) -> nn.Parameter:
    """Channels last, like the maps, or each convolution would first copy it."""
    return nn.Parameter(
        torch.randn(outputs, inputs, side, side).contiguous(memory_format=torch.channels_last)
    )


class Linear(nn.Module):
    """`lr_multiplier` slows its learning by that factor without changing its initial effect."""

    def __init__(
        self, inputs: int, outputs: int, activated: bool = False, lr_multiplier: float = 1, bias: float = 0
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / lr_multiplier)
        self.bias = nn.Parameter(torch.full((outputs,), float(bias)))
        self.activated = activated
        self.bias_gain = lr_multiplier * (ACTIVATION_GAIN if activated else 1)
        self.weight_gain = self.bias_gain / math.sqrt(inputs)

    def forward(self, rows: Tensor) -> Tensor:
        rows = torch.addmm(self.bias, rows, self.weight.T, beta=self.bias_gain, alpha=self.weight_gain)
        return activate(rows) if self.activated else rows


class Conv(nn.Module):
    """An activated convolution, which with `down` blurs and halves. `gain` scales its result."""

    def __init__(
        self, inputs: int, outputs: int, side: int, clamp: float | None, down: bool = False, gain: float = 1
    ) -> None:
        super().__init__()
        self.weight = kernel(outputs, inputs, side)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.down, self.padding = down, side // 2
        self.gain, self.clamp = gain * ACTIVATION_GAIN, clamp and clamp * gain

    def forward(self, maps: Tensor) -> Tensor:
        weight, bias = self.weight * (self.gain / math.sqrt(self.weight[0].numel())), self.bias * self.gain
        if self.down:
            return activate(F.conv2d(blur(maps, padding=2), weight, bias, stride=2), self.clamp)
        return activate(F.conv2d(maps, weight, bias, padding=self.padding), self.clamp)


class StyledConv(nn.Module):
    """A modulated and demodulated 3×3 convolution, with noise, bias and activation.

    Styles scale the activations, not the weights: the same result, but faster, and it exports.
    """

    def __init__(self, inputs: int, outputs: int, style: int, clamp: float | None, up: bool = False) -> None:
        super().__init__()
        self.affine = Linear(style, inputs, bias=1)
        self.weight = kernel(outputs, inputs, 3)
        self.noise_strength = nn.Parameter(torch.zeros(()))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.up, self.clamp = up, clamp

    def forward(self, maps: Tensor, style: Tensor, noise: Tensor) -> Tensor:
        weight = self.weight
        with torch.autocast(maps.device.type, enabled=False):
            scales = self.affine(style.float()) / math.sqrt(weight[0].numel())  # (batch, inputs)
            gains = ACTIVATION_GAIN * (scales.square() @ weight.square().sum((2, 3)).T + 1e-8).rsqrt()
        maps = maps * scales.to(maps.dtype)[:, :, None, None]
        if self.up:
            maps = blur(F.conv_transpose2d(maps, weight.transpose(0, 1), stride=2), padding=1, gain=4)
        else:
            maps = F.conv2d(maps, weight, padding=1)
        maps = torch.addcmul(
            (ACTIVATION_GAIN * self.bias).to(maps.dtype)[:, None, None],
            maps,
            gains.to(maps.dtype)[:, :, None, None],
        )
        return activate(maps.add_(noise * (ACTIVATION_GAIN * self.noise_strength)), self.clamp)


class ToPicture(nn.Module):
    """toRGB: a modulated 1×1 convolution. With so few outputs, a matrix per example is the cheap form."""

    def __init__(self, inputs: int, channels: int, style: int, clamp: float | None) -> None:
        super().__init__()
        self.affine = Linear(style, inputs, bias=1)
        self.weight = nn.Parameter(torch.randn(channels, inputs, 1, 1))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.clamp = clamp

    def forward(self, maps: Tensor, style: Tensor) -> Tensor:
        matrices = self.affine(style)[:, :, None] * (self.weight.flatten(1).T / math.sqrt(maps.shape[1]))
        pixels = torch.baddbmm(self.bias, maps.permute(0, 2, 3, 1).flatten(1, 2), matrices).float()
        pictures = pixels.unflatten(1, maps.shape[2:]).permute(0, 3, 1, 2)
        return pictures if self.clamp is None else pictures.clamp(-self.clamp, self.clamp)


class Mapping(nn.Module):
    """A latent, a class label or both to a vector of `width`."""

    def __init__(self, latent: int, classes: int, width: int, layers: int) -> None:
        super().__init__()
        self.classes = classes
        self.embedding = Linear(classes, width) if classes else None
        inputs = latent + (width if classes else 0)
        self.layers = nn.Sequential(
            *(
                Linear(width if n else inputs, width, True, lr_multiplier=MAPPING_LR_MULTIPLIER)
                for n in range(layers)
            )
        )

    def forward(self, latents: Tensor | None, labels: Tensor | None) -> Tensor:
        parts = [] if latents is None else [latents]
        if self.embedding is not None:
            assert labels is not None
            parts.append(self.embedding(F.one_hot(labels, self.classes).float()).float())
        return self.layers(torch.cat([normalise(part) for part in parts], dim=1)).float()
