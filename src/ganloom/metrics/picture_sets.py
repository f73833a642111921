"""How a generator's pictures compare with a real set, on a named backbone."""

import math
from collections.abc import Iterable
from statistics import stdev
from typing import Any

import torch
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.base.progress import current_sink
from ganloom.data.cache import cached
from ganloom.data.pictures import PictureSet, batch_for
from ganloom.metrics.distances import (
    density_and_coverage,
    frechet_distance,
    kernel_distance,
    precision_and_recall,
)
from ganloom.nets.embedders import INCEPTION, Embedder

MOST_REAL = 5000  # pictures that scores compare with, unless there are more samples
FEWEST_REAL = 4
HALVINGS = 8


class PictureEvaluator:
    """Holds the features of up to `most_real` pictures of a set. They are cached on disk."""

    def __init__(self, data: PictureSet, embedder: Embedder, most_real: int) -> None:
        if len(data) < FEWEST_REAL:
            raise InputError(f"{data.path} has {len(data)} pictures, and scores need 4. Give a larger set.")
        self.data, self.embedder = data.some(most_real), embedder
        key = (self.data.fingerprint, data.shape, embedder.side)
        total = math.ceil(len(self.data) / batch_for(data.shape))
        self.real = cached(
            "features",
            embedder,
            key,
            lambda: self.embed(
                current_sink().track(self.data.batches(), total, "scoring real ones", "batch")
            ),
        )

    def embed(self, batches: Iterable[Tensor]) -> Tensor:
        return torch.cat([self.embedder(pictures[:, :3]) for pictures in batches])

    def report(self, fake: Tensor, training: Tensor | None = None) -> dict[str, Any]:
        """The scores of these features with their spread, their floor, and the protocol.

        The floor is what the features `training` score, or else one real half against the other.
        """
        scores, middle, rng = set_scores(self.real, fake), len(self.real) // 2, generator_for("halves")
        if self.embedder.name == INCEPTION:
            scores["fid"] = scores["frechet_distance"]
        # Random halves of a set vary as much as whole sets from other seeds would.
        halves = [fake[torch.randperm(len(fake), generator=rng)[: len(fake) // 2]] for _ in range(HALVINGS)]
        repeats = [set_scores(self.real, half) for half in halves]
        spreads = {f"{name}_spread": stdev(one[name] for one in repeats) for name in repeats[0]}
        if training is None:
            prefix, best = "real_halves", set_scores(self.real[:middle], self.real[middle:])
        else:
            prefix, best = "floor", set_scores(self.real, training[: len(fake)])
        floor = {f"{prefix}_{name}": value for name, value in best.items()}
        protocol = {
            "backbone": self.embedder.name,
            "resize": f"{self.embedder.side} px, {self.embedder.filter}",
        }
        return scores | spreads | floor | protocol | {"real_pictures": len(self.real), "samples": len(fake)}

    def class_scores(self, label: int, fake: Tensor) -> dict[str, Any]:
        real = self.real[torch.tensor(self.data.labels) == label]
        scores = set_scores(real, fake) if min(len(real), len(fake)) >= 4 else {}
        return scores | {"real_pictures": len(real), "samples": len(fake)}


def evaluator_for(
    training: PictureSet, unseen: PictureSet | None, embedder: Embedder, samples: int
) -> PictureEvaluator:
    """Against the unseen pictures, if there are enough."""
    real = unseen if unseen and len(unseen) >= FEWEST_REAL else training
    return PictureEvaluator(real, embedder, max(MOST_REAL, samples))


def set_scores(real: Tensor, fake: Tensor) -> dict[str, float]:
    """Those that a generator cannot win by crowding its samples together come first."""
    (density, coverage), (precision, recall) = (
        density_and_coverage(real, fake),
        precision_and_recall(real, fake),
    )
    distances = {
        "kernel_distance": kernel_distance(real, fake),
        "frechet_distance": frechet_distance(real, fake),
    }
    return {"coverage": coverage} | distances | {"recall": recall, "density": density, "precision": precision}
