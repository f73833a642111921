"""What every kind of face detector gives."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Face:
    box: Tensor  # left, top, right, bottom, in pixels from the picture's corner
    landmarks: Tensor  # (5, 2): the eyes, the nose and the mouth's corners, as x and y
    score: float

    @property
    def size(self) -> float:
        return float((self.box[2:] - self.box[:2]).mean())

    @property
    def prominence(self) -> float:
        """Its size, weighted by the detector's confidence."""
        return self.size * self.score**8


class Finder(nn.Module):
    """One kind of network. It knows faces that are roughly upright. Pictures are RGB in −1..1."""

    name: str
    has_gradients: bool
    crop_side: int
    """What `look` scales its crops to."""
    sure: float
    """A score that clear, upright faces reach, and turned ones do not."""

    def detect(self, photo: Tensor, smallest: float) -> list[Face]:
        """The faces of about `smallest` pixels or more, in any order."""
        raise NotImplementedError

    def look(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """For squares that a face fills: its score, and its landmarks (count, 5, 2) in units of the side."""
        raise NotImplementedError


def non_max_suppression(boxes: Tensor, scores: Tensor, limit: float, of_smaller: bool = False) -> Tensor:
    """The boxes that no better one overlaps by more than `limit` of their union, or of the smaller."""
    order = scores.argsort(descending=True, stable=True)[:4000]
    boxes = boxes[order]
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    shared = (
        (boxes[:, None, 2:].minimum(boxes[:, 2:]) - boxes[:, None, :2].maximum(boxes[:, :2])).relu().prod(2)
    )
    whole = areas[:, None].minimum(areas) if of_smaller else areas[:, None] + areas - shared
    overlaps, is_kept = (
        (shared > limit * whole).triu(1).numpy(),
        torch.ones(len(boxes), dtype=torch.bool).numpy(),
    )
    for index, row in enumerate(overlaps):
        if is_kept[index]:
            is_kept &= ~row
    return order[torch.from_numpy(is_kept)]
