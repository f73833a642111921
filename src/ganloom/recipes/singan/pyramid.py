"""The sizes of the levels, coarsest first, and how a picture is resampled between them."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import torch.nn.functional as F
from torch import Tensor

from ganloom.media.resize import NO_WRAP, Wrap, resize, scaled_to, size_of
from ganloom.recipes.singan.settings import Scales

Size = tuple[int, int]  # height, width
WIDEST_ASPECT = 1.8  # a wider photo trains with the rows that one of this shape would have


@dataclass(frozen=True)
class Pyramid:
    sizes: list[Size]
    ratio: float
    """The true size of each level over the next."""
    keeps_aspect: ClassVar[bool] = True

    @classmethod
    def plan(cls, photo: Size, size: int | None, scales: Scales) -> Self:
        """For a photo of that size. `size` is the longer side to train at, if one was asked for."""
        raise NotImplementedError

    @classmethod
    def between(cls, min_side: int, finest: Size, steps: int) -> Self:
        """With the ratio that makes the coarsest level's shorter side exactly `min_side`."""
        ratio = (min_side / min(finest)) ** (1 / steps)
        return cls(_level_sizes(finest, ratio, steps), ratio)

    @property
    def cell(self) -> float:
        """The finest level's pixels along one of the coarsest's."""
        return self.ratio ** (1 - len(self.sizes))

    @property
    def nominal_side(self) -> float:
        """The longer side that distances in pixels scale with."""
        return max(self.sizes[-1])

    def highest_alias(self, last: int) -> int:
        """The highest level number that is still taken to mean the level `last`."""
        return last

    def stretched_to(self, finest: Size, wrap: Wrap = NO_WRAP) -> list[Size]:
        """Every level's size for a picture that ends at `finest`."""
        height, width = self.sizes[-1]
        return [(math.ceil(h * finest[0] / height), math.ceil(w * finest[1] / width)) for h, w in self.sizes]

    def shrink(self, pictures: Tensor, level: int) -> Tensor:
        """From the finest level to another."""
        size = self.stretched_to(size_of(pictures))[level]
        return self.resample(pictures, size, self.ratio ** (len(self.sizes) - 1 - level), NO_WRAP)

    def enlarge(self, pictures: Tensor, size: Size, wrap: Wrap = NO_WRAP) -> Tensor:
        """The paper's ↑: from one level to the next, which has `size`."""
        return self.resample(pictures, size, 1 / self.ratio, wrap)

    def resample(self, pictures: Tensor, size: Size, scale: float | None, wrap: Wrap) -> Tensor:
        """Bicubic, by exactly `scale`, and then cropped to `size`."""
        return resize(pictures.clamp(-1, 1), size, scale, wrap).clamp_(-1, 1)

    def half_cells(self, pictures: Tensor, coarsest: Size) -> Tensor:
        """From the finest level to 2×2 pixels for each of the coarsest's."""
        return resize(pictures, (2 * coarsest[0], 2 * coarsest[1]))


class PublishedPyramid(Pyramid):
    """As in the official code."""

    @classmethod
    def plan(cls, photo: Size, size: int | None, scales: Scales) -> Self:
        longer = size or min(scales.max_size, max(photo))
        if min(finest := scaled_to(photo, longer)) <= scales.min_side:
            return cls([finest], scales.ratio)
        to_coarsest, to_finest = (
            math.ceil(_steps_down(share, scales))
            for share in (scales.min_side / min(photo), longer / max(photo))
        )
        return cls.between(scales.min_side, finest, max(1, to_coarsest + 1 - to_finest))

    def resample(self, pictures: Tensor, size: Size, scale: float | None, wrap: Wrap) -> Tensor:
        """The input is truncated to 8 bits. Imported generators have learned to undo that bias."""
        truncated = ((pictures.clamp(-1, 1) + 1) * 127.5 + 1e-4).floor() / 127.5 - 1
        return super().resample(truncated, size, scale, wrap)


class SquarePyramid(Pyramid):
    """As in FriedRonaldo/SinGAN: square levels, and bilinear resampling with aligned corners."""

    keeps_aspect = False

    @classmethod
    def plan(cls, photo: Size, size: int | None, scales: Scales) -> Self:
        longer = size or min(scales.max_size, max(photo))
        steps = max(0, round(_steps_down(scales.min_side / longer, scales)))
        sides = [int(round(min(scales.min_side, longer) / scales.ratio**n, 9)) for n in range(steps + 1)]
        sides[-1] = size or sides[-1]
        return cls([(side, side) for side in sides], scales.ratio)

    def resample(self, pictures: Tensor, size: Size, scale: float | None, wrap: Wrap) -> Tensor:
        if any(wrap):  # which `interpolate` cannot do
            return super().resample(pictures, size, scale, wrap)
        return F.interpolate(pictures, size, mode="bilinear", align_corners=True)


class FittedPyramid(Pyramid):
    """Every level shows the whole picture: it is resampled to fit, and never cropped."""

    @classmethod
    def plan(cls, photo: Size, size: int | None, scales: Scales) -> Self:
        finest, steps = _finest_and_steps(photo, size, scales, least_rows=scales.min_side)
        return cls.between(scales.min_side, finest, steps) if steps else cls([finest], scales.ratio)

    def resample(self, pictures: Tensor, size: Size, scale: float | None, wrap: Wrap) -> Tensor:
        return super().resample(pictures, size, None, wrap)


class AlignedPyramid(Pyramid):
    """Levels grow by exactly the nominal ratio, so that at 0.5 their pixel grids stay aligned."""

    @classmethod
    def plan(cls, photo: Size, size: int | None, scales: Scales) -> Self:
        finest, steps = _finest_and_steps(photo, size, scales, least_rows=scales.max_size / WIDEST_ASPECT)
        return cls(_level_sizes(finest, scales.ratio, steps), scales.ratio)

    @property
    def nominal_side(self) -> float:
        """A panorama was scaled by its rows, and not by its length."""
        return min(max(self.sizes[-1]), WIDEST_ASPECT * min(self.sizes[-1]))

    def highest_alias(self, last: int) -> int:
        """So that commands which name a level of the paper's pyramid, of ratio 0.75, work here too."""
        papers_last = round(last * math.log(self.ratio, 0.75))
        return papers_last + 1 if papers_last > last else last

    def stretched_to(self, finest: Size, wrap: Wrap = NO_WRAP) -> list[Size]:
        """An axis that wraps ends on the whole cell nearest to `finest`."""
        height, width = (
            int(max(1, round(side / self.cell)) * self.cell) if wraps else side
            for side, wraps in zip(finest, wrap, strict=True)
        )
        return _level_sizes((height, width), self.ratio, len(self.sizes) - 1)

    def half_cells(self, pictures: Tensor, coarsest: Size) -> Tensor:
        return resize(pictures, (2 * coarsest[0], 2 * coarsest[1]), 2 / self.cell)


def _finest_and_steps(photo: Size, size: int | None, scales: Scales, least_rows: float) -> tuple[Size, int]:
    """Without a `size`, a panorama keeps `least_rows` to learn from, even past the largest size."""
    longer = size or min(max(photo), max(scales.max_size, round(least_rows * max(photo) / min(photo))))
    if min(finest := scaled_to(photo, longer)) <= scales.min_side:
        return finest, 0
    return finest, max(1, round(_steps_down(scales.min_side / min(finest), scales)))


def _steps_down(share: float, scales: Scales) -> float:
    return round(math.log(share, scales.ratio), 9)


def _level_sizes(finest: Size, ratio: float, steps: int) -> list[Size]:
    # Rounded first, so that 25.000000000000004 does not become 26.
    sizes = ([math.ceil(round(side * ratio**down, 9)) for side in finest] for down in range(steps, -1, -1))
    return [(height, width) for height, width in sizes]
