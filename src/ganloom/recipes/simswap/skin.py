"""Where an aligned face has skin, and giving that another colour."""

import torch
from torch import Tensor

from ganloom.faces.data.filters import gaussian_blur

TOLERANCE = 0.4  # of the way from the skin's hue to grey, so that a white wall is not pale skin


def skin_mask(faces: Tensor, face: Tensor) -> Tensor:
    """(count, 1, side, side): near 1 on the hue of the middle of the mask `face`, and on small gaps."""
    light = faces + 1.05
    shares, usual = (x / x.sum(1, keepdim=True) for x in (light, _colour(light, face)))
    tolerance = TOLERANCE * (usual - 1 / 3).norm(dim=1, keepdim=True) + 0.005
    is_alike = (-((shares - usual) / tolerance).square().sum(1, keepdim=True) / 2).exp()
    sharp, filled = (gaussian_blur(is_alike, faces.shape[-1] / parts) for parts in (100, 20))
    return torch.maximum(2 * sharp - 0.4, 5 * filled - 2.5).clamp(0, 1)


def toned_like(faces: Tensor, others: Tensor, face: Tensor) -> Tensor:
    """With the skin colour of `others`. The background stays."""
    gain = _colour(others + 1.05, face) / _colour(faces + 1.05, face)
    return (faces + skin_mask(faces, face) * (faces + 1.05) * (gain - 1)).clamp(-1, 1)


def _colour(faces: Tensor, face: Tensor) -> Tensor:
    """Of the nose and cheeks, which stay in the middle third however the head is turned."""
    columns = torch.linspace(-1, 1, face.shape[-1], device=face.device)
    weights = face**4 * (columns.abs() < 1 / 3)
    return (faces * weights).sum((2, 3), keepdim=True) / weights.sum()
