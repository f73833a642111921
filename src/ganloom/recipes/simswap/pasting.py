"""Paste-back: applying the change to a small face crop to the same face in its photo, at any size.

The change is split into a warp and a smooth remainder. The large face is warped too, so its pores, lashes and
teeth end up on the edges that the small result has, and not beside them.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ganloom.faces.data.filters import SKIN_CONTRAST, gaussian_blur, local_contrast, resized
from ganloom.faces.data.templates import pixel_centres
from ganloom.faces.detecting.alignment import Placement, sample_at
from ganloom.media.flow import optical_flow, warp

FLOW_SIDE = 64  # pixels of the copies on which the warp is found
FLOW_ROUNDS = 3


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
        old_edges, new_edges = (x - gaussian_blur(x, 1.5 * reach) for x in (_grey(warped), _grey(new)))
        shared, own = (
            gaussian_blur(old_edges * edges, 1.5 * reach) + SKIN_CONTRAST**2
            for edges in (new_edges, old_edges)
        )
        light = (gaussian_blur(_grey(new), 3 * reach) + 1.2) / (gaussian_blur(_grey(warped), 3 * reach) + 1.2)
        gain = (1.5 * shared / own).clamp(0, 1) * light.sqrt()
        return cls(flow[0], warped[0], after, gain[0])


def paste(photo: Tensor, place: Placement, change: Change, mask: Tensor) -> Tensor:
    """`photo` with the change to its crop blended in by `mask`. Where that is 0, no value changes."""
    rows, columns = place.window(photo, margin=0)
    photo = photo.clone()
    if not rows or not columns:
        return photo
    side, pixels = max(2, round(abs(place.factor))), pixel_centres(rows, columns)
    layers, points = (
        resized(torch.cat([*change, mask])[None], side)[0],
        (pixels - place.origin) / place.factor,
    )
    flow, warped, after, gain, opacity = sample_at(layers, side * points, "bilinear", "border").split(
        [*map(len, change), 1]
    )
    is_outside = torch.maximum((points.real - 0.5).abs(), (points.imag - 0.5).abs()) > 0.5
    opacity[(opacity < 1 / 512) | is_outside] = 0  # what resampling has smeared beyond the mask
    detail = sample_at(photo, pixels + place.factor * torch.complex(*flow), "bicubic", "border") - warped
    part = photo[:, rows.start : rows.stop, columns.start : columns.stop]
    part += opacity.clamp(max=1) * ((after + gain * detail).clamp(-1, 1) - part)
    return photo


def _aligning_flow(old: Tensor, new: Tensor) -> Tensor:
    """(1, 2, side, side), such that `warp(old, flow)` has its edges where `new` does.

    It is found on local contrast, which another skin tone leaves alone, and blurred so that no skin ripples.
    """
    moving, fixed = (local_contrast(resized(_grey(face), FLOW_SIDE)) for face in (old, new))
    flow = old.new_zeros(1, 2, FLOW_SIDE, FLOW_SIDE)
    for _ in range(FLOW_ROUNDS):
        flow = gaussian_blur(flow + optical_flow(fixed, warp(moving, flow), window=2, damping=0.02), 2)
    return resized(flow, old.shape[-1])


def _grey(faces: Tensor) -> Tensor:
    return faces.mean(1, keepdim=True)
