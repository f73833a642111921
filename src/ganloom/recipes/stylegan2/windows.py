"""Training on parts of large pictures, so that a step costs about the same at any size.

Every level of the generator adds to a picture of its own size. The coarse levels are drawn whole. Each fine
level then enlarges only a quarter of what the one before it drew, so its picture is a window of that size.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.augment.cutting import window_at
from ganloom.augment.draws import Draws
from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.nets.stylegan2.generator import Generator


class Windows:
    def __init__(self, arch: Architecture, most_side: int) -> None:
        halvings = math.ceil(math.log2(max(arch.height, arch.width, most_side) / most_side))
        self.fine_levels = min(halvings, len(arch.widths) - 1)
        self.whole_level = len(arch.widths) - 1 - self.fine_levels
        self.height, self.width = (math.ceil(n / 2**self.fine_levels) for n in (arch.height, arch.width))

    def whole(self, pictures: Tensor) -> Tensor:
        """Real pictures in 0..255, in −1..1 at the last level that is drawn whole."""
        return _shrunk(pictures, 1 << self.fine_levels)

    def pairs(
        self, generator: Generator, styles: Tensor, pictures: Tensor, whole: Tensor, depth: int, draws: Draws
    ) -> list[tuple[Tensor, Tensor]]:
        """Fake beside real: whole, and with a `depth`, the same window of both so many levels finer."""
        layers, size = styles.unbind(1), (self.height, self.width)
        maps, fake = generator.begin(layers, draws.randn(1, *generator.arch.grid(0)))
        for level in range(1, self.whole_level + 1):
            maps, fake = generator.refine(level, maps, fake, layers, _noise(maps, draws))
        pairs = [(fake[..., : self.height, : self.width], whole)]
        if not depth:
            return pairs
        # Taking one share of the room at every level reaches all parts of a picture equally often.
        half, shares = [(side + 1) // 2 for side in size], draws.rand(2)
        start = torch.stack([shares[:, n] * (size[n] - half[n] + 1) for n in range(2)], dim=1).long()
        for level in range(self.whole_level + 1, self.whole_level + depth + 1):
            maps, fake = window_at(maps, start, *half), window_at(fake, start, *half)
            maps, fake = generator.refine(level, maps, fake, layers, _noise(maps, draws))
        factor = 1 << (self.fine_levels - depth)
        corner = start * (2 ** (depth + 1) - 2) * factor  # 2 + 4 + … cells of this level, in pixels
        real = _shrunk(window_at(pictures, corner, self.height * factor, self.width * factor), factor)
        return [*pairs, (fake[..., : self.height, : self.width], real)]


def _shrunk(pictures: Tensor, factor: int) -> Tensor:
    return F.avg_pool2d(pictures.float(), factor, ceil_mode=True) / 127.5 - 1


def _noise(maps: Tensor, draws: Draws) -> list[Tensor]:
    return [draws.randn(1, 2 * maps.shape[2], 2 * maps.shape[3]) for _ in range(2)]
