"""Whether a picture is a copy of one of a set's, or a plain blend of two.

Distance alone cannot tell. Where sprites share their parts, a new one lies nearer to the set than a grainy
copy does. So a picture is a copy if the best blend is near, and is also nearer than two innocent accounts of
it: a picture of the set changed as others differ from their neighbours, or a blur of many.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.data.pictures import PictureSet
from ganloom.data.thumbnails import QUERIES, Found, Thumbnails, as_rows, shrunk

BLENDED, OPPOSITE = 8, 3  # each pair is tried of the nearest pictures, and of those opposite the very nearest
NEIGHBOURS = 5  # the median distance to these is a picture's spacing
MOST_PROBED = 1024  # pictures that show how the set's own differ
# A copy lies within so many spacings. Between these, the limit is what flags this share of real pictures.
LIMITS, FALSE_ALARMS = (0.2, 0.6), 0.05


class Nearest(NamedTuple):
    position: int
    distance: float
    """The root mean square difference of the thumbnails, with pixels in 0..1."""
    is_copy: bool
    """Or a plain blend."""


class CopyFinder:
    def __init__(self, data: PictureSet) -> None:
        self.thumbnails = thumbnails = Thumbnails(data)
        probed = torch.randperm(len(data), generator=generator_for("probed"))[:MOST_PROBED]
        pictures = thumbnails.pictures[probed]
        found = thumbnails.nearest(pictures, NEIGHBOURS, skip_duplicates=True)
        exists = found.distances.isfinite()
        self.changes = (as_rows(thumbnails.pictures_of(found)) - as_rows(pictures)[:, None])[
            exists
        ]  # (changes, values)
        self.squared_changes = self.changes.square().sum(1)
        self.ends = torch.stack([probed[:, None].expand_as(exists)[exists], found.indices[exists]])
        self.usual_distance = float(found.distances[:, 0].nan_to_num(posinf=0).median())
        """From a picture of the set to the nearest other."""
        parts = ((thumbnails.pictures[part], part) for part in probed.split(QUERIES))
        own = torch.cat(
            [self._remoteness(one, thumbnails.nearest(one, BLENDED, True), part) for one, part in parts]
        )
        self.limit = float(own.quantile(FALSE_ALARMS, interpolation="lower").clamp(*LIMITS))

    def nearest(self, pictures: Tensor) -> list[Nearest]:
        """For a batch in −1..1."""
        queries = shrunk([pictures])
        found = self.thumbnails.nearest(queries, BLENDED)
        distances, indices, _ = (values[:, 0] for values in found)
        are_copies = (distances <= self.thumbnails.duplicate_distance) | (
            self._remoteness(queries, found) < self.limit
        )
        return list(map(Nearest, indices.tolist(), distances.tolist(), are_copies.tolist()))

    def _remoteness(self, queries: Tensor, found: Found, own: Tensor | None = None) -> Tensor:
        """The distance to the best blend in spacings, or infinity if an innocent account is nearer.

        `found` are their nearest. `own` are the queries' indices, if they are of the set.
        Each is then judged as if the set lacked it.
        """
        thumbnails = self.thumbnails
        near = thumbnails.pictures_of(found)
        partners = thumbnails.nearest(2.0 * queries - near[:, 0], OPPOSITE)
        candidates = torch.cat([near, thumbnails.pictures_of(partners)], 1)
        offsets = as_rows(candidates) - as_rows(queries)[:, None]  # (queries, candidates, values)
        if own is not None:
            is_own = torch.cat([found.indices, partners.indices], 1) == own[:, None]
            is_own |= offsets.norm(dim=2) <= thumbnails.duplicate_distance
            offsets = torch.where(is_own[..., None], offsets[:, :1], offsets)
        to_blend, to_blur = _to_nearest_segment(offsets), offsets[:, :BLENDED].mean(1).norm(dim=1)
        # The squared distance to the nearest picture, once each change is added to it or taken from it.
        first = offsets[:, 0]
        changed = first.square().sum(1, True) - 2 * (first @ self.changes.T).abs() + self.squared_changes
        if own is not None:
            changed.masked_fill_((self.ends == own[:, None, None]).any(1), math.inf)
        is_new = (changed < to_blend[:, None] ** 2).any(1) | (to_blur < 0.99 * to_blend)
        around = thumbnails.nearest(near[:, 0], NEIGHBOURS, skip_duplicates=True)
        spacing = around.distances.nan_to_num(posinf=math.nan).nanmedian(1).values
        return (to_blend / spacing).masked_fill(is_new | spacing.isnan(), math.inf)


def _to_nearest_segment(points: Tensor) -> Tensor:
    """For (batch, count, values): from the origin to the nearest line between two points, ends included."""
    products = points @ points.mT
    squares = products.diagonal(dim1=1, dim2=2)[:, :, None]
    along, length = squares - products, (squares + squares.mT - 2 * products).clamp(min=1e-12)
    share = (along / length).clamp(0, 1)
    return (squares - 2 * share * along + share**2 * length).amin((1, 2)).clamp(min=0).sqrt()
