"""Differentiable augmentations of a critic's input: (batch, channels, height, width) in −1..1.

A fourth channel is alpha, which moves with the picture and keeps its values.
"""

from typing import Protocol

from torch import Tensor


class Draws(Protocol):
    """Random numbers with a leading batch axis. The engine's `Batch` is one."""

    def rand(self, *shape: int) -> Tensor: ...
    def randn(self, *shape: int) -> Tensor: ...
