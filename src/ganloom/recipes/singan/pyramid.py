"""The sizes of the levels, coarsest first, and how a picture moves between them."""

import math
from typing import Self

import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from ganloom.config.settings import Section
from ganloom.media.resize import resize, scaled_to
from ganloom.recipes.singan.settings import Design, SinGANSettings

Size = tuple[int, int]  # height, width


class Levels(Section):
    design: Design
    sizes: list[tuple[PositiveInt, PositiveInt]]
    ratio: float
    """The true size of each level over the next."""

    @classmethod
    def plan(cls, photo: Size, settings: SinGANSettings) -> Self:
        design, min_side, nominal = settings.model.design, settings.pyramid.min_side, settings.pyramid.ratio
        longer = settings.size or min(settings.pyramid.max_size, max(photo))
        if design == "fast" and not settings.size:  # a panorama keeps enough rows to learn from
            longer = max(longer, min(max(photo), round(min_side * max(photo) / min(photo))))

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
        return cls.between(design, min_side, finest, max(1, count))

    @classmethod
    def between(cls, design: Design, min_side: int, finest: Size, steps: int) -> Self:
        ratio = (min_side / min(finest)) ** (1 / steps)
        # Rounded first, so that 25.000000000000004 does not become 26.
        sizes = [
            [math.ceil(round(side * ratio**down, 9)) for side in finest] for down in range(steps, -1, -1)
        ]
        return cls(design=design, sizes=[(height, width) for height, width in sizes], ratio=ratio)

    def stretched_to(self, finest: Size) -> list[Size]:
        """Every level's size for a picture that ends at `finest`."""
        height, width = self.sizes[-1]
        return [(math.ceil(h * finest[0] / height), math.ceil(w * finest[1] / width)) for h, w in self.sizes]

    def shrink(self, pictures: Tensor, level: int) -> Tensor:
        """From the finest size to a level's."""
        return self._resample(pictures, self.sizes[level], self.ratio ** (len(self.sizes) - 1 - level))

    def enlarge(self, pictures: Tensor, size: Size) -> Tensor:
        """The paper's ↑: from one level to the next, which has `size`."""
        return self._resample(pictures, size, 1 / self.ratio)

    def _resample(self, pictures: Tensor, size: Size, scale: float) -> Tensor:
        if self.design == "reference":
            return F.interpolate(pictures, size, mode="bilinear", align_corners=True)
        pictures = pictures.clamp(-1, 1)
        if self.design == "fast":
            return resize(pictures, size).clamp_(-1, 1)
        # Official weights were trained on inputs cut to 8 bits, and have learned to undo its bias.
        truncated = ((pictures + 1) * 127.5 + 1e-4).floor() / 127.5 - 1
        return resize(truncated, size, scale).clamp_(-1, 1)
