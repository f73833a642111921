"""A change to a small face crop, in a form that also fits the same face at any larger size.

The change is split into a warp and a smooth remainder. The large face is warped too, so its pores, lashes and
teeth end up on the edges that the small result has, and not beside them.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.kernels import grid_sample

FLOW_SIDES = (16, 32, 64)  # pixels of the copies on which the warp is refined in turn
FLOW_ROUNDS = 3
STIFFNESS = 0.02  # squared contrast per pixel below which an area hardly moves
SKIN_CONTRAST = 0.04  # in −1..1; weaker local contrast is texture, and stronger is an edge


class Change(NamedTuple):
    """The new face is `after` + `gain` · (the warped large face − `warped`). All have the crop's size."""

    flow: Tensor  # x and y from a point of the new face to the same feature in the old, in crop sides
    warped: Tensor  # the old crop after that warp
    after: Tensor
    gain: Tensor

    @classmethod
    def between(cls, before: Tensor, after: Tensor, mask: Tensor) -> "Change":
        """Of two crops in −1..1. Nothing moves where `mask` is 0."""
        old, new = before[None], after[None]
        flow = optical_flow(old, new) * mask
        warped, reach = warp(old, flow), before.shape[-1] / 64
        # An edge that the new face lacks loses its detail, or it would be seen twice.
        old_edges, new_edges = (x - blurred(x, 1.5 * reach) for x in (_grey(warped), _grey(new)))
        shared, own = (
            blurred(old_edges * edges, 1.5 * reach) + SKIN_CONTRAST**2 for edges in (new_edges, old_edges)
        )
        light = (blurred(_grey(new), 3 * reach) + 1.2) / (blurred(_grey(warped), 3 * reach) + 1.2)
        gain = (1.5 * shared / own).clamp(0, 1) * light.sqrt()
        return cls(flow[0], warped[0], after, gain[0])


def optical_flow(old: Tensor, new: Tensor) -> Tensor:
    """(1, 2, side, side), such that `warp(old, flow)` has its edges where `new` does: Lucas and Kanade's
    method, from coarse to fine, on local contrast, which another skin tone leaves alone."""
    flow = old.new_zeros(1, 2, 1, 1)
    for side in FLOW_SIDES:
        moving, fixed = (local_contrast(resized(_grey(face), side)) for face in (old, new))
        flow = resized(flow, side)
        for _ in range(FLOW_ROUNDS):
            moved = warp(moving, flow)
            dy, dx = torch.gradient((moved + fixed) / 2, dim=(2, 3))
            error = fixed - moved
            products = torch.cat([dx * dx, dy * dy, dx * dy, dx * error, dy * error], 1)
            xx, yy, xy, x, y = blurred(products, 2).unbind(1)
            xx, yy = xx + STIFFNESS, yy + STIFFNESS
            step = torch.stack([yy * x - xy * y, xx * y - xy * x], 1) / (xx * yy - xy * xy)[:, None]
            flow = blurred(flow + step.clamp(-1, 1) / side, 1)
    return resized(blurred(flow, 1.5), old.shape[-1])  # or the skin would ripple


def warp(pictures: Tensor, flow: Tensor, mode: str = "bicubic") -> Tensor:
    """Each pixel is taken from `flow` (count, 2, side, side) further on, in units of the side."""
    places = (torch.arange(flow.shape[-1], device=flow.device) + 0.5) / flow.shape[-1]
    grid = torch.stack([flow[:, 0] + places, flow[:, 1] + places[:, None]], -1)
    return grid_sample(pictures, 2 * grid - 1, "border", mode)


def blurred(maps: Tensor, sigma: float) -> Tensor:
    """By a Gaussian of `sigma` pixels, whose weights add up to 1 at the border too."""
    places = torch.arange(maps.shape[-1], dtype=maps.dtype, device=maps.device)
    weights = (-((places[:, None] - places) / sigma).square() / 2).softmax(1)
    return weights @ maps @ weights.T


def resized(maps: Tensor, side: int) -> Tensor:
    return F.interpolate(maps, (side, side), mode="bicubic", antialias=True)


def _grey(faces: Tensor) -> Tensor:
    return faces.mean(1, keepdim=True)


def local_contrast(greys: Tensor) -> Tensor:
    """Edges, at much the same strength everywhere."""
    edges = greys - blurred(greys, 2)
    return edges / (blurred(edges.square(), 3) + SKIN_CONTRAST**2).sqrt()
