"""Corrupting a target's identity, so that the generator cannot learn to copy its input."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.backend.kernels import grid_sample
from ganloom.engine.recipe import Batch
from ganloom.faces.data.augment import colour_jitter
from ganloom.faces.data.templates import face_mask, mouth_mask
from ganloom.faces.settings import Template
from ganloom.recipes.simswap.networks import Blend
from ganloom.recipes.simswap.skin import skin_mask, toned_like


class Disguise(nn.Module):
    """Blends in a double's features, with elastic distortion and colour jitter. Pose and mouth stay."""

    face: Tensor
    mouth: Tensor

    def __init__(self, side: int, template: Template) -> None:
        super().__init__()
        self.blend = Blend(side, template)
        self.register_buffer("face", face_mask(side, template), persistent=False)
        self.register_buffer("mouth", mouth_mask(side, template), persistent=False)

    def forward(self, faces: Tensor, doubles: Tensor, batch: Batch) -> Tensor:
        (count, _, side, _), features = faces.shape, self.face * (1 - self.mouth)
        with torch.autocast(faces.device.type, enabled=False):
            tone = ((faces - doubles) * self.face).sum((2, 3), keepdim=True) / self.face.sum()
            strength = (1.5 * batch.rand(1, 1, 1)).clamp(max=1)
            faces = faces.lerp(doubles + tone, strength * features)
            flow = F.interpolate(0.03 * batch.randn(2, 6, 6), (side, side), mode="bicubic") * features
            unmoved = torch.eye(2, 3, device=faces.device).expand(count, 2, 3)
            grid = F.affine_grid(unmoved, list(faces.shape), align_corners=False) + flow.permute(0, 2, 3, 1)
            faces = grid_sample(faces, grid, "border")
        return faces.lerp(colour_jitter(faces, batch, 1.5), self.face)

    def whole_face(self, faces: Tensor, doubles: Tensor) -> Tensor:
        """Only the outline and the lines of the mouth stay. Even the neck has the double's colour."""
        toned = toned_like(faces, doubles, self.face)
        return self.pasted(faces, doubles) + (1 - self.face) * (toned - faces)

    def pasted(self, faces: Tensor, doubles: Tensor) -> Tensor:
        """The doubles' faces where both have skin, and their colour where only `faces` do."""
        skin = skin_mask(faces, self.face) * skin_mask(doubles, self.face)
        toned = toned_like(faces, doubles, self.face)
        return self.blend(faces, toned + skin * (doubles - toned))
