"""Whether samples reveal what a generator was trained on."""

from typing import NamedTuple

import torch
from torch import Tensor

from ganloom.data.thumbnails import as_rows
from ganloom.metrics.distances import CHUNK

PIXEL_SIDE = 32  # pictures are compared at this size


class Membership(NamedTuple):
    """The chance that a training example lies nearer to the samples than an unseen one does, with its 95%
    interval. 0.5 reveals nothing."""

    chance: float
    low: float
    high: float

    def as_scores(self, name: str) -> dict[str, float]:
        return {name: self.chance, f"{name}_low": self.low, f"{name}_high": self.high}


def membership(training: Tensor, unseen: Tensor, samples: Tensor) -> Membership:
    """For rows (count, features) of any kind, at least two of each."""
    return membership_by_distance(distances_to(samples, training), distances_to(samples, unseen))


def membership_by_distance(ours: Tensor, others: Tensor) -> Membership:
    """The area under the ROC curve of an attack by distance to the samples, with DeLong's interval."""
    wins, losses = 1 - _share_below(others, ours), _share_below(ours, others)
    chance, margin = (
        float(wins.mean()),
        1.96 * float(wins.var() / len(wins) + losses.var() / len(losses)) ** 0.5,
    )
    return Membership(chance, max(0.0, chance - margin), min(1.0, chance + margin))


def pixel_membership(training: Tensor, unseen: Tensor, samples: Tensor) -> Membership:
    """For thumbnails. Each sample counts mirrored too."""
    return membership(as_rows(training), as_rows(unseen), as_rows(torch.cat([samples, samples.flip(3)])))


def distances_to(samples: Tensor, rows: Tensor) -> Tensor:
    """From each row to the nearest sample."""
    return torch.cat([torch.cdist(part, samples).amin(1) for part in rows.split(CHUNK)])


def _share_below(values: Tensor, limits: Tensor) -> Tensor:
    """For each limit. A tie counts half."""
    ordered = values.sort().values
    ranks = torch.searchsorted(ordered, limits) + torch.searchsorted(ordered, limits, right=True)
    return ranks.double() / (2 * len(values))
