"""Differences between pictures in −1..1 that follow the eye better than pixels do."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.nets.backbones import frozen_maps


def ssim(first: Tensor, second: Tensor) -> Tensor:
    """Each pair's structural similarity (Wang et al., 2004), with the usual 11 px Gaussian window."""
    with torch.autocast(first.device.type, enabled=False):
        dtype = torch.float64 if first.is_cuda else torch.float32  # TF32's errors would swamp the variances
        x, y = (first.to(dtype) + 1) / 2, (second.to(dtype) + 1) / 2
        down, across = (_window(length, x.device).to(dtype) for length in x.shape[2:])
        mean_x, mean_y, squares, product = down @ torch.stack([x, y, x * x + y * y, x * y]) @ across.T
        means, mean_product = mean_x**2 + mean_y**2, mean_x * mean_y
        brightness = (2 * mean_product + 0.01**2) / (means + 0.01**2)
        structure = (2 * (product - mean_product) + 0.03**2) / (squares - means + 0.03**2)
        return (brightness * structure).mean((1, 2, 3)).float()


def _window(length: int, device: torch.device) -> Tensor:
    """As a matrix (length − 10, length), which is quicker than a convolution of single channels."""
    offsets = torch.arange(length, device=device) - torch.arange(5, length - 5, device=device)[:, None]
    return F.normalize((-(offsets**2) / (2 * 1.5**2)).exp() * (offsets.abs() <= 5), p=1, dim=1)


class Perceptual(nn.Module):
    """The squared distance between a backbone's features of unit length, summed over its stages."""

    def __init__(self, backbone: str, weights: str | Path | None, stages: int) -> None:
        super().__init__()
        self.maps = frozen_maps(backbone, weights, stages)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        stages = feature_errors(self.maps(first), self.maps(second))
        return torch.stack([errors.sum(1).mean() for errors in stages]).sum()


def feature_errors(first: list[Tensor], second: list[Tensor]) -> list[Tensor]:
    """Stage by stage: the squared differences of maps whose channels are scaled to unit length."""

    def unit(features: Tensor) -> Tensor:
        return features * (features.float().square().sum(1, keepdim=True) + 1e-10).rsqrt()

    return [(unit(a) - unit(b)).square() for a, b in zip(first, second, strict=True)]
