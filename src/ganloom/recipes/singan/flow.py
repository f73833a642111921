"""Carrying a small animation over to the full-size photo, whose detail then moves and does not flicker."""

import torch
from torch import Tensor

from ganloom.backend.kernels import padded_avg_pool
from ganloom.media.resize import resize, size_of, warped

WINDOW, ROUNDS = 15, 4  # pixels over which a motion is taken to be the same; refinements of it
DAMPING = 1e-4  # a squared slope. Where the picture is flatter, it is taken to stand still.


def moved_like(photo: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """`photo`, changed as its small version `before` was to `after`. All are (channels, height, width)."""
    size, flow = size_of(photo), _flow(before[None], after[None])
    growth = flow.new_tensor([large / small for large, small in zip(size, size_of(before), strict=True)])
    moved = warped(photo[None], resize(flow * growth[:, None, None], size))
    return (moved + resize(_smoothed(after - warped(before[None], flow)), size))[0].clamp_(-1, 1)


def _flow(before: Tensor, after: Tensor) -> Tensor:
    """Lucas and Kanade's method: (1, 2, height, width), in pixels."""
    flow = before.new_zeros(1, 2, *size_of(before))
    for _ in range(ROUNDS):
        moved = warped(before, flow)
        (y, x), miss = torch.gradient((moved + after) / 2, dim=(2, 3)), after - moved
        products = torch.stack([y * y, y * x, x * x, y * miss, x * miss], 1).mean(2)
        yy, yx, xx, down, right = _smoothed(products).unbind(1)
        yy, xx = yy + DAMPING, xx + DAMPING
        step = torch.stack([xx * down - yx * right, yy * right - yx * down], 1) / (yy * xx - yx**2)
        flow = _smoothed(flow + step)
    return flow


def _smoothed(maps: Tensor) -> Tensor:
    for kernel in ((WINDOW, 1), (1, WINDOW)):
        maps = padded_avg_pool(maps, kernel, 1, (kernel[0] // 2, kernel[1] // 2), count_include_pad=False)
    return maps
