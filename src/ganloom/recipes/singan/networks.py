"""The generators and critics of one level, and their padding."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.media.resize import Wrap

BORDER = 5  # pixels that five unpadded 3×3 convolutions take from each side
TILE = 256  # pixels, an even number; its activations take about 35 MB per layer at 128 channels
CRITIC_FIELD = 12  # pixels that a critic needs for one score
DETAIL_GAIN, OUTPUT_GAIN = 3.0, 0.3  # part of what stored weights mean


def pad(pictures: Tensor, margin: int = BORDER) -> Tensor:
    return F.pad(pictures, (margin,) * 4)


def mirror(pictures: Tensor, margin: int = BORDER) -> Tensor:
    """Padded with its own reflection or, if it is too small for that, its edge pixels."""
    return F.pad(pictures, (margin,) * 4, "reflect" if min(pictures.shape[-2:]) > margin else "replicate")


def unpad(pictures: Tensor, margin: int = BORDER) -> Tensor:
    return pictures[..., margin:-margin, margin:-margin]


def circular_margin(padded: Tensor, margin: int, wrap: Wrap) -> Tensor:
    """With the margin taken from the opposite edge, along each axis that wraps."""
    for axis in (-2, -1):
        if wrap[axis]:
            places = torch.arange(padded.shape[axis], device=padded.device)
            padded = padded.index_select(axis, (places - margin) % (len(places) - 2 * margin) + margin)
    return padded


class DetailConv(nn.Conv2d):
    """A first layer with a gain on each kernel's zero-mean part, which so has a higher learning rate.

    Fine detail is a small part of a picture's variance, and a plain layer is slow to find it.
    """

    def forward(self, pictures: Tensor) -> Tensor:
        colour = self.weight.mean((2, 3), keepdim=True)
        return F.conv2d(pictures, torch.lerp(colour, self.weight, DETAIL_GAIN), self.bias, self.stride)


class BlockConv(nn.Conv2d):
    """A `DetailConv` over blocks of 2×2 pixels, each read as one pixel with four times the channels."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__(4 * channels, width, 3)

    def forward(self, pictures: Tensor) -> Tensor:
        weight = self.weight.unflatten(1, (-1, 4))
        weight = torch.lerp(weight.mean((2, 3, 4), keepdim=True), weight, DETAIL_GAIN).flatten(1, 2)
        blocks = F.pixel_unshuffle(pictures, 2).contiguous(memory_format=torch.channels_last)
        return F.conv2d(blocks, weight, self.bias)


class OutputGain(nn.Module):
    """A constant factor instead of the final tanh. It steadies Adam's steps, and cannot saturate."""

    def forward(self, detail: Tensor) -> Tensor:
        return OUTPUT_GAIN * detail


class Generator(nn.Sequential):
    """T_n: a padded picture with noise to the detail that is added to it."""

    border = BORDER

    def scale_output(self, factor: float) -> None:
        for parameter in self[-1].parameters():
            parameter.detach().mul_(factor)

    def in_tiles(self, padded: Tensor) -> Tensor:
        """The same result as a plain call in eval mode, in memory that does not grow with the picture."""
        result = padded.new_empty(unpad(padded, self.border).shape)
        height, width = result.shape[-2:]
        group = max(1, TILE**2 // (height * width))
        span = TILE + 2 * self.border
        for first in range(0, len(padded), group):
            for top in range(0, height, TILE):
                for left in range(0, width, TILE):
                    tile = padded[first : first + group, :, top : top + span, left : left + span]
                    result[first : first + group, :, top : top + TILE, left : left + TILE] = self(tile)
        return result


class PublishedGenerator(Generator):
    """The paper's five convolutions, with batch norm and a final tanh. It has PyTorch's first weights."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        for inputs in (channels, width, width, width):
            self.append(_block(nn.Conv2d(inputs, width, 3), has_norm=True))
        self.append(nn.Sequential(nn.Conv2d(width, channels, 3), nn.Tanh()))


class NormFreeGenerator(Generator):
    """Those five without batch norm, so that a crop behaves like the whole picture."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        for layer in (DetailConv(channels, width, 3), *(nn.Conv2d(width, width, 3) for _ in range(3))):
            self.append(_block(layer, has_norm=False))
        self.append(nn.Sequential(nn.Conv2d(width, channels, 3), OutputGain()))
        self.apply(lecun_init).scale_output(0.4)


class BlockGenerator(Generator):
    """Works at half the resolution, between a pixel unshuffle and a pixel shuffle.

    The same arithmetic then allows four times the weights and twice the receptive field.
    """

    border = 8  # four 3×3 convolutions over blocks

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        for layer in (BlockConv(channels, width), *(nn.Conv2d(width, width, kernel) for kernel in (3, 3, 1))):
            self.append(_block(layer, has_norm=False))
        self.append(nn.Sequential(nn.Conv2d(width, 4 * channels, 3), OutputGain(), nn.PixelShuffle(2)))
        self.apply(lecun_init).scale_output(0.1)

    def forward(self, padded: Tensor) -> Tensor:
        height, width = unpad(padded, self.border).shape[-2:]
        even = (
            F.pad(padded, (0, width % 2, 0, height % 2), "replicate") if height % 2 or width % 2 else padded
        )
        return super().forward(even)[..., :height, :width]


class Critic(nn.Module):
    """D_n, a PatchGAN: a picture to a map of scores, one per patch."""

    def __init__(self, blocks: Sequence[nn.Module], score: nn.Conv2d) -> None:
        super().__init__()
        self.trunk, self.score = nn.Sequential(*blocks), score

    def forward(self, pictures: Tensor) -> Tensor:
        missing_rows, missing_columns = (max(0, CRITIC_FIELD - side) for side in pictures.shape[-2:])
        if missing_rows or missing_columns:
            pictures = F.pad(pictures, (0, missing_columns, 0, missing_rows))
        return self.score(self.trunk(pictures))


class PublishedCritic(Critic):
    """The paper's five unpadded convolutions, with batch norm."""

    def __init__(self, channels: int, width: int) -> None:
        layers = [nn.Conv2d(inputs, width, 3) for inputs in (channels, width, width, width)]
        super().__init__([_block(layer, has_norm=True) for layer in layers], nn.Conv2d(width, 1, 3))
        self.apply(dcgan_init)


class PaddedCritic(Critic):
    """Those five as FriedRonaldo/SinGAN has them: padded, with no first norm and PyTorch's first weights."""

    def __init__(self, channels: int, width: int) -> None:
        layers = [nn.Conv2d(inputs, width, 3, padding=1) for inputs in (channels, width, width, width)]
        blocks = [_block(layer, has_norm=index > 0) for index, layer in enumerate(layers)]
        super().__init__(blocks, nn.Conv2d(width, 1, 3, padding=1))


class StridedCritic(Critic):
    """Without norms. A stride of 2 quarters the arithmetic for the same patch size."""

    def __init__(self, channels: int, width: int) -> None:
        layers = [DetailConv(channels, width, 4, stride=2), *(nn.Conv2d(width, width, 3) for _ in range(2))]
        super().__init__([_block(layer, has_norm=False) for layer in layers], nn.Conv2d(width, 1, 1))
        self.apply(lecun_init)


def _block(convolution: nn.Conv2d, has_norm: bool) -> nn.Sequential:
    norm = nn.BatchNorm2d(convolution.out_channels) if has_norm else nn.Identity()
    return nn.Sequential(convolution, norm, nn.LeakyReLU(0.2, inplace=True))


def dcgan_init(layer: nn.Module) -> None:
    """Weights from N(0, 0.02²) and gains from N(1, 0.02²), as in the official code."""
    if isinstance(layer, nn.BatchNorm2d):
        nn.init.normal_(layer.weight, 1, 0.02)
    elif isinstance(layer, nn.Conv2d):
        nn.init.normal_(layer.weight, 0, 0.02)


def lecun_init(layer: nn.Module) -> None:
    """A variance of 1 / fan-in keeps the activations' scale without norms."""
    if isinstance(layer, nn.Conv2d) and layer.bias is not None:
        nn.init.normal_(layer.weight, 0, layer.weight[0].numel() ** -0.5)
        nn.init.zeros_(layer.bias)
