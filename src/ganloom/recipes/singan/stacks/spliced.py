"""The spliced stack: level 0 starts from the photo's own coarsest level, in a new layout.

At a ratio of 0.5, a move by whole cells there is a move by whole blocks at every finer level. So the
generators draw a moved object as well as they have learned to draw it in its own place.
"""

import torch
from torch import Tensor

from ganloom.media.flow import sides_of, warp
from ganloom.media.resize import NO_WRAP, Wrap, resize, size_of
from ganloom.recipes.singan.networks import BlockGenerator, Generator, unpad
from ganloom.recipes.singan.pyramid import AlignedPyramid, Size
from ganloom.recipes.singan.search.pasting import pasted, pasted_finer
from ganloom.recipes.singan.stacks.base import Spec, Stack

FIRST_NOISE = 0.02  # σ_0
SEAM_WEIGHT = 0.1  # of the reconstruction, in the cells on both sides of a seam
FLOW_SPACING = 3  # cells between the control points of an animation's warp
FLOW_GAIN = 1.5  # cells that they move per unit of noise


class SplicedStack(Stack):
    """Here level 0's "noise" is the picture u_0, and z* is the photo's coarsest level."""

    pyramid_type = AlignedPyramid
    border = BlockGenerator.border
    is_shift_sensitive = True

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.fixed_noise = self.padded(self.photo.new_zeros(1, spec.channels, *self.sizes[0]))
        self.noise_scales[0] = FIRST_NOISE

    def new_generator(self, width: int) -> Generator:
        return BlockGenerator(self.spec.channels, width)

    def learn_from(self, photo: Tensor) -> None:
        super().learn_from(photo)
        self.fixed_noise.copy_(self.padded(self.pyramid.shrink(self.photo, 0)))

    def noise_channels(self, level: int) -> int:
        """One map serves all colours, since separate ones leave coloured speckle."""
        return 1

    def rearranged(
        self, size: Size, variety: float, rng: torch.Generator | None, count: int = 1, wrap: Wrap = NO_WRAP
    ) -> Tensor:
        layouts = self.layouts(size, variety, rng, count, wrap)
        cells, correction, _ = pasted(unpad(self.fixed_noise, self.border)[0], layouts, wrap)
        return self.padded(cells + correction)

    def blend(self, rearranged: Tensor, fresh: Tensor, variety: float) -> Tensor:
        return rearranged + FIRST_NOISE * fresh

    def perturbed(self, offset: Tensor) -> Tensor:
        """Noise added to a picture would only flicker, so it is used as a smooth displacement field."""
        height, width = size = size_of(offset)
        points = max(2, height // FLOW_SPACING), max(2, width // FLOW_SPACING)
        noise = offset.flatten()[: 2 * points[0] * points[1]].view(1, 2, *points)
        cells = FLOW_GAIN * resize(noise, size).flip(1)  # the noise's first map moves things down
        return warp(self.fixed_noise, cells / sides_of(cells))

    def first_input(self, noise: Tensor) -> tuple[Tensor, None]:
        return unpad(noise, self.border), None

    def pairs(self, level: int, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """u_n of `count` samples, x_n in the same layouts, and the weight of each of its pixels.

        The first of several has the photo's own layout.
        """
        size, first = self.sizes[level], self.sizes[0]
        layouts = self.layouts(first, self.spec.variety, None, count, NO_WRAP)
        if count > 1:
            layouts[0] = torch.arange(layouts[0].numel()).view(first)
        cells, correction, at_seam = pasted(unpad(self.fixed_noise, self.border)[0], layouts)
        start = self.blend(self.padded(cells + correction), self.normal(0, first, None, count), 0)
        coarse = self.input_to(level, lambda n: self.normal(n, self.sizes[n], None, count) if n else start)
        scale = self.pyramid.ratio**-level
        target = pasted_finer(self.pyramid.shrink(self.photo, level)[0], layouts, scale)
        weight = 1 - (1 - SEAM_WEIGHT) * resize(at_seam, size, scale).clamp(0, 1)
        return coarse, target + resize(correction, size, scale), weight
