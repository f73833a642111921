"""Training an identity encoder with ArcFace's additive angular margin."""

import math
from collections.abc import Callable, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.engine.recipe import Batch, Phase, Progress, Stage
from ganloom.engine.schedules import LRSchedule
from ganloom.faces.data.augment import degraded, mirrored, moved, recoloured
from ganloom.faces.data.people import FaceSet
from ganloom.faces.encoding.encoder import EncoderSpec, IdentityEncoder
from ganloom.faces.encoding.scores import cosines
from ganloom.faces.settings import FaceSettings
from ganloom.optim.muon import adam_or_muon

LARGEST_SIDE = 112  # pixels that a recogniser looks at


class EncoderTraining:
    """A new `encoder`, and the classes, `people`, that train it. A recipe keeps both among its modules."""

    def __init__(self, settings: FaceSettings, data: FaceSet) -> None:
        self.settings, self.data, options = settings, data, settings.recogniser
        self.people = nn.Embedding(len(data.training.names), options.length)
        nn.init.normal_(self.people.weight, std=0.1)
        sizes = options.model_dump(include={"width", "depths", "length", "batch_norm"})
        self.encoder = IdentityEncoder(
            EncoderSpec(kind="iresnet", side=min(data.side, LARGEST_SIDE), split=data.split, **sizes)
        )

    def stage(self, cost: float = 1.0) -> Stage:
        steps = math.ceil(self.settings.recogniser.examples / self.settings.train.batch)
        return Stage("recogniser", steps, self.data.training, cost)

    def loss(self, batch: Batch) -> Mapping[str, Tensor]:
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

    def phase(self, loss: Callable[[Batch], Mapping[str, Tensor]]) -> Phase:
        options, parameters = (
            self.settings.recogniser,
            [*self.encoder.train().parameters(), self.people.weight],
        )
        optimizer = (
            torch.optim.SGD(parameters, options.lr, 0.9, weight_decay=5e-4, fused=True)
            if options.optimizer == "sgd"
            else adam_or_muon(parameters, options.lr, (0.9, 0.99), options.muon_lr)
        )
        schedule = LRSchedule("cosine", warmup_steps=20)
        return Phase("recogniser", optimizer, loss, schedule=schedule, variant=self._margin)

    def after_step(self, results: Mapping[str, Tensor]) -> None:
        self.encoder.centre.lerp_(results["recogniser/vectors"].mean(0), 0.02)


def with_margin(scores: Tensor, labels: Tensor, margin: float) -> Tensor:
    """cos θ becomes cos(θ + margin) for the true class. Past π it goes on falling."""
    true = scores.gather(1, labels[:, None]).clamp(-1 + 1e-6, 1 - 1e-6)
    angle = true.acos() + margin
    return scores.scatter(1, labels[:, None], torch.where(angle < math.pi, angle.cos(), -2 - angle.cos()))
