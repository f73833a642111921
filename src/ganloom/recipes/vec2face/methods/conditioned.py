"""Vec2Face for few people: the terms of published.py, for a generator that is told the pose and expression.

A recogniser is trained to ignore those two, so a small generator that has only the vector averages over them.
"""

from dataclasses import replace
from functools import cached_property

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
from ganloom.optim.ema import EMA
from ganloom.optim.muon import Muon
from ganloom.recipes.vec2face.expression import measure_expressions
from ganloom.recipes.vec2face.methods.published import BETAS, Published
from ganloom.recipes.vec2face.pose import measure_yaws
from ganloom.recipes.vec2face.settings import ConditionedSettings


class Conditioned(Published):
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

    @cached_property
    def yaws(self) -> Tensor:
        views = 2 if self.settings.faces.mirror else 1
        return measure_yaws(self.data.training, views).to(self.model.device)

    @cached_property
    def expressions(self) -> Tensor:
        people, template = self.data.training, self.settings.faces.template
        if not self.model.expressions:
            return torch.zeros(len(people), 0, device=self.model.device)
        return measure_expressions(people, self.yaws[:, 0].cpu(), template).to(self.model.device)

    def precompute(self) -> None:
        super().precompute()
        _ = self.yaws, self.expressions

    def fit_conditions(self, vectors: Tensor) -> None:
        if self.model.pose:
            self.model.pose.fit(vectors, self.yaws)
        if self.model.expressions:
            self.model.expressions.fit(vectors, self.expressions)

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

    def average(self) -> EMA:
        return EMA(self.model.generator, self.generator, self.settings.optim.ema)
