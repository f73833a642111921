"""Exponential moving averages of a network's weights."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn


@dataclass(frozen=True)
class EMA:
    """Keeps the network `average` near `network`, of which it is a copy. Give it to a `Phase`."""

    average: nn.Module
    network: nn.Module
    decay: float | Callable[[int], float]
    """The share of itself that the average keeps in a step, or a function of the step that gives it."""
    warmup: bool = True
    """Whether it has a short memory at first."""

    @torch.no_grad()
    def update(self, step: int) -> None:
        """Buffers are copied."""
        decay = self.decay(step) if callable(self.decay) else self.decay
        decay = min(decay, step / (step + 9)) if self.warmup else decay
        torch._foreach_lerp_(list(self.average.parameters()), list(self.network.parameters()), 1 - decay)
        for kept, current in zip(self.average.buffers(), self.network.buffers(), strict=True):
            kept.copy_(current)
