"""Where an augmentation gets its randomness."""

from typing import Protocol

from torch import Tensor


class Draws(Protocol):
    """Random numbers with a leading batch axis. The engine's `Batch` is one."""

    size: int

    def rand(self, *shape: int) -> Tensor: ...
    def randn(self, *shape: int) -> Tensor: ...
