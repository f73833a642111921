"""The generator of the method autoencoder: a sketch from eigenfaces, which a U-Net sharpens."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.nets.faces.eigenfaces import Eigenfaces, two_layers
from ganloom.recipes.vec2face import expression
from ganloom.recipes.vec2face.networks import PATCH
from ganloom.recipes.vec2face.sections import SketchNetworks


class Sketcher(nn.Module):
    """Codes, and uniform numbers (count, tokens) that vary the fine detail, to faces in about −1..1."""

    def __init__(self, networks: SketchNetworks, length: int, side: int) -> None:
        super().__init__()
        self.side, self.tokens = side, (side // PATCH) ** 2
        code = length + networks.pose + networks.expression * expression.LENGTH
        self.eigenfaces = Eigenfaces(side, networks.components)
        self.to_coefficients = two_layers(code, networks.components, networks.components)
        self.sharpener = _UNet(networks.sharpener, code + self.tokens)
        self.sharpener.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, codes: Tensor, chances: Tensor) -> Tensor:
        sketches = self.eigenfaces.pictures(self.to_coefficients(codes)).float()
        sketches = F.interpolate(sketches, (self.side, self.side), mode="bilinear")
        return sketches + self.sharpener(sketches, torch.cat([codes, chances - 0.5], 1)).float()


class _UNet(nn.Module):
    """It starts at half the size, where a cell is 2×2 pixels. The condition is added to its smallest maps."""

    def __init__(self, widths: tuple[int, ...], condition: int) -> None:
        super().__init__()
        self.stem = _layer(12, widths[0])
        self.down = nn.ModuleList(_layer(a, b, stride=2) for a, b in pairwise(widths))
        self.condition, self.middle = nn.Linear(condition, widths[-1]), _layer(widths[-1], widths[-1])
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in pairwise(widths[::-1]))
        self.up = nn.ModuleList(_layer(width, width) for width in widths[-2::-1])
        self.to_pixels = nn.Conv2d(widths[0], 12, 3, padding=1)
        self.to_pixels.weight.data.mul_(0.05)
        self.to_pixels.get_parameter("bias").data.zero_()

    def forward(self, pictures: Tensor, condition: Tensor) -> Tensor:
        skips = [self.stem(F.pixel_unshuffle(pictures, 2).contiguous(memory_format=torch.channels_last))]
        for layer in self.down:
            skips.append(layer(skips[-1]))
        maps = self.middle(skips.pop() + self.condition(condition)[..., None, None])
        for narrow, layer in zip(self.narrow, self.up, strict=True):
            maps = layer(F.interpolate(narrow(maps), scale_factor=2, mode="bilinear") + skips.pop())
        return F.pixel_shuffle(self.to_pixels(maps), 2)


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.LeakyReLU(0.2))
