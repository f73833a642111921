"""How near pictures come to those of a set, in pixels."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.data.pictures import PictureSet
from ganloom.media.pictures import to_bytes
from ganloom.media.resize import scaled_to

COPY_RATIO = 0.5  # a near copy is this much nearer to a real picture than any other real one is
LARGEST_SIDE, CHUNK = 64, 2048  # pixels that are compared; pictures of the set at a time
SAME = 0.004  # one step of an 8-bit picture


class Nearest(NamedTuple):
    position: int
    distance: float
    """The root mean square difference, with pixels in 0..1."""
    is_copy: bool


class Neighbours:
    def __init__(self, data: PictureSet) -> None:
        self.data, self.size = data, scaled_to(data.shape[1:], min(LARGEST_SIDE, max(data.shape[1:])))
        self.rows = torch.cat([self._rows(batch) for batch in data.batches()])  # bytes

    def nearest(self, pictures: Tensor) -> list[Nearest]:
        distances, indices = self._distances(self._rows(pictures)).min(1)
        are_copies = distances <= (COPY_RATIO * self.spacing(indices)).clamp(min=SAME)
        found = zip(indices.tolist(), distances.tolist(), are_copies.tolist(), strict=True)
        return [Nearest(index, distance, is_copy) for index, distance, is_copy in found]

    def spacing(self, indices: Tensor) -> Tensor:
        """From each of these to the nearest other picture of the set: as far as an unseen one lies."""
        distances = self._distances(self.rows[indices])
        return distances.masked_fill(distances < SAME, math.inf).amin(1).nan_to_num(posinf=0)

    def _rows(self, pictures: Tensor) -> Tensor:
        return to_bytes(F.adaptive_avg_pool2d(pictures, self.size)).flatten(1)

    def _distances(self, rows: Tensor) -> Tensor:
        parts = [torch.cdist(rows / 255 - 0.5, part / 255 - 0.5) for part in self.rows.split(CHUNK)]
        return torch.cat(parts, 1) / math.sqrt(rows.shape[1])
