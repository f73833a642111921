"""Filters for square face crops."""

import torch
import torch.nn.functional as F
from torch import Tensor

SKIN_CONTRAST = 0.04  # in −1..1; weaker local contrast is texture, and stronger is an edge


def gaussian_blur(maps: Tensor, sigma: float) -> Tensor:
    """By a Gaussian of `sigma` pixels, whose weights add up to 1 at the border too."""
    places = torch.arange(maps.shape[-1], dtype=maps.dtype, device=maps.device)
    weights = (-((places[:, None] - places) / sigma).square() / 2).softmax(1)
    return weights @ maps @ weights.T


def resized(maps: Tensor, side: int) -> Tensor:
    return F.interpolate(maps, (side, side), mode="bicubic", antialias=True)


def local_contrast(greys: Tensor) -> Tensor:
    """Local contrast normalisation: edges, at much the same strength everywhere."""
    edges = greys - gaussian_blur(greys, 2)
    return edges / (gaussian_blur(edges.square(), 3) + SKIN_CONTRAST**2).sqrt()
