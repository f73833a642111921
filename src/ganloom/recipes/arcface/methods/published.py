"""ArcFace as published (Deng et al., CVPR 2019): a softmax over people, with an additive angular margin."""

import math
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.engine.recipe import Batch, Phase, Progress
from ganloom.engine.schedules import LRSchedule
from ganloom.faces.data.augment import random_flip
from ganloom.faces.encoding.scores import cosines
from ganloom.recipes.arcface.recipe import ArcFaceRecipe


class Published(ArcFaceRecipe):
    def recogniser_loss(self, batch: Batch) -> Mapping[str, Tensor]:
        """−log(exp(s·cos(θ_y + m)) / (exp(s·cos(θ_y + m)) + Σ_{j≠y} exp(s·cos θ_j))), for the person y."""
        (pictures, labels), scale = batch.examples, self.settings.recogniser.scale
        vectors = self.model.uncentred(self.augmented(pictures / 127.5 - 1, batch))
        batch.gather("vectors", vectors)
        with torch.autocast(vectors.device.type, enabled=False):
            cos_theta = cosines(vectors, self.people.weight)  # (batch, people)
            batch.report("accuracy", cos_theta.argmax(1) == labels)
            logits = scale * with_margin(cos_theta, labels, self.margin(batch.progress))
            return {"margin": F.cross_entropy(logits, labels)}

    def margin(self, progress: Progress) -> float:
        """m, with a warm-up over the first quarter of training."""
        return self.settings.recogniser.margin * min(1.0, 4 * progress.fraction)

    def augmented(self, faces: Tensor, batch: Batch) -> Tensor:
        return random_flip(faces, batch, self.settings.faces.mirror)

    def optimizer(self, parameters: list[Tensor]) -> torch.optim.Optimizer:
        return torch.optim.SGD(parameters, self.settings.recogniser.lr, 0.9, weight_decay=5e-4, fused=True)

    def recogniser_phases(self) -> list[Phase]:
        optimizer = self.optimizer([*self.model.train().parameters(), self.people.weight])
        schedule = LRSchedule("cosine", warmup_steps=20)
        return [Phase("recogniser", optimizer, self.recogniser_loss, schedule=schedule, variant=self.margin)]


def with_margin(cos_theta: Tensor, labels: Tensor, margin: float) -> Tensor:
    """cos θ becomes cos(θ + margin) for the true class. Past π it is reflected, to stay monotonic."""
    true = cos_theta.gather(1, labels[:, None]).clamp(-1 + 1e-6, 1 - 1e-6)
    angle = true.acos() + margin
    return cos_theta.scatter(1, labels[:, None], torch.where(angle < math.pi, angle.cos(), -2 - angle.cos()))
