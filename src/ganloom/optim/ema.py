"""Exponential moving averages of a network's weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class EMA:
    """Keeps the network `average` near `network`, of which it is a copy. Give it to a `Phase`."""

    average: nn.Module
    network: nn.Module
    decay: float | Callable[[int], float]
    """The share of itself that the average keeps in a step, or a function of the step that gives it."""
    warmup: bool = True
    """Whether it has a short memory at first."""

    def update(self, step: int) -> None:
        self.blend(self.share(step))
        self.copy_buffers()

    def share(self, step: int) -> float:
        """How far the average moves towards the network in this step."""
        decay = self.decay(step) if callable(self.decay) else self.decay
        return 1 - (min(decay, step / (step + 9)) if self.warmup else decay)

    @torch.no_grad()
    def blend(self, share: float | Tensor) -> None:
        """A CUDA graph would freeze a number, and reads a tensor anew in each replay."""
        kept, current = self._parameters
        if isinstance(share, Tensor):
            torch._foreach_lerp_(kept, current, [share] * len(kept))
        else:
            torch._foreach_lerp_(kept, current, share)

    @torch.no_grad()
    def copy_buffers(self) -> None:
        kept, current = ([getattr(*place) for place in places] for places in self._buffer_places)
        if kept:
            torch._foreach_copy_(kept, current)

    @cached_property
    def _parameters(self) -> tuple[list[Tensor], list[Tensor]]:
        return list(self.average.parameters()), list(self.network.parameters())

    @cached_property
    def _buffer_places(self) -> list[list[tuple[nn.Module, str]]]:
        """Each buffer's module and name, since a module may be given a new tensor under it."""
        return [
            [(part, name) for part in network.modules() for name, _ in part.named_buffers(recurse=False)]
            for network in (self.average, self.network)
        ]
