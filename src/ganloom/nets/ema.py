"""Exponential moving averages of a network's weights."""

import torch
from torch import nn


@torch.no_grad()
def update_average(average: nn.Module, network: nn.Module, decay: float, step: int | None = None) -> None:
    """Move `average` towards `network`, keeping the share `decay` of itself. Buffers are copied.

    Given the `step`, it has a short memory at first.
    """
    decay = decay if step is None else min(decay, step / (step + 9))
    torch._foreach_lerp_(list(average.parameters()), list(network.parameters()), 1 - decay)
    for kept, current in zip(average.buffers(), network.buffers(), strict=True):
        kept.copy_(current)
