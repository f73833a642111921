"""Training an identity encoder with ArcFace's additive angular margin."""

import math
from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.engine.health import Vitals
from ganloom.engine.recipe import Batch, Phase, Progress, Recipe, Stage
from ganloom.engine.schedules import Decay
from ganloom.faces.augment import degraded, mirrored, moved, recoloured
from ganloom.faces.data import FaceSet, read_faces
from ganloom.faces.encoder import EncoderSpec, IdentityEncoder
from ganloom.faces.scores import cosines
from ganloom.faces.settings import FaceSettings
from ganloom.nets.muon import adam_or_muon

LARGEST_SIDE = 112  # pixels that a recogniser looks at


class RecognisingRecipe(Recipe):
    """What a face recipe needs to train an encoder of its own."""

    settings: FaceSettings
    data: FaceSet

    @classmethod
    def read_data(cls, path: Path, settings: FaceSettings) -> FaceSet:
        return read_faces(path, settings.size or 64, settings.faces)

    @property
    def side(self) -> int:
        return self.data.training.files.shape[1]

    @property
    def encoder(self) -> IdentityEncoder:
        raise NotImplementedError

    def new_encoder(self) -> IdentityEncoder:
        """An untrained one. This also makes the classes that train it."""
        options = self.settings.recogniser
        self.people = nn.Embedding(len(self.data.training.names), options.length)
        nn.init.normal_(self.people.weight, std=0.1)
        shape = options.model_dump(include={"width", "depths", "length", "batch_norm"})
        return IdentityEncoder(
            EncoderSpec(kind="iresnet", side=min(self.side, LARGEST_SIDE), split=self.data.split, **shape)
        )

    def recognition_stage(self, cost: float = 1.0) -> Stage:
        steps = math.ceil(self.settings.recogniser.examples / self.settings.train.batch)
        return Stage("recogniser", steps, self.data.training, cost)

    def recognition_loss(self, batch: Batch) -> Mapping[str, Tensor]:
        options, (pictures, labels) = self.settings.recogniser, batch.examples
        faces = mirrored(pictures / 127.5 - 1, batch.rand() < 0.5 * self.settings.faces.mirror)
        for change in (moved, recoloured, degraded):
            faces = change(faces, batch, options.augment)
        vectors = self.encoder.uncentred(faces)
        batch.gather("vectors", vectors)
        with torch.autocast(faces.device.type, enabled=False):
            scores = cosines(vectors, self.people.weight)
            batch.report("accuracy", scores.argmax(1) == labels)
            logits = options.scale * with_margin(scores, labels, self._margin(batch.progress))
            return {"margin": F.cross_entropy(logits, labels)}

    def _margin(self, progress: Progress) -> float:
        return self.settings.recogniser.margin * min(1.0, 4 * progress.fraction)

    def recognition_phase(self) -> Phase:
        options, parameters = (
            self.settings.recogniser,
            [*self.encoder.train().parameters(), self.people.weight],
        )
        optimizer = (
            torch.optim.SGD(parameters, options.rate, 0.9, weight_decay=5e-4, fused=True)
            if options.optimizer == "sgd"
            else adam_or_muon(parameters, options.rate, (0.9, 0.99), options.muon_rate)
        )
        schedule = Decay("cosine", warmup_steps=20)
        return Phase("recogniser", optimizer, self.recognition_loss, schedule=schedule, variant=self._margin)

    def vitals(self, stage: int) -> Vitals:
        """A recogniser draws nothing that could collapse."""
        return Vitals()

    def follow_centre(self, results: Mapping[str, Tensor]) -> None:
        self.encoder.centre.lerp_(results["recogniser/vectors"].mean(0), 0.02)


def with_margin(scores: Tensor, labels: Tensor, margin: float) -> Tensor:
    """cos θ becomes cos(θ + margin) for the true class. Past π it goes on falling."""
    true = scores.gather(1, labels[:, None]).clamp(-1 + 1e-6, 1 - 1e-6)
    angle = true.acos() + margin
    return scores.scatter(1, labels[:, None], torch.where(angle < math.pi, angle.cos(), -2 - angle.cos()))
