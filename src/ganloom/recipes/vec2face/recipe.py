"""Vec2Face as a recipe: a photo's identity vector must be enough to draw the photo again."""

import copy
import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.engine.health import Advice, Diagnostics, variety
from ganloom.engine.recipe import Batch, Phase, Progress, Recipe, Stage
from ganloom.engine.schedules import LRSchedule
from ganloom.faces.data.augment import mirrored, moved
from ganloom.faces.data.people import FaceSet, People
from ganloom.faces.detail import blurred
from ganloom.faces.detecting.alignment import mouth_mask
from ganloom.faces.encoding.identities import Identities, read_generator_faces
from ganloom.faces.model import identity_distance
from ganloom.losses.adversarial import LEAST_SQUARES
from ganloom.losses.similarity import LPIPS, Perceptual, ssim
from ganloom.media.pictures import contact_sheet
from ganloom.optim.ema import EMA
from ganloom.optim.muon import Muon
from ganloom.recipes.vec2face.expression import measure_expressions
from ganloom.recipes.vec2face.importing import import_vec2face
from ganloom.recipes.vec2face.model import Spec, Vec2Face
from ganloom.recipes.vec2face.networks import Generator, PatchCritic
from ganloom.recipes.vec2face.pose import measure_yaws
from ganloom.recipes.vec2face.settings import Vec2FaceSettings
from ganloom.storage.archive import is_archive
from ganloom.storage.loading import read_model
from ganloom.storage.model import Model
from ganloom.weights.hub import located
from ganloom.weights.state_dicts import load_strict, strip_prefix

BETAS, WEIGHT_DECAY = (0.9, 0.99), 0.01


class Numbered:
    """Each photo with its number, by which its vector is found."""

    def __init__(self, people: People) -> None:
        self.people = people

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.people[index][0], index


class Vec2FaceRecipe(Recipe):
    settings_type = Vec2FaceSettings
    model_type = Vec2Face
    import_model = staticmethod(import_vec2face)
    advice = Advice(
        divergence="a lower --optim.lr and --optim.muon-lr",
        critic_won="a smaller --critic.width, or a larger --loss.adversarial",
        variety="a lower --loss.adversarial",
        response="a larger --loss.identity",
    )
    settings: Vec2FaceSettings
    data: FaceSet
    model: Vec2Face
    generator: Generator
    mouth: Tensor

    @classmethod
    def read_data(cls, path: Path, settings: Vec2FaceSettings) -> FaceSet:
        return read_generator_faces(path, settings)

    def __init__(self, settings: Vec2FaceSettings, data: FaceSet) -> None:
        super().__init__(settings, data)
        self.identities = identities = Identities(settings, data)
        known = len(data.training.names) + _earlier_people(settings)
        self.people, self.model = (
            identities.people,
            Vec2Face(Spec(networks=settings.model, people=known, **identities.spec)),
        )
        self.model.encoder = identities.encoder
        self.generator, loss = copy.deepcopy(self.model.generator), settings.loss
        self.register_buffer("mouth", mouth_mask(data.side, settings.faces.template), persistent=False)
        self.critic = PatchCritic(settings.critic) if loss.adversarial else nn.Module()
        if loss.perceptual:
            weights = loss.backbone_weights
            self.perceptual = (
                LPIPS(loss.lpips, weights) if loss.lpips else Perceptual(loss.backbone, weights, 2)
            )

    def stages(self) -> list[Stage]:
        optim, batch, photos = self.settings.optim, self.settings.train.batch, Numbered(self.data.training)
        drawing = Stage("drawing", math.ceil(optim.examples / batch), photos)
        if not optim.sketching_examples or self.settings.init_from:
            return [*self.identities.stages, drawing]
        sketching = Stage("sketching", math.ceil(optim.sketching_examples / batch), photos, cost=0.45)
        return [*self.identities.stages, sketching, drawing]

    def begin_stage(self, stage: int) -> None:
        if not self.identities.trained_in(stage):
            vectors, means = self.identities.fit(self.model.space)
            self.model.people[: len(means)] = means
            if self.model.pose:
                self.model.pose.fit(vectors, self.yaws)
            if self.model.expressions:
                self.model.expressions.fit(vectors, self.expressions)

    def sketching_loss(self, batch: Batch) -> dict[str, Tensor]:
        """A quick start. The noise keeps the generator from learning the photos by heart."""
        photos, vectors, *traits = self._examples(batch)
        space, (person, photo) = self.model.space, batch.randn(2, vectors.shape[1]).unbind(1)
        faces, _ = self._draw(
            batch, vectors + 0.3 * space.invented(person) + 0.5 * photo @ space.within, traits
        )
        terms = {"pixel": F.l1_loss(faces, photos), "structure": 0.2 * (1 - ssim(faces, photos).mean())}
        return terms | self._mouth_error(faces, photos)

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        loss, space, (photos, vectors, *traits) = self.settings.loss, self.model.space, self._examples(batch)
        if loss.invent:
            person, photo = batch.randn(2, vectors.shape[1]).unbind(1)
            vectors[1::2] = (space.invented(person) + photo @ space.within)[1::2]
        faces, token_error = self._draw(batch, vectors, traits)
        seen = moved(faces, batch, loss.jitter)
        batch.stash("fake", seen)
        batch.stash("real", moved(photos, batch, loss.jitter))

        y, x = (faces[::2], photos[::2]) if loss.invent else (faces, photos)
        terms = {
            "pixel": loss.pixel * F.mse_loss(y, x),
            "structure": loss.structure * (1 - ssim(y, x).mean()),
            "identity": loss.identity * identity_distance(self.model.encoder(seen), vectors),
            "token": loss.token * token_error,
        }
        terms |= self._mouth_error(y, x)
        if loss.perceptual:
            terms["lpips" if loss.lpips else "perceptual"] = loss.perceptual * self.perceptual(y, x)
        if self._has_critic(batch.progress):
            fooling = LEAST_SQUARES.generator(self.critic(seen))
            terms["adversarial"] = loss.adversarial * self._balance(terms, fooling) * fooling
        return terms

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        real, fake = self.critic(torch.cat([batch.stashed("real"), batch.stashed("fake")])).chunk(2)
        batch.report_scores(real, fake)
        return {"adversarial": LEAST_SQUARES.critic(real, fake)}

    def _mouth_error(self, faces: Tensor, photos: Tensor) -> dict[str, Tensor]:
        """Teeth are too few pixels to count otherwise. It compares contrast, and not colour."""
        if not self.model.expressions:
            return {}
        error = faces - photos
        error = self.mouth * (error - blurred(error, error.shape[-1] / 24))
        return {"mouth": 4 * error.square().mean() / self.mouth.mean()}

    def _examples(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Photos, and their vectors, yaws and expressions."""
        (pictures, numbers), views = batch.examples, (batch.rand() * self.vectors.shape[1]).long()
        return (
            mirrored(pictures / 127.5 - 1, views == 1),
            self.vectors[numbers, views],
            self.yaws[numbers, views],
            self.expressions[numbers],
        )

    def _draw(self, batch: Batch, vectors: Tensor, traits: list[Tensor]) -> tuple[Tensor, Tensor]:
        mask = self.generator.mask(batch.rand(1 + self.generator.tokens), self.settings.model.masking)
        return self.generator(self.model.codes(vectors.float(), *traits), *mask)

    @cached_property
    def yaws(self) -> Tensor:
        people, views = self.data.training, 1 + self.settings.faces.mirror
        return measure_yaws(people, views).to(self.model.device)

    @cached_property
    def expressions(self) -> Tensor:
        people, template = self.data.training, self.settings.faces.template
        if not self.model.expressions:
            return torch.zeros(len(people), 0, device=self.model.device)
        return measure_expressions(people, self.yaws[:, 0].cpu(), template).to(self.model.device)

    def _balance(self, others: Mapping[str, Tensor], fooling: Tensor) -> Tensor | float:
        if not self.settings.loss.adaptive:
            return 1.0
        last = self.generator.painter.conv_out.weight
        theirs, its = (
            torch.autograd.grad(term, last, retain_graph=True)[0].norm()
            for term in (torch.stack(list(others.values())).sum(), fooling)
        )
        return 0.8 * (theirs / (its + 1e-4)).clamp(max=1e4)

    def _has_critic(self, progress: Progress) -> bool:
        return (
            self.settings.loss.adversarial > 0 and progress.fraction >= self.settings.loss.adversarial_start
        )

    def _schedule(self, progress: Progress) -> float:
        warmup = max(self.settings.optim.warmup * (progress.steps or 1000), 1)
        gone = max(0.0, progress.planned_step - warmup) / max((progress.steps or 1000) - warmup, 1)
        return min(1.0, (progress.planned_step + 1) / warmup) * (1 + math.cos(math.pi * min(gone, 1))) / 2

    def phases(self, stage: int) -> list[Phase]:
        if recognition := self.identities.trained_in(stage):
            return [recognition.phase(recognition.loss)]
        self.vectors, ema = (
            self.identities.vectors(),
            EMA(self.model.generator, self.generator, self.settings.optim.ema),
        )
        optim = self.settings.optim

        def adamw(network: nn.Module) -> torch.optim.Optimizer:
            return torch.optim.AdamW(
                network.parameters(), optim.lr, BETAS, weight_decay=WEIGHT_DECAY, fused=True
            )

        optimizer = (
            Muon(self.generator.parameters(), optim.lr, BETAS, optim.muon_lr, momentum=0.8)
            if optim.muon_lr
            else adamw(self.generator)
        )
        _ = self.yaws, self.expressions  # measured here, outside a step's reduced precision
        if self.stages()[stage].name == "sketching":
            return [
                Phase(
                    "sketching",
                    optimizer,
                    self.sketching_loss,
                    schedule=LRSchedule("constant", warmup_steps=20),
                    ema=ema,
                )
            ]
        phases = [
            Phase(
                "generator",
                optimizer,
                self.generator_loss,
                schedule=self._schedule,
                eager=self.settings.loss.adaptive,
                variant=self._has_critic,
                ema=ema,
            )
        ]
        if self.settings.loss.adversarial:
            phases.append(Phase("critic", adamw(self.critic), self.critic_loss, self._has_critic))
        return phases

    def after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        if recognition := self.identities.trained_in(progress.stage):
            recognition.after_step(results)

    def diagnostics(self, stage: int) -> Diagnostics:
        if self.stages()[stage].name != "drawing":
            return Diagnostics()
        photos = self.data.training.pictures(self.data.training.spread(12))
        vectors = self.model.encoder.vectors([photos])
        faces = self.model.likenesses(photos, vectors)
        return Diagnostics(variety(faces, photos), self.model.response(faces, vectors))

    def preview(self) -> Mapping[str, Tensor]:
        """Photos, each beside the face that its vector gives; and invented people."""
        photos = self.data.shown.pictures(self.data.shown.spread(16))
        faces = self.model.likenesses(photos, self.model.encoder.vectors([photos]))
        return {
            "samples": contact_sheet(torch.stack([photos, faces], 1).flatten(0, 1), min(8, 2 * len(photos))),
            "invented": contact_sheet(self.model.generate(16), 8),
        }

    def scores(self) -> dict[str, float]:
        return self.model.quick_scores(self.data.held_out)

    @classmethod
    def settings_to_match(cls, model: Model, state: Mapping[str, Tensor] | None) -> dict[str, Any]:
        assert isinstance(model, Vec2Face)
        return model.matching_settings()

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        assert isinstance(model, Vec2Face)
        self.model.require_encoder_of(model)
        # The generator has learned the source's people too, so they stay among those to keep away from.
        people = torch.cat([self.model.people[: len(self.data.training.names)], model.people])
        load_strict(self.model, model.state_dict() | {"people": people})
        load_strict(self.generator, model.generator.state_dict())
        if state:
            load_strict(self.critic, strip_prefix("critic.", state))


def _earlier_people(settings: Vec2FaceSettings) -> int:
    """In a fine-tuning the encoder's file is the source itself, of which the run keeps a copy."""
    if not settings.init_from:
        return 0
    source = located(settings.encoder_files[0])
    return read_model(source).config["spec"].get("people", 0) if source.is_dir() or is_archive(source) else 0
