"""Cubic resampling (Keys, a = −0.5) with mirrored borders, as MATLAB defines it and SinGAN uses it."""

import math

import torch
from torch import Tensor


def resize(pictures: Tensor, size: tuple[int, int], scale: float | None = None) -> Tensor:
    """Resample the last two axes to `size`, antialiased when shrinking.

    With `scale`, the picture grows by exactly that factor and `size` crops it from the top left.
    """
    for axis, length in zip((-2, -1), size, strict=True):
        if length != pictures.shape[axis] or scale not in (None, 1):
            pictures = _resample(pictures, axis, length, scale or length / pictures.shape[axis])
    return pictures


def scaled_to(size: tuple[int, int], longer_side: int) -> tuple[int, int]:
    height, width = (max(1, round(side * longer_side / max(size))) for side in size)
    return height, width


def size_of(pictures: Tensor) -> tuple[int, int]:
    return pictures.shape[-2], pictures.shape[-1]


def _resample(pictures: Tensor, axis: int, length: int, scale: float) -> Tensor:
    available, stretch = pictures.shape[axis], max(1, 1 / scale)
    centres = (torch.arange(length, dtype=torch.float64) + 0.5) / scale - 0.5
    taps = (
        (centres - 2 * stretch).floor() + 1 + torch.arange(math.ceil(4 * stretch))[:, None]
    )  # (taps, length)
    x = (taps - centres).abs() / stretch
    weights = torch.where(x <= 1, (1.5 * x - 2.5) * x**2 + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2) * (x < 2)
    weights = (weights / weights.sum(0)).to(pictures.dtype).to(pictures.device)
    folded = taps.long() % (2 * available)
    indices = torch.minimum(folded, 2 * available - 1 - folded).to(pictures.device)

    shape = list(pictures.shape)
    shape[axis] = length
    result = pictures.new_zeros(shape)
    for index, weight in zip(indices, weights, strict=True):
        result.addcmul_(pictures.index_select(axis, index), weight[:, None] if axis == -2 else weight)
    return result
