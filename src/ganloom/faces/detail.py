"""A change to a small face crop, in a form that also fits the same face at any larger size.

The change is split into a warp and a smooth remainder. The large face is warped too, so its pores, lashes and
teeth end up on the edges that the small result has, and not beside them.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.media.flow import optical_flow, warp

FLOW_SIDE = 64  # pixels of the copies on which the warp is found
FLOW_ROUNDS = 3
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
        flow = _aligning_flow(old, new) * mask
        warped, reach = warp(old, flow), before.shape[-1] / 64
        # An edge that the new face lacks loses its detail, or it would be seen twice.
        old_edges, new_edges = (x - blurred(x, 1.5 * reach) for x in (_grey(warped), _grey(new)))
        shared, own = (
            blurred(old_edges * edges, 1.5 * reach) + SKIN_CONTRAST**2 for edges in (new_edges, old_edges)
        )
        light = (blurred(_grey(new), 3 * reach) + 1.2) / (blurred(_grey(warped), 3 * reach) + 1.2)
        gain = (1.5 * shared / own).clamp(0, 1) * light.sqrt()
        return cls(flow[0], warped[0], after, gain[0])


def _aligning_flow(old: Tensor, new: Tensor) -> Tensor:
    """(1, 2, side, side), such that `warp(old, flow)` has its edges where `new` does.

    It is found on local contrast, which another skin tone leaves alone, and blurred so that no skin ripples.
    """
    moving, fixed = (local_contrast(resized(_grey(face), FLOW_SIDE)) for face in (old, new))
    flow = old.new_zeros(1, 2, FLOW_SIDE, FLOW_SIDE)
    for _ in range(FLOW_ROUNDS):
        flow = blurred(flow + optical_flow(fixed, warp(moving, flow), window=2, damping=0.02), 2)
    return resized(flow, old.shape[-1])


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
