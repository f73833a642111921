"""Differentiable augmentations of a critic's input: (batch, channels, height, width) in −1..1.

A fourth channel is alpha, which moves with the picture and keeps its values.
"""

from ganloom.augment.ada import ADA
from ganloom.augment.diffaugment import diffaugment

__all__ = ["ADA", "diffaugment"]
