"""The cross-domain image critic, which learns what counts as the same content, and its augmentation."""

import copy
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.augment.draws import Draws
from ganloom.backend.kernels import grid_sample
from ganloom.nets.spectral import SpectralConv, SpectralLinear
from ganloom.optim.ema import EMA

EMBEDDING = 256
TEMPERATURE = 0.07


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, is_first: bool, is_last: bool) -> None:
        super().__init__()
        self.main = nn.Sequential(
            nn.Identity() if is_first else nn.ReLU(),
            SpectralConv(inputs, outputs, 3, padding=1, bias=True),
            nn.ReLU(),
            SpectralConv(outputs, outputs, 3, padding=1, bias=True),
        )
        self.shortcut = None if is_last else SpectralConv(inputs, outputs, 1, bias=True)

    def forward(self, maps: Tensor) -> Tensor:
        if self.shortcut is None:
            return self.main(maps) + maps
        main, maps = (F.avg_pool2d(part, 2, ceil_mode=True) for part in (self.main(maps), maps))
        return main + self.shortcut(maps)


class Encoder(nn.Module):
    """Pictures to a score S (batch, 1) and a unit embedding f. Blocks halve down to about 4 pixels."""

    def __init__(self, channels: int, side: int, width: int) -> None:
        super().__init__()
        widths = [channels, *(width * 2 ** min(n, 4) for n in range(max(1, side.bit_length() - 3)))]
        self.blocks = nn.Sequential(
            *(_Block(widths[n], widths[n + 1], n == 0, False) for n in range(len(widths) - 1)),
            _Block(widths[-1], widths[-1], False, True),
        )
        self.trunk, self.score = SpectralLinear(widths[-1], EMBEDDING), SpectralLinear(EMBEDDING, 1)
        self.embed = nn.Sequential(
            SpectralLinear(EMBEDDING, EMBEDDING), nn.ReLU(), SpectralLinear(EMBEDDING, EMBEDDING)
        )
        for layer in self.modules():
            if isinstance(layer, SpectralConv | SpectralLinear):
                nn.init.orthogonal_(layer.weight)
                layer.start()

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.blocks(pictures.contiguous(memory_format=torch.channels_last))
        features = self.trunk(maps.relu().sum((2, 3))).relu()
        return self.score(features).float(), F.normalize(self.embed(features).float(), dim=1)


class ContrastiveCritic(nn.Module):
    queues: Tensor  # (length, 2, embedding), oldest first: of first frames, and of later ones

    def __init__(self, channels: int, side: int, width: int, queue: int, momentum: float) -> None:
        super().__init__()
        self.encoder = Encoder(channels, side, width)
        self.momentum_encoder = copy.deepcopy(self.encoder)
        self.ema = EMA(self.momentum_encoder, self.encoder, momentum, warmup=False)
        self.register_buffer("queues", F.normalize(torch.randn(queue, 2, EMBEDDING), dim=2))

    def enqueue(self, embeddings: Tensor) -> None:
        """After a step: take in the momentum encoder's embeddings (count, 2, embedding)."""
        self.queues.copy_(torch.cat([self.queues, embeddings])[-len(self.queues) :])


def contrastive_loss(views: Tensor, siblings: Tensor, queue: Tensor) -> Tensor:
    """InfoNCE: each view's positive is its sibling, and the other views and the queue are negatives."""
    both = torch.cat([views, siblings])
    logits = (both @ torch.cat([both, queue]).T).float() / TEMPERATURE
    rows = torch.arange(len(both), device=both.device)
    return F.cross_entropy(logits.scatter(1, rows[:, None], 0.0), rows.roll(len(views)))


def augment(pictures: Tensor, draws: Draws) -> Tensor:
    """A cutout near the border, and then one of a flip, a colour offset and an affine warp."""
    pictures, choice = pictures.float() * ~_border_square(pictures, draws), (3 * draws.rand(1, 1, 1)).floor()
    flipped = torch.where(draws.rand(1, 1, 1) < 0.5, pictures.flip(3), pictures)
    channel = ((pictures.shape[1] + 1) * draws.rand(1, 1, 1)).floor()  # the last number stands for all
    numbers = torch.arange(pictures.shape[1], device=pictures.device)[:, None, None]
    tinted = pictures + (draws.rand(1, 1, 1) - 0.5) * ((channel == numbers) | (channel == len(numbers)))
    return torch.where(
        choice == 0, flipped, torch.where(choice == 1, tinted, _random_affine(pictures, draws))
    )


def _border_square(pictures: Tensor, draws: Draws) -> Tensor:
    """A mask (batch, 1, height, width) of a square inside the top, bottom, left or right quarter."""
    side, along, across, edge = draws.rand(4, 1, 1, 1).unbind(1)
    side = (1 + side) / 8  # as are the starts, a share of the picture
    along, across = along * (1 - side), across * (0.25 - side) + 0.75 * (edge % 0.5 < 0.25)
    top, left = torch.where(edge < 0.5, across, along), torch.where(edge < 0.5, along, across)
    rows, columns = ((torch.arange(n, device=side.device) + 0.5) / n for n in pictures.shape[2:])
    return (rows[:, None] >= top) & (rows[:, None] < top + side) & (columns >= left) & (columns < left + side)


def _random_affine(pictures: Tensor, draws: Draws) -> Tensor:
    turn, scale, x, y = (2 * draws.rand(4) - 1).unbind(1)
    cos, sin = ((1 + 0.05 * scale) * wave(math.pi * turn) for wave in (torch.cos, torch.sin))
    aspect = pictures.shape[3] / pictures.shape[2]
    matrices = torch.stack([cos, -sin / aspect, 0.1 * x, sin * aspect, cos, 0.1 * y], dim=1).view(-1, 2, 3)
    with torch.autocast(pictures.device.type, enabled=False):
        grid = F.affine_grid(matrices, list(pictures.shape), align_corners=False)
        return grid_sample(pictures, grid, "reflection")
