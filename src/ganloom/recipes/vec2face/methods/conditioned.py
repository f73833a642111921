"""Vec2Face for few people: the terms of published.py, for a generator told the pose and expression."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.engine.recipe import Batch, Phase, Stage
from ganloom.engine.schedules import LRSchedule
from ganloom.faces.data.augment import random_affine
from ganloom.faces.data.filters import gaussian_blur
from ganloom.faces.data.people import FaceSet
from ganloom.faces.data.templates import mouth_mask
from ganloom.losses.similarity import ssim
from ganloom.optim.muon import Muon
from ganloom.recipes.vec2face.methods.published import BETAS, Published
from ganloom.recipes.vec2face.posed import Posed
from ganloom.recipes.vec2face.settings import ConditionedSettings


class Conditioned(Posed, Published):
    advice = replace(Published.advice, divergence="a lower --optim.lr and --optim.muon-lr")
    settings: ConditionedSettings
    mouth: Tensor

    def __init__(self, settings: ConditionedSettings, data: FaceSet) -> None:
        super().__init__(settings, data)
        self.register_buffer("mouth", mouth_mask(data.side, settings.faces.template), persistent=False)

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        loss, space = self.settings.loss, self.model.space
        photos, vectors, conditions = self.conditioned_photos(batch)
        if loss.invent:  # odd examples get a random identity, and so have no photo to match
            person, photo = batch.randn(2, vectors.shape[1]).unbind(1)
            vectors[1::2] = (space.invented(person) + photo @ space.within)[1::2]
        faces, token_error = self.draw(batch, vectors, *conditions)
        jittered = random_affine(faces, batch, loss.jitter)
        batch.stash("fake", jittered)
        batch.stash("real", random_affine(photos, batch, loss.jitter))

        y, x = (faces[::2], photos[::2]) if loss.invent else (faces, photos)
        terms = self.pixel_terms(y, x) | self.vector_terms(jittered, vectors, token_error)
        terms |= self.mouth_term(y, x) | self.perceptual_term(y, x)
        return terms | self.adversarial_term(batch, jittered, terms)

    def sketching_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Pretraining without the encoder or the critic. Noise on the vectors prevents memorising."""
        photos, vectors, conditions = self.conditioned_photos(batch)
        space, (person, photo) = self.model.space, batch.randn(2, vectors.shape[1]).unbind(1)
        noisy = vectors + 0.3 * space.invented(person) + 0.5 * photo @ space.within
        faces, _ = self.draw(batch, noisy, *conditions)
        terms = {"pixel": F.l1_loss(faces, photos), "structure": 0.2 * (1 - ssim(faces, photos).mean())}
        return terms | self.mouth_term(faces, photos)

    def mouth_term(self, faces: Tensor, photos: Tensor) -> dict[str, Tensor]:
        """The high-pass squared error within the mouth, whose teeth are too few pixels to count otherwise."""
        if not self.model.expressions:
            return {}
        error = faces - photos
        error = self.mouth * (error - gaussian_blur(error, error.shape[-1] / 24))
        return {"mouth": 4 * error.square().mean() / self.mouth.mean()}

    def conditioned_photos(self, batch: Batch) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
        """Photos, their vectors, and their yaws and expressions."""
        photos, index = self.photos(batch)
        return photos, self.vectors[index], (self.yaws[index], self.expressions[index[0]])

    def generator_stages(self) -> list[Stage]:
        count = self.settings.optim.sketching_examples
        if not count or self.settings.init_from:
            return super().generator_stages()
        sketching = self.generator_stage("sketching", count, self.sketching_phases, cost=0.45)
        return [sketching, *super().generator_stages()]

    def sketching_phases(self) -> list[Phase]:
        optimizer, schedule = self.generator_optimizer(), LRSchedule("constant", warmup_steps=20)
        return [Phase("sketching", optimizer, self.sketching_loss, schedule=schedule, ema=self.average())]

    def generator_optimizer(self) -> torch.optim.Optimizer:
        optim = self.settings.optim
        if not optim.muon_lr:
            return super().generator_optimizer()
        return Muon(self.generator.parameters(), optim.lr, BETAS, optim.muon_lr, momentum=0.8)
