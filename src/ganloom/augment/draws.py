"""Where an augmentation gets its randomness."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Draws(Protocol):
    """Random numbers with a leading batch axis. The engine's `Batch` is one."""

    size: int

    def rand(self, *shape: int) -> Tensor: ...
    def randn(self, *shape: int) -> Tensor: ...


@dataclass
class SeededDraws:
    """For `size` examples outside a training step."""

    size: int
    rng: torch.Generator

    def rand(self, *shape: int) -> Tensor:
        return torch.rand(self.size, *shape, generator=self.rng)

    def randn(self, *shape: int) -> Tensor:
        return torch.randn(self.size, *shape, generator=self.rng)
