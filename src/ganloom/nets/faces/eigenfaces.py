"""Faces as a few hundred numbers: their principal components (Turk and Pentland, 1991).

Small dense networks on those learn in seconds what convolutions take an hour for.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.backend.kernels import antialiased

LARGEST_SIDE = (
    64  # pixels. The components grow with its square, and finer detail is not the same in any two faces.
)
USUAL = 20  # the component whose coefficients keep their size


class Eigenfaces(nn.Module):
    """Pictures (count, 3, any, any) to coefficients (count, components), and back.

    Coefficients are half whitened, so that fine components count in a squared error, but do not rule it.
    """

    weights: Tensor  # of each pixel
    mean: Tensor
    axes: Tensor  # (components, entries), of unit length
    scales: Tensor

    def __init__(self, side: int, components: int) -> None:
        super().__init__()
        self.side = side = min(side, LARGEST_SIDE)
        self.register_buffer("weights", torch.ones(1, side, side))
        self.register_buffer("mean", torch.zeros(3 * side * side))
        self.register_buffer("axes", torch.zeros(components, 3 * side * side))
        self.register_buffer("scales", torch.ones(components))

    def fit(self, faces: Tensor, weights: Tensor, most: int) -> None:
        """To more faces than components, of which it keeps at `most`. It uses the global random state."""
        self.weights.copy_(weights)
        rows = self._rows(faces)
        _, lengths, axes = torch.svd_lowrank(rows - rows.mean(0), len(self.axes), niter=1)
        deviations = (lengths / math.sqrt(len(rows))).clamp(min=1e-3)
        self.mean.copy_(rows.mean(0))
        self.axes.copy_(axes.T)[most:] = 0
        self.scales.copy_((deviations * deviations[:USUAL][-1]).sqrt())

    def forward(self, faces: Tensor) -> Tensor:
        return (self._rows(faces) - self.mean) @ self.axes.T / self.scales

    def pictures(self, coefficients: Tensor) -> Tensor:
        return ((coefficients * self.scales) @ self.axes + self.mean).unflatten(
            1, (3, self.side, self.side)
        ) / self.weights

    def _rows(self, faces: Tensor) -> Tensor:
        faces = faces if faces.shape[-1] == self.side else antialiased(faces.float(), (self.side, self.side))
        return (faces * self.weights).contiguous().flatten(1)


def two_layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class EigenEncoder(nn.Module):
    """Faces to identity vectors whose entries have a mean square of 1."""

    def __init__(self, side: int, components: int, length: int) -> None:
        super().__init__()
        self.eigenfaces, self.layers = (
            Eigenfaces(side, components),
            two_layers(components, components, length),
        )

    def forward(self, faces: Tensor) -> Tensor:
        return self.of_coefficients(self.eigenfaces(faces))

    def of_coefficients(self, coefficients: Tensor) -> Tensor:
        vectors = self.layers(coefficients).float()
        return F.normalize(vectors, dim=-1) * math.sqrt(vectors.shape[-1])
