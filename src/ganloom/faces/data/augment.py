"""Augmentations of aligned faces."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.kernels import grid_sample, padded_avg_pool
from ganloom.engine.recipe import Batch


def mirrored(faces: Tensor, is_mirrored: Tensor) -> Tensor:
    return torch.where(is_mirrored.view(-1, 1, 1, 1), faces.flip(3), faces)


def random_flip(faces: Tensor, batch: Batch, is_allowed: bool) -> Tensor:
    return mirrored(faces, batch.rand() < (0.5 if is_allowed else 0))


def random_affine(faces: Tensor, batch: Batch, strength: float) -> Tensor:
    """At strength 1, by up to 5% of the side, 8% in size and 0.1 radians."""
    if not strength:
        return faces
    x, y, zoom, angle = (strength * (2 * batch.rand(4) - 1)).unbind(1)
    cos, sin = (1 + 0.08 * zoom) * (0.1 * angle).cos(), (1 + 0.08 * zoom) * (0.1 * angle).sin()
    with torch.autocast(faces.device.type, enabled=False):
        matrices = torch.stack([cos, -sin, 0.1 * x, sin, cos, 0.1 * y], 1).view(-1, 2, 3)
        grid = F.affine_grid(matrices, list(faces.shape), align_corners=False)
        return grid_sample(faces.float(), grid, "border")


def colour_jitter(faces: Tensor, batch: Batch, strength: float) -> Tensor:
    """Another exposure, contrast and white balance."""
    exposure, contrast, tint = (strength * (2 * batch.rand(5, 1, 1) - 1)).split([1, 1, 3], 1)
    return (((faces + 1) * (1 + 0.12 * exposure + 0.03 * tint) - 1) * (1 + 0.12 * contrast)).clamp(-1, 1)


def random_degrade(faces: Tensor, batch: Batch, strength: float) -> Tensor:
    """Blurred or sharpened, with grain, and random erasing with a grey patch."""
    side = faces.shape[-1]
    blurred = padded_avg_pool(faces, 3, 1, 1, count_include_pad=False)
    faces = faces + strength * (1.5 * batch.rand(1, 1, 1) - 0.5) * (blurred - faces)
    faces = faces + 0.04 * strength * batch.rand(1, 1, 1) * batch.randn(1, side, side)
    places = torch.linspace(0, 1, side, device=faces.device)
    rows, columns = ((places - batch.rand(1)).abs() < 0.25 * batch.rand(1) for _ in range(2))
    is_covered = rows[:, :, None] & columns[:, None] & (batch.rand(1, 1) < 0.5 * strength)
    return faces.masked_fill(is_covered[:, None], 0)
