"""How far a head is turned, without labels or a detector.

A recogniser is trained to ignore pose, so its vector says little of it. A small generator then draws all
poses on top of each other. Told its yaw as one more number, it draws one.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.faces.data.people import People

SIDE, QUANTILES = 8, 32
STRENGTH = 4  # of a yaw, beside one coordinate of the identity vector


def measure_yaws(people: People, views: int) -> Tensor:
    """(photos, views), the second for the mirror image: along the first principal component of asymmetry."""
    small = torch.cat([F.adaptive_avg_pool2d(batch, SIDE) for batch in people.batches()])
    asymmetry = (small - small.flip(3)).flatten(1).double()
    axis = torch.linalg.eigh(asymmetry.T @ asymmetry).eigenvectors[:, -1]
    left = axis.view(-1, SIDE)[:, : SIDE // 2].flatten()
    yaws = (
        asymmetry @ axis * left[left.abs().argmax()].sign()
    )  # eigh's choice of sign differs between machines
    # Dark and light faces differ in contrast, which the tanh evens out.
    yaws = (1.5 * yaws / yaws.square().mean().sqrt().clamp(min=1e-6)).tanh().float()
    return torch.stack([yaws, -yaws][:views], 1)


class HeadPose(nn.Module):
    """The yaws that the training photos have, and what little a vector tells of its photo's."""

    usual: Tensor  # quantiles
    direction: Tensor
    guesses: Tensor  # the quantiles of vectors along that direction

    def __init__(self, length: int) -> None:
        super().__init__()
        for name, size in (("usual", QUANTILES), ("direction", length), ("guesses", QUANTILES - 1)):
            self.register_buffer(name, torch.zeros(size))

    def fit(self, vectors: Tensor, yaws: Tensor) -> None:
        vectors, yaws = vectors.flatten(0, 1).cpu().double(), yaws.flatten().cpu().double()
        products = vectors.T @ vectors
        ridge = 0.01 * products.diagonal().mean() * torch.eye(len(products))
        direction = torch.linalg.solve(products + ridge, vectors.T @ yaws)
        places = (torch.arange(2 * QUANTILES) * len(yaws)) // (2 * QUANTILES)
        self.direction.copy_(direction)
        self.usual.copy_(yaws.sort().values[places[1::2]])
        self.guesses.copy_((vectors @ direction).sort().values[places[2::2]])

    def at(self, chances: Tensor) -> Tensor:
        """For uniform numbers, yaws as often as in the photos."""
        return self.usual[(chances.to(self.usual.device) * QUANTILES).long().clamp(max=QUANTILES - 1)]

    def guess(self, vectors: Tensor) -> Tensor:
        """Always one that photos have, and never an average of left and right."""
        return self.usual[((vectors @ self.direction)[:, None] > self.guesses).sum(1)]
