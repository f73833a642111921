"""SimSwap's training examples, and the disguises that keep it from copying its target."""

import random
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.backend.kernels import grid_sample, padded_avg_pool
from ganloom.backend.randomness import derive_seed
from ganloom.engine.recipe import Batch
from ganloom.faces.data.augment import recoloured
from ganloom.faces.data.people import People
from ganloom.faces.data.skin import skin_mask, toned_like
from ganloom.faces.detecting.alignment import face_mask, mouth_mask
from ganloom.faces.settings import Template
from ganloom.recipes.simswap.networks import Blend

CANDIDATES = 12  # strangers' photos, of which the one posed most like the target becomes its double


class Pairs:
    """Every person equally often: a target, and the numbers of a photo of them and of a stranger."""

    def __init__(self, people: People, seed: int, with_doubles: bool, with_sources: bool = False) -> None:
        self.people, self.seed, self.with_doubles, self.with_sources = (
            people,
            seed,
            with_doubles,
            with_sources,
        )
        self.photos = torch.arange(len(people)).split(people.labels.bincount().tolist())

    def __len__(self) -> int:
        return len(self.photos) * round(len(self.people) / len(self.photos))

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return self.in_epoch(index, 0)

    def in_epoch(self, index: int, epoch: int) -> dict[str, Tensor]:
        rng, count = random.Random(derive_seed(self.seed, "pairs", epoch, index)), len(self.photos)
        people = [index, index, *(index + rng.randrange(1, count) for _ in range(1 + CANDIDATES))]
        target, same, other, *candidates = (rng.choice(self.photos[person % count]) for person in people)
        example = {"picture": self.people[int(target)][0], "target": target, "same": same, "other": other}
        if self.with_sources:
            example |= {f"{role}_picture": self.people[int(example[role])][0] for role in ("same", "other")}
        if self.with_doubles:
            likeness = (self.outlines[torch.stack(candidates)] * self.outlines[target]).sum(1)
            example["double"] = self.people[int(candidates[int(likeness.argmax())])][0]
        return example

    @cached_property
    def outlines(self) -> Tensor:
        """Where each photo's middle is darker than its neighbourhood. That mostly tells the pose."""
        greys = torch.cat([F.adaptive_avg_pool2d(faces.mean(1), 16) for faces in self.people.batches()])
        rows = (greys - padded_avg_pool(greys, 3, 1, 1))[:, 3:-1, 3:-3].flatten(1)
        return F.normalize(rows - rows.mean(0))


class Disguise(nn.Module):
    """Gives a face another's features, other proportions and another tone. The pose and the mouth stay."""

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
        return faces.lerp(recoloured(faces, batch, 1.5), self.face)

    def wholly(self, faces: Tensor, doubles: Tensor) -> Tensor:
        """Only the outline and the lines of the mouth stay. Even the neck has the double's colour."""
        toned = toned_like(faces, doubles, self.face)
        return self.pasted(faces, doubles) + (1 - self.face) * (toned - faces)

    def pasted(self, faces: Tensor, doubles: Tensor) -> Tensor:
        """The doubles' faces where both have skin, and their colour where only `faces` do."""
        skin = skin_mask(faces, self.face) * skin_mask(doubles, self.face)
        toned = toned_like(faces, doubles, self.face)
        return self.blend(faces, toned + skin * (doubles - toned))
