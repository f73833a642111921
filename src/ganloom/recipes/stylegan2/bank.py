"""Bounded stores of the latest real pictures: their codes, and the features that fakes drift towards."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.losses.drifting import drifting_loss

PATCH, CELLS = 8, (8, 4)  # pixels of a 32 px thumbnail; the most cells a side of the last two stages


def descriptions(pictures: Tensor, features: Sequence[Tensor]) -> list[Tensor]:
    """Maps (batch, channels, height, width), whose size does not grow with the pictures'."""
    thumbnails = F.interpolate(_pooled(pictures, 32), (32, 32), mode="bilinear")
    stages = [_pooled(maps, most) for maps, most in zip(features[-2:], CELLS, strict=True)]
    return [F.pixel_unshuffle(thumbnails, PATCH), *stages]


def _pooled(maps: Tensor, most: int) -> Tensor:
    return F.avg_pool2d(maps.float(), -(-max(maps.shape[2:]) // most), ceil_mode=True)


class Bank(nn.Module):
    """Its size is fixed, and each step's rows take the place of the oldest."""

    rows: Tensor

    def __init__(self, first: Tensor) -> None:
        super().__init__()
        self.register_buffer("rows", first)

    def add(self, rows: Tensor, step: int) -> None:
        newest = rows[: len(self.rows)]
        places = torch.arange(step * len(newest), (step + 1) * len(newest), device=rows.device)
        self.rows.index_copy_(0, places % len(self.rows), newest)

    def at(self, chances: Tensor) -> Tensor:
        """A row for each number in 0..1."""
        return self.rows[(chances * len(self.rows)).long().clamp(max=len(self.rows) - 1)]


class FeatureBank(Bank):
    def __init__(self, first: Sequence[Tensor]) -> None:
        super().__init__(flattened(first))
        self.shapes = [maps.shape[1:] for maps in first]

    def loss(self, fakes: Sequence[Tensor]) -> Tensor:
        """Each description is compared place by place, for the parts, and as a whole, for the layout."""
        terms = []
        for maps, real in zip(fakes, self.rows.split([s.numel() for s in self.shapes], dim=1), strict=True):
            places = maps.flatten(2).permute(2, 0, 1)
            terms.append(drifting_loss(places, real.unflatten(1, places.shape[::2]).transpose(0, 1)))
            terms.append(drifting_loss(flattened([maps])[None], real[None]))
        return torch.stack(terms).mean()


def flattened(described: Sequence[Tensor]) -> Tensor:
    return torch.cat([maps.permute(0, 2, 3, 1).flatten(1) for maps in described], dim=1)
