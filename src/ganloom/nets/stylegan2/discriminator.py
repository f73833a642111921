"""The residual discriminator."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.nets.stylegan2.layers import Conv, Linear, Mapping, halve


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, clamp: float | None, has_skip: bool) -> None:
        super().__init__()
        self.first = Conv(inputs, inputs, 3, clamp)
        self.second = Conv(inputs, outputs, 3, clamp, down=True, gain=math.sqrt(0.5) if has_skip else 1)
        self.skip = nn.Parameter(torch.randn(outputs, inputs, 1, 1)) if has_skip else None

    def forward(self, maps: Tensor) -> Tensor:
        main = self.second(self.first(maps))
        if self.skip is None:
            return main
        return F.conv2d(halve(maps), self.skip / math.sqrt(2 * maps.shape[1])).add_(main)


class Discriminator(nn.Module):
    """Pictures, and labels if it has classes, to scores (batch, 1)."""

    def __init__(self, arch: Architecture, group: int = 4, skips: bool = True, label_layers: int = 0) -> None:
        super().__init__()
        self.arch, self.group = arch, group
        widths, last = arch.widths, arch.widths[0]
        self.from_picture = Conv(arch.channels, widths[-1], 1, arch.clamp)
        self.blocks = nn.Sequential(
            *(Block(widths[n], widths[n - 1], arch.clamp, skips) for n in range(len(widths) - 1, 0, -1))
        )
        self.last_conv = Conv(last + 1, last, 3, arch.clamp)
        self.hidden = Linear(last * math.prod(arch.grid(0)), last, activated=True)
        self.score = Linear(last, last if arch.classes else 1)
        self.mapping = Mapping(0, arch.classes, last, label_layers) if arch.classes else None

    def forward(self, pictures: Tensor, labels: Tensor | None = None) -> Tensor:
        height, width = self.arch.grid(len(self.blocks))
        pictures = F.pad(pictures, (0, width - pictures.shape[3], 0, height - pictures.shape[2]))
        maps = self.blocks(self.from_picture(pictures.contiguous(memory_format=torch.channels_last)))
        maps = torch.cat([maps, self._minibatch_std(maps)], dim=1).contiguous(
            memory_format=torch.channels_last
        )
        maps = self.last_conv(maps)
        scores = self.score(self.hidden(maps.flatten(1))).float()
        if self.mapping is None:
            return scores
        return (scores * self.mapping(None, labels)).sum(1, keepdim=True) / math.sqrt(scores.shape[1])

    def _minibatch_std(self, maps: Tensor) -> Tensor:
        """The minibatch standard deviation of each group, as a channel, which exposes mode collapse."""
        group = max(size for size in range(1, self.group + 1) if len(maps) % size == 0)
        grouped = maps.float().unflatten(0, (-1, group))
        variance = (grouped - grouped.mean(1, keepdim=True)).square().mean(1)
        deviation = (variance + 1e-8).sqrt().mean((1, 2, 3)).repeat_interleave(group)
        return deviation.to(maps.dtype).view(-1, 1, 1, 1).expand(-1, 1, *maps.shape[2:])
