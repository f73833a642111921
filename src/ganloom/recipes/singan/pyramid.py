"""The sizes of the levels, coarsest first, and how a picture moves between them."""

import math
from typing import Self

import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from ganloom.config.settings import Section
from ganloom.media.resize import NO_WRAP, Wrap, resize, scaled_to, size_of
from ganloom.recipes.singan.settings import Design, SinGANSettings

Size = tuple[int, int]  # height, width
WIDEST_ASPECT = 1.8  # a wider photo trains with the rows that one of this shape would have


class Levels(Section):
    design: Design
    sizes: list[tuple[PositiveInt, PositiveInt]]
    ratio: float
    """The true size of each level over the next."""

    @classmethod
    def plan(cls, photo: Size, settings: SinGANSettings) -> Self:
        design, min_side, nominal = settings.model.design, settings.pyramid.min_side, settings.pyramid.ratio
        longer = settings.size or min(settings.pyramid.max_size, max(photo))
        if design in ("spliced", "fast") and not settings.size:  # a panorama keeps enough rows to learn from
            rows = min_side if design == "fast" else settings.pyramid.max_size / WIDEST_ASPECT
            longer = max(longer, min(max(photo), round(rows * max(photo) / min(photo))))

        def steps_down(share: float) -> float:
            return round(math.log(share, nominal), 9)

        if design == "reference":
            count = max(0, round(steps_down(min_side / longer)))
            sides = [int(round(min(min_side, longer) / nominal**level, 9)) for level in range(count + 1)]
            sides[-1] = settings.size or sides[-1]
            return cls(design=design, sizes=[(side, side) for side in sides], ratio=nominal)
        finest = scaled_to(photo, longer)
        if min(finest) <= min_side:
            return cls(design=design, sizes=[finest], ratio=nominal)
        if design == "official":
            count = (
                math.ceil(steps_down(min_side / min(photo))) + 1 - math.ceil(steps_down(longer / max(photo)))
            )
        else:
            count = round(steps_down(min_side / min(finest)))
        if design == "spliced":
            return cls(design=design, sizes=_shrunken(finest, nominal, max(1, count)), ratio=nominal)
        return cls.between(design, min_side, finest, max(1, count))

    @classmethod
    def between(cls, design: Design, min_side: int, finest: Size, steps: int) -> Self:
        ratio = (min_side / min(finest)) ** (1 / steps)
        return cls(design=design, sizes=_shrunken(finest, ratio, steps), ratio=ratio)

    @property
    def cell(self) -> float:
        """The finest level's pixels along one of the coarsest's."""
        return self.ratio ** (1 - len(self.sizes))

    def stretched_to(self, finest: Size, wrap: Wrap = NO_WRAP) -> list[Size]:
        """Every level's size for a picture that ends at `finest`.

        Spliced levels grow by exactly the ratio. To wrap, they end on the whole cell nearest to `finest`.
        """
        height, width = self.sizes[-1]
        if self.design != "spliced":
            return [
                (math.ceil(h * finest[0] / height), math.ceil(w * finest[1] / width)) for h, w in self.sizes
            ]
        height, width = (
            int(max(1, round(side / self.cell)) * self.cell) if wraps else side
            for side, wraps in zip(finest, wrap, strict=True)
        )
        return _shrunken((height, width), self.ratio, len(self.sizes) - 1)

    def shrink(self, pictures: Tensor, level: int) -> Tensor:
        """From the finest level to another."""
        size = self.stretched_to(size_of(pictures))[level]
        return self._resample(pictures, size, self.ratio ** (len(self.sizes) - 1 - level), NO_WRAP)

    def enlarge(self, pictures: Tensor, size: Size, wrap: Wrap = NO_WRAP) -> Tensor:
        """The paper's ↑: from one level to the next, which has `size`."""
        return self._resample(pictures, size, 1 / self.ratio, wrap)

    def _resample(self, pictures: Tensor, size: Size, scale: float, wrap: Wrap) -> Tensor:
        if self.design == "reference" and not any(wrap):
            return F.interpolate(pictures, size, mode="bilinear", align_corners=True)
        pictures = pictures.clamp(-1, 1)
        if self.design == "official":  # trained on inputs cut to 8 bits, it has learned to undo their bias
            pictures = ((pictures + 1) * 127.5 + 1e-4).floor() / 127.5 - 1
        return resize(pictures, size, None if self.design == "fast" else scale, wrap).clamp_(-1, 1)


def _shrunken(finest: Size, ratio: float, steps: int) -> list[Size]:
    # Rounded first, so that 25.000000000000004 does not become 26.
    sizes = ([math.ceil(round(side * ratio**down, 9)) for side in finest] for down in range(steps, -1, -1))
    return [(height, width) for height, width in sizes]
