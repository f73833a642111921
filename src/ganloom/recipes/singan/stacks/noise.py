"""The stacks whose coarsest level grows from noise, as in the paper."""

import math
from functools import partial

import torch
from torch import Tensor

from ganloom.media.resize import NO_WRAP, Wrap
from ganloom.recipes.singan.networks import (
    Generator,
    NormFreeGenerator,
    PublishedGenerator,
    dcgan_init,
    pad,
    unpad,
)
from ganloom.recipes.singan.pyramid import FittedPyramid, PublishedPyramid, Size, SquarePyramid
from ganloom.recipes.singan.search import ellipses
from ganloom.recipes.singan.stacks.base import LayoutSearch, Stack


class NoiseStack(Stack):
    """At a variety of 1, level 0's noise is fresh. Below that, it is mixed with z* in a new layout."""

    def noise_channels(self, level: int) -> int:
        """At level 0, one map serves all colours."""
        return self.spec.channels if level else 1

    def layout_search(self, wrap: Wrap) -> LayoutSearch:
        if any(wrap):  # which only the search for seams can do
            return super().layout_search(wrap)
        return partial(ellipses.draw_layout, self.pyramid.shrink(self.photo, 0)[0].cpu().numpy())

    def rearranged(
        self, size: Size, variety: float, rng: torch.Generator | None, count: int = 1, wrap: Wrap = NO_WRAP
    ) -> Tensor:
        if variety == 1:  # `blend` gives it no weight
            return self.photo.new_zeros(count, *self.noise_shape(0, size))
        layouts = self.layouts(size, variety, rng, count, wrap)
        noise = pad(unpad(self.fixed_noise[0]).flatten(1)[:, layouts].transpose(0, 1))
        if self.spec.noisy_border:
            border = self.fixed_noise if size == self.sizes[0] else self.normal(0, size, rng, count)
            noise += border - pad(unpad(border))
        return noise

    def blend(self, rearranged: Tensor, fresh: Tensor, variety: float) -> Tensor:
        """The result still has unit variance."""
        return math.sqrt(1 - variety**6) * rearranged + variety**3 * fresh

    def perturbed(self, offset: Tensor) -> Tensor:
        return self.fixed_noise + offset

    def first_input(self, noise: Tensor) -> tuple[Tensor, Tensor | None]:
        return unpad(noise).new_zeros(noise.shape[0], self.spec.channels, *unpad(noise).shape[2:]), noise

    def inherit_fixed_noise(self, source: Stack) -> None:
        if source.fixed_noise.shape == self.fixed_noise.shape:
            self.fixed_noise.copy_(self.bordered(source.fixed_noise))


class PublishedStack(NoiseStack):
    pyramid_type = PublishedPyramid

    def new_generator(self, width: int) -> Generator:
        return PublishedGenerator(self.spec.channels, width).apply(dcgan_init)

    def widening(self, level: int) -> int:
        """The channels double every four levels, but only twice."""
        return 2 ** min(level // 4, 2)

    def padded(self, coarse: Tensor) -> Tensor:
        return pad(coarse, self.border)


class ReferenceStack(NoiseStack):
    pyramid_type = SquarePyramid

    def new_generator(self, width: int) -> Generator:
        return PublishedGenerator(self.spec.channels, width)

    def widening(self, level: int) -> int:
        return 2 ** (level // 4)

    def noise_channels(self, level: int) -> int:
        return self.spec.channels

    def padded(self, coarse: Tensor) -> Tensor:
        return pad(coarse, self.border)


class FastStack(NoiseStack):
    pyramid_type = FittedPyramid

    def new_generator(self, width: int) -> Generator:
        return NormFreeGenerator(self.spec.channels, width)
