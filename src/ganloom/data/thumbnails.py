"""Finding a set's most similar pictures, by small versions of them. A mirror image counts as the same."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.progress import current_sink
from ganloom.data.pictures import PictureSet, batch_for
from ganloom.media.pictures import to_bytes
from ganloom.media.resize import scaled_to, size_of

SIDE = 16  # pixels. Codecs and resizing change little at this size, and so does a generator's grain.
QUERIES = 256  # rows of a distance matrix at a time
# Shares of the distance between two random pictures of the set. A harshly re-encoded photo is near.
DUPLICATE, NEAR_DUPLICATE = 0.05, 0.1
ROUNDING = 0.002  # half a step of an 8-bit picture


def shrunk(batches: Iterable[Tensor], side: int = SIDE) -> Tensor:
    """Pictures in −1..1 to bytes (count, channels, height, width), with no side longer than `side`."""
    joined = bytearray()  # A list of small tensors would pin the heap between the large ones.
    for pictures in batches:
        size = size_of(pictures)
        small = to_bytes(F.adaptive_avg_pool2d(pictures.cpu(), scaled_to(size, min(side, max(size)))))
        joined += small.numpy().tobytes()
    return torch.frombuffer(joined, dtype=torch.uint8).view(-1, *small.shape[1:])


def as_rows(thumbnails: Tensor) -> Tensor:
    """Scaled so that their distance is the root mean square difference of pixels in 0..1."""
    rows = thumbnails.flatten(-3)
    return (rows - 127.5).div_(255 * math.sqrt(rows.shape[-1]))


class Found(NamedTuple):
    """Each is (queries, count), nearest first."""

    distances: Tensor
    indices: Tensor
    are_mirrored: Tensor


class Thumbnails:
    def __init__(self, data: PictureSet) -> None:
        total = math.ceil(len(data) / batch_for(data.shape))
        self.pictures = shrunk(current_sink().track(data.batches(), total, "comparing", "batch"))
        self.rows = as_rows(self.pictures)
        self.squares = self.rows.norm(dim=1).square()
        pairs = torch.randint(len(data), (2, 1024), generator=generator_for("pairs"))
        usual = float(F.pairwise_distance(*self.rows[pairs]).mean())
        self.duplicate_distance = max(ROUNDING, DUPLICATE * usual)
        self.near_duplicate_distance = max(ROUNDING, NEAR_DUPLICATE * usual)

    def nearest(self, queries: Tensor, count: int, skip_duplicates: bool = False) -> Found:
        """For thumbnails. A duplicate that is skipped lies infinitely far."""
        found = []
        for part in queries.split(QUERIES):
            rows = as_rows(part)
            straight, mirrored = rows @ self.rows.T, as_rows(part.flip(3)) @ self.rows.T
            squares = torch.maximum(straight, mirrored).mul_(-2).add_(self.squares)
            squares += rows.square().sum(1, keepdim=True)
            if skip_duplicates:
                squares.masked_fill_(squares <= self.duplicate_distance**2, math.inf)
            least, indices = squares.topk(min(count, len(self.rows)), largest=False)
            are_mirrored = mirrored.gather(1, indices) > straight.gather(1, indices)
            found.append((least.clamp(min=0).sqrt(), indices, are_mirrored))
        return Found(*map(torch.cat, zip(*found, strict=True)))

    def pictures_of(self, found: Found) -> Tensor:
        """(queries, count, channels, height, width), each turned the way that it matched."""
        pictures = self.pictures[found.indices]
        return torch.where(found.are_mirrored[..., None, None, None], pictures.flip(-1), pictures)
