"""Optical flow, and warping by it.

A flow is (count, 2, height, width): rightwards and downwards, in shares of the width and the height. So it
can be resized to fit the same picture at any other size.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.kernels import grid_sample

LEVELS = 3  # of the pyramid, which so follows about 4 pixels of motion


def optical_flow(before: Tensor, after: Tensor, *, window: float = 1.5, damping: float = 0.1) -> Tensor:
    """How things move between pictures (count, channels, height, width): `warp(after, flow)` is `before`.

    Lucas and Kanade's least squares over all channels, from coarse to fine, in a Gaussian `window` of that
    many pixels. `damping` is a share of the mean squared gradient: with less texture, the flow tends to 0.
    The default shortens it by a fifth.
    """
    pyramid = [torch.stack([before, after])]
    while len(pyramid) < LEVELS and min(pyramid[-1].shape[3:]) >= 8:
        halved = F.avg_pool2d(gaussian_blur(pyramid[-1].flatten(0, 1), 0.7), 2, ceil_mode=True)
        pyramid.append(halved.unflatten(0, (2, -1)))
    flow = before.new_zeros(len(before), 2, *pyramid[-1].shape[3:])  # in pixels, until it is returned
    for first, second in reversed(pyramid):
        if flow.shape[2:] != first.shape[2:]:
            flow = 2 * F.interpolate(flow, first.shape[2:], mode="bilinear")
        # Both pictures move half way, so that exchanging them gives the opposite flow.
        half = flow / sides_of(flow) / 2
        first, second = warp(first, -half, "bilinear"), warp(second, half, "bilinear")
        padded = F.pad((first + second) / 2, (1, 1, 1, 1), mode="replicate")
        dx = (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 2
        dy = (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 2
        dt = (
            second - first - dx * flow[:, :1] - dy * flow[:, 1:]
        )  # solving for the whole flow damps all of it
        products = [(a * b).sum(1) for a, b in ((dx, dx), (dx, dy), (dy, dy), (dx, dt), (dy, dt))]
        xx, xy, yy, xt, yt = gaussian_blur(torch.stack(products), window)
        # Relative, so that contrast does not matter, down to a slope of a tenth of a grey level a pixel.
        ridge = damping * (xx + yy).mean() + 1e-6
        xx, yy = xx + ridge, yy + ridge
        flow = torch.stack([xy * yt - yy * xt, xy * xt - xx * yt], 1) / (xx * yy - xy * xy)[:, None]
    return flow / sides_of(flow)


def warp(pictures: Tensor, flow: Tensor, mode: str = "bicubic") -> Tensor:
    """Each pixel is taken from `flow` further on. Past an edge, the edge is repeated."""
    rows, columns = ((torch.arange(side, device=flow.device) + 0.5) / side for side in flow.shape[2:])
    grid = torch.stack([flow[:, 0] + columns, flow[:, 1] + rows[:, None]], -1)
    return grid_sample(pictures, 2 * grid - 1, "border", mode)


def sides_of(flow: Tensor) -> Tensor:
    """The factor that turns it into pixels."""
    return flow.new_tensor([flow.shape[3], flow.shape[2]]).view(2, 1, 1)


def gaussian_blur(maps: Tensor, sigma: float) -> Tensor:
    """As two products of matrices, which for small maps is faster than a convolution."""

    def weights(side: int) -> Tensor:
        places = torch.arange(side, device=maps.device)
        apart = (places[:, None] - places) / sigma
        # The far tail would be denormal numbers, which are slow.
        return (-0.5 * apart**2).masked_fill(apart.abs() > 4, -math.inf).softmax(1)

    return weights(maps.shape[-2]) @ maps @ weights(maps.shape[-1]).T
