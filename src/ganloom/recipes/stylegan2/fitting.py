"""A warm start: the generator first learns to redraw each picture from a code of its own.

This is generative latent optimisation (Bojanowski et al., 2018). A regression gives shapes in a minute or
two, for which a critic needs many.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.data.pictures import PictureSet

MOST_CODES = 4096  # with more pictures, each code is trained too seldom
CODE_SCALE = 0.4  # stored shorter than they are used, so that Adam turns them faster
OCTAVES = 3


@dataclass
class Numbered:
    """Each picture with its label and its number."""

    data: PictureSet

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Tensor, int, int]:
        return *self.data[index], index


def first_codes(data: PictureSet, latent: int) -> Tensor:
    """Principal components of thumbnails, half whitened, so that like pictures start as neighbours."""
    rows = torch.cat([F.adaptive_avg_pool2d(batch, 16).flatten(1) for batch in data.batches()])
    left, values, _ = torch.linalg.svd(rows - rows.mean(0), full_matrices=False)
    components = (left * values.sqrt())[:, :latent]
    components = F.pad(components, (0, latent - components.shape[1])) + 1e-3 * torch.randn(len(rows), latent)
    return CODE_SCALE * latent**0.5 * F.normalize(components)


def pyramid_distance(first: Tensor, second: Tensor) -> Tensor:
    """L1 between Laplacian pyramids, which weighs edges as much as areas."""
    difference, total = first - second, first.new_zeros(())
    for _ in range(OCTAVES):
        coarse = F.avg_pool2d(difference, 2, ceil_mode=True)
        total = total + (difference - F.interpolate(coarse, difference.shape[2:])).abs().mean()
        difference = coarse
    return total + difference.abs().mean()
