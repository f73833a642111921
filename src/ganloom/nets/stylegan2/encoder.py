"""From a picture to a short code, from which the generator can draw something like it."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.backend.kernels import antialiased
from ganloom.nets.stylegan2.layers import ACTIVATION_GAIN, Linear, activate, kernel, normalise

SIDE, HALVINGS = 32, 3  # it sees a square thumbnail of so many pixels, whatever the picture's shape


class Encoder(nn.Module):
    """Pictures in −1..1 to codes (batch, code), which are as long as normal latents."""

    def __init__(self, channels: int, code: int, width: int) -> None:
        super().__init__()
        widths = [channels, *(width << n for n in range(HALVINGS))]
        self.convs = nn.Sequential(*(_Halving(inputs, outputs) for inputs, outputs in pairwise(widths)))
        self.code = Linear(widths[-1] * (SIDE >> HALVINGS) ** 2, code)

    def forward(self, pictures: Tensor) -> Tensor:
        thumbnails = antialiased(pictures, (SIDE, SIDE)).contiguous(memory_format=torch.channels_last)
        return normalise(self.code(self.convs(thumbnails).flatten(1)).float())


class _Halving(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight, self.bias = kernel(outputs, inputs, 4), nn.Parameter(torch.zeros(outputs))

    def forward(self, maps: Tensor) -> Tensor:
        weight = self.weight * (ACTIVATION_GAIN / math.sqrt(self.weight[0].numel()))
        return activate(F.conv2d(maps, weight, self.bias, stride=2, padding=1))
