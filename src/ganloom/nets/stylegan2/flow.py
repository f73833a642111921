"""A learned, smooth map from normal noise to codes (flow matching, Lipman et al., ICLR 2023)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.nets.stylegan2.layers import Linear

BLOCKS, FREQUENCIES, STEPS = 2, 8, 6


class Flow(nn.Module):
    """Points move from noise at time 0 to codes at time 1."""

    def __init__(self, code: int, classes: int, width: int) -> None:
        super().__init__()
        self.classes = classes
        self.first = Linear(code + FREQUENCIES, width)
        self.embedding = Linear(classes, width) if classes else None
        self.blocks = nn.ModuleList(
            nn.Sequential(Linear(width, width), nn.SiLU(), Linear(width, width)) for _ in range(BLOCKS)
        )
        self.last = Linear(width, code)
        nn.init.zeros_(self.last.weight)

    def forward(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        """Euler's method. So few steps also smooth the distribution."""
        points = noise
        for step in range(STEPS):
            times = torch.full_like(points[:, :1], (step + 0.5) / STEPS)
            points = points + self.velocity(points, times, labels) / STEPS
        return points

    def velocity(self, points: Tensor, times: Tensor, labels: Tensor | None) -> Tensor:
        """For (batch, code) and (batch, 1). The network adds to the velocity that normal codes would have."""
        angles = times * torch.arange(1, FREQUENCIES + 1, device=times.device) * (math.pi / 2)
        hidden = self.first(torch.cat([points, 2 * angles.cos()], dim=1))
        if self.embedding is not None:
            assert labels is not None
            hidden = hidden + self.embedding(F.one_hot(labels, self.classes) * math.sqrt(self.classes))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.last(hidden) + points * (2 * times - 1) / (times**2 + (1 - times) ** 2)
