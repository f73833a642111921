"""Warping a source's picture into a target's pose.

From a few dozen people, a generator cannot learn what every identity vector looks like. Where each part of a
face goes when the head turns is much the same for everybody, so that carries over to strangers.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.faces.data.filters import gaussian_blur, local_contrast
from ganloom.media.flow import warp

SIDE, GRID = 32, 10  # pixels of the copies that it learns from, and points of the warp, each way
POSE_LENGTH = 8  # a bottleneck, so that the shape of the target's face does not leak into the warp
REACH = 0.05  # of the side: how far an output of 1 moves a point


class Reposer(nn.Module):
    """It warps the source and its mirror image, and mixes them. One shows the cheek that the other hides."""

    def __init__(self) -> None:
        super().__init__()
        halvings = (nn.Sequential(nn.Conv2d(a, b, 3, 2, 1), nn.ReLU()) for a, b in pairwise((3, 16, 32, 32)))
        self.pose = nn.Sequential(*halvings, nn.Flatten(), nn.Linear(32 * (SIDE // 8) ** 2, POSE_LENGTH))
        self.hidden = nn.Sequential(nn.Linear(2 * POSE_LENGTH, 96), nn.SiLU(), nn.Linear(96, 96), nn.SiLU())
        self.to_grid = nn.Linear(96, 3 * GRID**2)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
        self.to_grid.weight.data.mul_(0.05)
        nn.init.zeros_(self.to_grid.bias)

    def forward(self, sources: Tensor, targets: Tensor) -> Tensor:
        warped, shares, _ = self._views(sources, targets)
        return (warped * shares).sum(1)

    def loss(self, sources: Tensor, targets: Tensor, face: Tensor) -> dict[str, Tensor]:
        """For two photos of each person, within the mask `face`."""
        sources, targets, face = (_small(x) for x in (sources, targets, face[None] ** 2))
        warped, shares, flow = self._views(sources, targets)
        # On local contrast, since a pixel loss rewards shrinking an eye that cannot be placed exactly.
        error = local_contrast(warped.mean(2, True)) - local_contrast(targets.mean(1, True))[:, None]
        error = error.square() + 2 * gaussian_blur(error, 1.2).square()
        # Vertical flow costs more, since heads mostly turn sideways.
        length = 0.003 * flow[:, 0].square().mean() + 0.1 * flow[:, 1].square().mean()
        return {
            "edges": (face * (shares + 0.1) * error).sum(1).mean(),  # even the unused view learns a little
            "pixels": 2 * (face * ((warped * shares).sum(1) - targets)).abs().mean(),
            "stiffness": length + 0.25 * sum(flow.diff(dim=axis).square().mean() for axis in (2, 3)),
        }

    def _views(self, sources: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Both warped views (count, 2, 3, side, side), their shares of each pixel, and the warps' points."""
        views = torch.stack([sources, sources.flip(3)], 1).flatten(0, 1)
        # The norm takes out the colouring, which says nothing of the pose.
        own, wanted = (self.pose(F.group_norm(_small(faces), 3)) for faces in (views, targets))
        poses = torch.cat([own, wanted[:, None].expand(-1, 2, -1).flatten(0, 1)], 1)
        grid = self.to_grid(self.hidden(poses)).float().unflatten(1, (3, GRID, GRID))
        with torch.autocast(sources.device.type, enabled=False):
            flow, logits = F.interpolate(grid, sources.shape[2:], mode="bilinear").split([2, 1], 1)
            warped = warp(views.float(), REACH * flow, "bicubic" if views.shape[3] > SIDE else "bilinear")
        return warped.unflatten(0, (-1, 2)), logits.unflatten(0, (-1, 2)).softmax(1), grid[:, :2]


def _small(faces: Tensor) -> Tensor:
    """Averaged first, against aliasing."""
    return F.interpolate(F.avg_pool2d(faces, max(1, faces.shape[3] // SIDE)), (SIDE, SIDE), mode="bilinear")
