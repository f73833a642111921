"""How a generator's pictures compare with a real set, on a named backbone."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ganloom.cache import cached
from ganloom.data.pictures import PictureSet
from ganloom.errors import InputError
from ganloom.metrics.distances import (
    frechet_distance,
    kernel_distance,
    neighbour_distances,
    precision_and_recall,
)
from ganloom.nets.embedders import INCEPTION, Embedder
from ganloom.randomness import generator_for

BATCH = 32
COPY_RATIO = (
    0.5  # a sample is a near-copy if it is this much nearer to a real picture than any other real one is
)


class PictureEvaluator:
    """Holds the features of up to `most_real` pictures of a set. They are cached on disk."""

    def __init__(self, data: PictureSet, embedder: Embedder, most_real: int) -> None:
        if len(data) < 4:
            raise InputError(f"{data.path} has {len(data)} pictures, and scores need 4. Give a larger set.")
        self.data, self.embedder = data, embedder
        self.indices = torch.randperm(len(data), generator=generator_for("real"))[:most_real].tolist()
        batches = (data.pictures(self.indices[n : n + BATCH]) for n in range(0, len(self.indices), BATCH))
        key = (data.fingerprint, data.shape, len(self.indices), embedder.side)
        self.real = cached("features", embedder, key, lambda: self.embed(batches))

    def embed(self, batches: Iterable[Tensor]) -> Tensor:
        return torch.cat([self.embedder(pictures[:, :3]) for pictures in batches])

    def scores(self, fake: Tensor) -> dict[str, float]:
        """Of generated pictures' features."""
        precision, recall = precision_and_recall(self.real, fake)
        to_real, nearest = neighbour_distances(fake, self.real)
        among_real, _ = neighbour_distances(self.real, self.real, rank=2)  # the first is the picture itself
        return {
            "frechet_distance": frechet_distance(self.real, fake),
            "kernel_distance": kernel_distance(self.real, fake),
            "precision": precision,
            "recall": recall,
            "nearest_real_ratio": float(to_real.median() / among_real.median().clamp(min=1e-6)),
            "near_copies": float((to_real <= COPY_RATIO * among_real[nearest] + 1e-3).double().mean()),
        }

    def report(self, fake: Tensor) -> dict[str, Any]:
        """The scores, what one half of the real set scores against the other, and the protocol."""
        scores, middle = self.scores(fake), len(self.real) // 2
        halves = self.real[:middle], self.real[middle:]
        if self.embedder.name == INCEPTION:
            scores["fid"] = scores["frechet_distance"]
        precision, recall = precision_and_recall(*halves)
        return scores | {
            "real_halves_frechet_distance": frechet_distance(*halves),
            "real_halves_kernel_distance": kernel_distance(*halves),
            "real_halves_precision": precision,
            "real_halves_recall": recall,
            "backbone": self.embedder.name,
            "resize": f"{self.embedder.side} px, {self.embedder.filter}",
            "real_pictures": len(self.real),
            "samples": len(fake),
        }
