"""Distances between pictures and their reconstructions, one for each example."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

OCTAVES = 3


def l1(differences: Tensor) -> Tensor:
    return differences.abs().mean((1, 2, 3), dtype=torch.float32)


def perceptual_l1(of_fake: Sequence[Tensor], of_real: Sequence[Tensor]) -> Tensor:
    return torch.stack([l1(fake - real) for fake, real in zip(of_fake, of_real, strict=True)]).mean(0)


def laplacian_l1(differences: Tensor) -> Tensor:
    """Summed over the levels of the pyramid, which weighs edges as much as areas."""
    levels = []
    for _ in range(OCTAVES):
        coarse = F.avg_pool2d(differences, 2, ceil_mode=True)
        levels.append(l1(differences - F.interpolate(coarse, differences.shape[2:])))
        differences = coarse
    return torch.stack([*levels, l1(differences)]).sum(0)
