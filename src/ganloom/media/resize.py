"""Cubic resampling (Keys, a = −0.5) with mirrored borders, as MATLAB defines it and SinGAN uses it."""

import math

import torch
from torch import Tensor

Wrap = tuple[bool, bool]  # whether the bottom edge continues at the top, and the right one at the left
NO_WRAP = (False, False)


def resize(
    pictures: Tensor, size: tuple[int, int], scale: float | None = None, wrap: Wrap = NO_WRAP
) -> Tensor:
    """Resample the last two axes to `size`, antialiased when shrinking.

    With `scale`, the picture grows by exactly that factor and `size` crops it from the top left. An axis that
    wraps is never cropped.
    """
    for axis, length in zip((-2, -1), size, strict=True):
        if length != pictures.shape[axis] or scale not in (None, 1):
            factor = scale if scale and not wrap[axis] else length / pictures.shape[axis]
            pictures = _resample(pictures, axis, length, factor, wrap[axis])
    return pictures


def continued(
    pictures: Tensor, size: tuple[int, int], before: tuple[int, int] = (0, 0), wrap: Wrap = NO_WRAP
) -> Tensor:
    """`size` pixels, from `before` above and left of the corner. Past an edge it is mirrored, or wraps."""
    for axis in (-2, -1):
        if before[axis] or size[axis] != pictures.shape[axis]:
            places = torch.arange(size[axis], device=pictures.device) - before[axis]
            pictures = _select(pictures, axis, _inside(places, pictures.shape[axis], wrap[axis]))
    return pictures


def scaled_to(size: tuple[int, int], longer_side: int) -> tuple[int, int]:
    height, width = (max(1, round(side * longer_side / max(size))) for side in size)
    return height, width


def size_of(pictures: Tensor) -> tuple[int, int]:
    return pictures.shape[-2], pictures.shape[-1]


def _select(pictures: Tensor, axis: int, indices: Tensor) -> Tensor:
    """Along a row, `gather` is several times as fast as `index_select`."""
    if axis == -2:
        return pictures.index_select(axis, indices)
    return pictures.gather(axis, indices.expand(*pictures.shape[:-1], -1))


def _inside(places: Tensor, length: int, wraps: bool) -> Tensor:
    folded = places % (2 * length)
    return places % length if wraps else torch.minimum(folded, 2 * length - 1 - folded)


def _resample(pictures: Tensor, axis: int, length: int, scale: float, wraps: bool) -> Tensor:
    available, stretch = pictures.shape[axis], max(1, 1 / scale)
    centres = (torch.arange(length, dtype=torch.float64) + 0.5) / scale - 0.5
    taps = (
        (centres - 2 * stretch).floor() + 1 + torch.arange(math.ceil(4 * stretch))[:, None]
    )  # (taps, length)
    x = (taps - centres).abs() / stretch
    weights = torch.where(x <= 1, (1.5 * x - 2.5) * x**2 + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2) * (x < 2)
    weights = (weights / weights.sum(0)).to(pictures.dtype).to(pictures.device)
    indices = _inside(taps.long(), available, wraps).to(pictures.device)

    shape = list(pictures.shape)
    shape[axis] = length
    result = pictures.new_zeros(shape)
    for index, weight in zip(indices, weights, strict=True):
        result.addcmul_(_select(pictures, axis, index), weight[:, None] if axis == -2 else weight)
    return result
