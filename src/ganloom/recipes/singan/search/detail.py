"""Giving a small picture a photo's own resolution, by a search among the photo's patches from coarse to fine.

The small picture, the guide, decides what lies where and the broad colours. All finer detail is the photo's.
"""

import math
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.base.progress import current_sink
from ganloom.media.resize import NO_WRAP, Wrap, resize, size_of
from ganloom.recipes.singan.pyramid import Size
from ganloom.recipes.singan.search.patches import PATCH, Canvas, Source

FIRST_AREA = 70**2  # pixels of the photo, at most, at the scale that is searched exhaustively
GUIDED_REACHES, REACHES = (4, 2, 1, 1), (2, 1)  # per round of the search, with and beyond the guide
HOLE_PASSES = 4  # what lies round a hole reaches one patch further into it in each
GUIDE_WEIGHT, HOLE_GUIDE_WEIGHT = 0.7, 0.2  # against the coarser scale's result


class Detail:
    """`photo` at every scale. A guide shows it at the scale where it would measure `trained`.

    What is `barred`, booleans (1, height, width), is never shown.
    """

    def __init__(self, photo: Tensor, trained: Size, barred: Tensor | None = None) -> None:
        self.photo, self.size, self.trained, self.barred = photo, size_of(photo), trained, barred
        sizes = [trained if math.prod(trained) < math.prod(self.size) else self.size]
        steps = math.ceil(math.log(math.prod(self.size) / math.prod(sizes[0]), 4))
        sizes += [_between(sizes[0], self.size, (n + 1) / steps) for n in range(steps)]
        while math.prod(sizes[0]) > FIRST_AREA and min(sizes[0]) >= 2 * PATCH:
            sizes.insert(0, (math.ceil(sizes[0][0] / 2), math.ceil(sizes[0][1] / 2)))
        self.guided = len(sizes) - steps  # how many scales the guide covers
        self.sizes = sizes

    @cached_property
    def _sources(self) -> list[Source]:
        return [Source(*scale) for scale in _pyramid(self.photo, self.barred, self.sizes)]

    @cached_property
    def _sources_with_mirror(self) -> list[Source]:
        """No patch may lie across the axis, where it would look like an inkblot."""
        sources = []
        for picture, _ in _pyramid(self.photo, None, self.sizes):
            both, width = torch.cat([picture, picture.flip(2)], 2), picture.shape[2]
            at_axis = torch.zeros_like(both[:1])
            at_axis[..., width] = 1
            sources.append(Source(both, at_axis))
        return sources

    def guide_size(self, size: Size) -> Size:
        return rescaled(size, self.size, self.trained)

    def added_to(
        self,
        guide: Tensor,
        size: Size,
        rng: torch.Generator,
        wrap: Wrap = NO_WRAP,
        around: tuple[Tensor, Tensor] | None = None,
        mirrors: bool = False,
    ) -> Tensor:
        """The picture of `size` that `guide` is a small version of.

        `around` is a picture of that size with a mask of its hole. Then only the hole is drawn.
        With `mirrors`, the patches are also those of the photo's mirror image.
        """
        sources = zip(self.sizes, self._sources_with_mirror if mirrors else self._sources, strict=True)
        canvases = [Canvas(rescaled(size, self.size, scale), wrap, source) for scale, source in sources]
        given = (
            _pyramid(*around, [canvas.size for canvas in canvases])
            if around
            else [(guide, None)] * len(canvases)
        )
        passes = [HOLE_PASSES if around and level < self.guided else 1 for level in range(len(canvases))]
        picture, tiles = guide, sum(n * canvas.tiles for n, canvas in zip(passes, canvases, strict=True))
        with current_sink().task(tiles, "adding detail", "tile") as tick:
            for level, (canvas, (known, hole)) in enumerate(zip(canvases, given, strict=True)):
                picture = resize(picture, canvas.size, wrap=wrap)
                if 0 < level < self.guided:
                    picture = picture.lerp(
                        resize(guide, canvas.size, wrap=wrap), HOLE_GUIDE_WEIGHT if around else GUIDE_WEIGHT
                    )
                picture = picture if hole is None else torch.where(hole, picture, known)
                if level:
                    canvas.inherit(canvases[level - 1])
                else:
                    canvas.search_all(canvas.cut(picture))
                for _ in range(passes[level]):
                    wanted = canvas.cut(picture)
                    for reach in GUIDED_REACHES if level < self.guided else REACHES:
                        canvas.improve(wanted, reach, rng)
                    picture = canvas.vote(wanted, tick)
                    if hole is not None:  # what is missed along the hole's edge fades out inside it
                        picture += push_pull(known - picture, ~hole)
                        picture = torch.where(hole, picture.clamp_(-1, 1), known)
        return picture


def rescaled(size: Size, before: Size, after: Size) -> Size:
    """What becomes of `size` when a picture goes from `before` to `after`."""
    height, width = (
        max(1, round(side * new / old)) for side, old, new in zip(size, before, after, strict=True)
    )
    return height, width


def push_pull(values: Tensor, is_known: Tensor) -> Tensor:
    """`values` (channels, height, width) where `is_known`, and elsewhere a smooth continuation
    of them, by push-pull interpolation."""

    def filled(sums: Tensor, weights: Tensor) -> Tensor:
        if weights.numel() == 1:
            return sums / weights.clamp(min=1e-12)
        coarser = filled(*(F.avg_pool2d(part, 2, ceil_mode=True) for part in (sums, weights)))
        return F.interpolate(coarser[None], size_of(sums), mode="bilinear")[0].mul_(1 - weights).add_(sums)

    return filled(values * is_known, is_known.float())


def max_pooled_mask(mask: Tensor, size: Size) -> Tensor:
    """True wherever any of `mask` is."""
    return F.adaptive_max_pool2d(mask.float(), size) > 0


def _between(small: Size, large: Size, share: float) -> Size:
    height, width = (round(low * (high / low) ** share) for low, high in zip(small, large, strict=True))
    return height, width


def _pyramid(picture: Tensor, hole: Tensor | None, sizes: list[Size]) -> list[tuple[Tensor, Tensor | None]]:
    """Both at each of `sizes`, the last of which is their own. Nothing of what the hole showed is left."""
    scales = [(picture if hole is None else push_pull(picture, ~hole), hole)]
    for size in sizes[-2::-1]:
        picture, hole = scales[0]
        scales.insert(0, (resize(picture, size), None if hole is None else max_pooled_mask(hole, size)))
    return scales
