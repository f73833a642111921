"""How a generator's pictures compare with a real set, on a named backbone."""

from collections.abc import Iterable
from pathlib import Path
from statistics import stdev
from typing import Any

import torch
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.data.cache import cached
from ganloom.data.pictures import PictureSet
from ganloom.metrics.copies import COPY_RATIO
from ganloom.metrics.distances import (
    density_and_coverage,
    frechet_distance,
    kernel_distance,
    neighbour_distances,
    precision_and_recall,
    spacings,
)
from ganloom.nets.embedders import INCEPTION, Embedder

BATCH = 32
MOST_REAL = 50_000  # pictures that scores compare with
HALVINGS = 8
SAME_FEATURES = 1e-3  # a distance that only rounding makes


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
        to_real, nearest = neighbour_distances(fake, self.real)
        among_real = spacings(self.real, SAME_FEATURES)
        usual = float(among_real.median())
        return set_scores(self.real, fake) | {
            **({"nearest_real_ratio": float(to_real.median()) / usual} if usual else {}),
            "near_copies": float(
                (to_real <= COPY_RATIO * among_real[nearest] + SAME_FEATURES).double().mean()
            ),
        }

    def report(self, fake: Tensor) -> dict[str, Any]:
        """The scores with their spread, what one real half scores against the other, and the protocol."""
        scores, middle, rng = self.scores(fake), len(self.real) // 2, generator_for("halves")
        if self.embedder.name == INCEPTION:
            scores["fid"] = scores["frechet_distance"]
        # Random halves of a set vary as much as whole sets from other seeds would.
        halves = [fake[torch.randperm(len(fake), generator=rng)[: len(fake) // 2]] for _ in range(HALVINGS)]
        repeats = [set_scores(self.real, half) for half in halves]
        spreads = {f"{name}_spread": stdev(one[name] for one in repeats) for name in repeats[0]}
        floor = {f"real_halves_{k}": v for k, v in set_scores(self.real[:middle], self.real[middle:]).items()}
        protocol = {
            "backbone": self.embedder.name,
            "resize": f"{self.embedder.side} px, {self.embedder.filter}",
        }
        return scores | spreads | floor | protocol | {"real_pictures": len(self.real), "samples": len(fake)}

    def class_scores(self, label: int, fake: Tensor) -> dict[str, Any]:
        real = self.real[torch.tensor([self.data.labels[index] == label for index in self.indices])]
        scores = set_scores(real, fake) if min(len(real), len(fake)) >= 4 else {}
        return scores | {"real_pictures": len(real), "samples": len(fake)}


def evaluator_for(
    data: PictureSet, backbone: str, weights: str | Path | None, device: torch.device
) -> PictureEvaluator:
    return PictureEvaluator(data, Embedder(backbone, weights, max(data.shape[1:])).to(device), MOST_REAL)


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
