"""One level's generator and critic."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.recipes.singan.settings import Design

BORDER = 5  # pixels that five unpadded 3×3 convolutions take from each side
TILE = 256  # pixels; its activations take about 35 MB per layer at 128 channels
CRITIC_FIELD = 12  # pixels that a critic needs for one score
DETAIL_GAIN, OUTPUT_GAIN = 3.0, 0.3  # part of what stored weights mean


def pad(pictures: Tensor) -> Tensor:
    return F.pad(pictures, (BORDER,) * 4)


def mirror(pictures: Tensor, margin: int = BORDER) -> Tensor:
    """Padded with its own reflection or, if it is too small for that, its edge pixels."""
    return F.pad(pictures, (margin,) * 4, "reflect" if min(pictures.shape[-2:]) > margin else "replicate")


def unpad(pictures: Tensor) -> Tensor:
    return pictures[..., BORDER:-BORDER, BORDER:-BORDER]


def width_at(level: int, first: int, design: Design) -> int:
    """The published networks double their channels every four levels; the official ones only twice."""
    return first * 2 ** {"fast": 0, "official": min(level // 4, 2), "reference": level // 4}[design]


class DetailConv(nn.Conv2d):
    """A first layer that learns faster about differences between neighbouring pixels than about colour.

    Fine detail is a small part of a picture's variance, and a plain layer is slow to find it.
    """

    def forward(self, pictures: Tensor) -> Tensor:
        colour = self.weight.mean((2, 3), keepdim=True)
        return F.conv2d(pictures, torch.lerp(colour, self.weight, DETAIL_GAIN), self.bias, self.stride)


class Damping(nn.Module):
    """Ends the fast generator. It steadies Adam's steps and, unlike tanh, cannot saturate and die."""

    def forward(self, detail: Tensor) -> Tensor:
        return OUTPUT_GAIN * detail


class Generator(nn.Sequential):
    """T_n: a padded picture with noise to the detail that is added to it."""

    def __init__(self, channels: int, width: int, design: Design) -> None:
        super().__init__()
        is_fast = design == "fast"
        first = (DetailConv if is_fast else nn.Conv2d)(channels, width, 3)
        for layer in (first, *(nn.Conv2d(width, width, 3) for _ in range(3))):
            self.append(_block(layer, has_norm=not is_fast))
        self.append(nn.Sequential(nn.Conv2d(width, channels, 3), Damping() if is_fast else nn.Tanh()))
        _initialise(self, design)
        if is_fast:
            self.quieten(0.4)

    def quieten(self, factor: float) -> None:
        for parameter in self[-1].parameters():
            parameter.detach().mul_(factor)

    def in_tiles(self, padded: Tensor) -> Tensor:
        """The same result as a plain call in eval mode, in memory that does not grow with the picture."""
        result = unpad(padded).new_empty(unpad(padded).shape)
        height, width = result.shape[-2:]
        group = max(1, TILE**2 // (height * width))
        span = TILE + 2 * BORDER
        for first in range(0, len(padded), group):
            for top in range(0, height, TILE):
                for left in range(0, width, TILE):
                    tile = padded[first : first + group, :, top : top + span, left : left + span]
                    result[first : first + group, :, top : top + TILE, left : left + TILE] = self(tile)
        return result


class Critic(nn.Module):
    """D_n: a picture to a map of scores, one per patch."""

    def __init__(self, channels: int, width: int, design: Design) -> None:
        super().__init__()
        padding = int(design == "reference")
        if design == "fast":  # a stride of 2 quarters the arithmetic for the same patch size
            layers = [
                DetailConv(channels, width, 4, stride=2),
                nn.Conv2d(width, width, 3),
                nn.Conv2d(width, width, 3),
            ]
        else:
            layers = [
                nn.Conv2d(before, width, 3, padding=padding) for before in (channels, width, width, width)
            ]
        first_norm = {"official": 0, "reference": 1, "fast": len(layers)}[design]
        self.trunk = nn.Sequential(
            *(_block(layer, index >= first_norm) for index, layer in enumerate(layers))
        )
        self.score = nn.Conv2d(width, 1, 1 if design == "fast" else 3, padding=padding)
        _initialise(self, design)

    def forward(self, pictures: Tensor) -> Tensor:
        missing_rows, missing_columns = (max(0, CRITIC_FIELD - side) for side in pictures.shape[-2:])
        if missing_rows or missing_columns:
            pictures = F.pad(pictures, (0, missing_columns, 0, missing_rows))
        return self.score(self.trunk(pictures))


def _block(convolution: nn.Conv2d, has_norm: bool) -> nn.Sequential:
    norm = nn.BatchNorm2d(convolution.out_channels) if has_norm else nn.Identity()
    return nn.Sequential(convolution, norm, nn.LeakyReLU(0.2, inplace=True))


def _initialise(network: nn.Module, design: Design) -> None:
    """The reference trainer keeps PyTorch's defaults."""
    for layer in network.modules():
        if design == "official" and isinstance(layer, nn.BatchNorm2d):
            nn.init.normal_(layer.weight, 1, 0.02)
        elif design == "official" and isinstance(layer, nn.Conv2d):
            nn.init.normal_(layer.weight, 0, 0.02)
        elif design == "fast" and isinstance(layer, nn.Conv2d) and layer.bias is not None:
            nn.init.normal_(layer.weight, 0, layer.weight[0].numel() ** -0.5)
            nn.init.zeros_(layer.bias)
