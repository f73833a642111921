"""A learned, smooth map from normal noise to codes (flow matching, Lipman et al., ICLR 2023)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.augment.draws import Draws
from ganloom.nets.stylegan2.layers import Linear

BLOCKS, FREQUENCIES = 2, 8


def with_noise(codes: Tensor, sigma: float, noise: Tensor) -> Tensor:
    """Normal codes stay normal."""
    return math.sqrt(1 - sigma**2) * codes + sigma * noise


class Flow(nn.Module):
    """Points move from noise at time 0 to codes at time 1.

    What they are `given` is a class's number, or a row of as many numbers as there are `conditions`.
    """

    def __init__(self, code: int, conditions: int, width: int, steps: int = 6) -> None:
        super().__init__()
        self.conditions, self.steps = conditions, steps
        self.first = Linear(code + FREQUENCIES, width)
        self.embedding = Linear(conditions, width) if conditions else None
        self.blocks = nn.ModuleList(
            nn.Sequential(Linear(width, width), nn.SiLU(), Linear(width, width)) for _ in range(BLOCKS)
        )
        self.last = Linear(width, code)
        nn.init.zeros_(self.last.weight)

    def forward(self, noise: Tensor, given: Tensor | None = None) -> Tensor:
        """Euler's method. So few steps also smooth the distribution."""
        points = noise
        for step in range(self.steps):
            times = torch.full_like(points[:, :1], (step + 0.5) / self.steps)
            points = points + self.velocity(points, times, given) / self.steps
        return points

    def loss(self, codes: Tensor, draws: Draws, given: Tensor | None = None) -> Tensor:
        """For codes (batch × any, code), several to each example of `draws`."""
        each = len(codes) // draws.size
        noise, times = draws.randn(each, codes.shape[1]).flatten(0, 1), draws.rand(each).reshape(-1, 1)
        return (self.velocity(noise.lerp(codes, times), times, given) - (codes - noise)).square().mean()

    def velocity(self, points: Tensor, times: Tensor, given: Tensor | None) -> Tensor:
        """For (batch, code) and (batch, 1). The network adds to the velocity that normal codes would have."""
        angles = times * torch.arange(1, FREQUENCIES + 1, device=times.device) * (math.pi / 2)
        hidden = self.first(torch.cat([points, 2 * angles.cos()], dim=1))
        if self.embedding is not None:
            assert given is not None
            rows = (
                F.one_hot(given, self.conditions) * math.sqrt(self.conditions) if given.ndim == 1 else given
            )
            hidden = hidden + self.embedding(rows)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.last(hidden) + points * (2 * times - 1) / (times**2 + (1 - times) ** 2)
