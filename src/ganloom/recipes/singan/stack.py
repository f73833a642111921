"""The stack of generators: y_n = u_n + T_n(u_n + σ_n·z_n), where u_n is y_(n−1) enlarged."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from ganloom.config.settings import Section
from ganloom.media.resize import NO_WRAP, Wrap
from ganloom.recipes.singan import ellipses, seams
from ganloom.recipes.singan.networks import (
    BORDER,
    Generator,
    PixelGenerator,
    mirror,
    pad,
    unpad,
    width_at,
    wrapped,
)
from ganloom.recipes.singan.pyramid import Levels, Size

Noise = Callable[[int], Tensor | None]  # a level to its unscaled noise, border included; None for no noise


class Spec(Section):
    levels: Levels
    channels: PositiveInt
    width: PositiveInt
    variety: float = 1
    noisy_border: bool = False
    has_photo: bool = True
    has_reconstruction: bool = True


class Stack(nn.Module):
    """Pictures here are batches (count, channels, height, width). Level 0 is the coarsest."""

    border = BORDER
    photo: Tensor  # at the finest level's size
    fixed_noise: Tensor  # z*, with its border
    noise_scales: Tensor  # σ per level
    levels_begun: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec, self.levels, self.sizes = spec, spec.levels, spec.levels.sizes
        self.generators = nn.ModuleList(map(self.new_generator, range(len(self.sizes))))
        self.register_buffer("photo", torch.zeros(1, spec.channels, *self.sizes[-1]))
        self.register_buffer(
            "fixed_noise", self.bordered(torch.randn(1, *self.noise_shape(0, self.sizes[0])))
        )
        self.register_buffer("noise_scales", torch.ones(len(self.sizes)))
        self.register_buffer("levels_begun", torch.tensor(1))

    def new_generator(self, level: int) -> Generator:
        design = self.levels.design
        return PixelGenerator(self.spec.channels, width_at(level, self.spec.width, design), design)

    def learn_from(self, photo: Tensor) -> None:
        self.photo.copy_(photo)

    def generator(self, level: int) -> Generator:
        generator = self.generators[level]
        assert isinstance(generator, Generator)
        return generator

    def noise_shape(self, level: int, size: Size) -> tuple[int, int, int]:
        """At level 0 one map serves all colours, except in the reference trainer."""
        channels = 1 if level == 0 and self.levels.design != "reference" else self.spec.channels
        return channels, size[0] + 2 * self.border, size[1] + 2 * self.border

    def bordered(self, noise: Tensor) -> Tensor:
        return noise if self.spec.noisy_border else pad(unpad(noise, self.border), self.border)

    def padded(self, coarse: Tensor) -> Tensor:
        """Crops meet the edges too rarely to learn them, so designs with crops make them like the inside."""
        return (pad if self.levels.design in ("official", "reference") else mirror)(coarse, self.border)

    def normal(self, level: int, size: Size, rng: torch.Generator | None, count: int = 1) -> Tensor:
        """Drawn on the CPU, so that a seed gives the same picture on every device."""
        return torch.randn(count, *self.noise_shape(level, size), generator=rng).to(self.photo.device)

    def layouts(
        self, size: Size, variety: float, rng: torch.Generator | None, count: int, wrap: Wrap
    ) -> Tensor:
        """(count, *size): for each cell of a canvas, the flat index of one of the coarsest level's."""
        source = seams.numpy_generator(rng)
        if self.levels.design == "spliced" or any(wrap):
            draw = partial(seams.draw_layout, seams.describe(self.photo, self.levels), wrap=wrap)
        else:
            draw = partial(ellipses.draw_layout, self.levels.shrink(self.photo, 0)[0].cpu().numpy())
        layouts = np.stack([draw(size, variety, source) for _ in range(count)])
        return torch.from_numpy(layouts).to(self.photo.device)

    def rearranged(
        self, size: Size, variety: float, rng: torch.Generator | None, count: int = 1, wrap: Wrap = NO_WRAP
    ) -> Tensor:
        """z* in `count` new layouts of `size`, with a border."""
        if variety == 1:  # it would be drowned in fresh noise
            return self.photo.new_zeros(count, *self.noise_shape(0, size))
        layouts = self.layouts(size, variety, rng, count, wrap)
        noise = pad(unpad(self.fixed_noise[0]).flatten(1)[:, layouts].transpose(0, 1))
        if self.spec.noisy_border:
            border = self.fixed_noise if size == self.sizes[0] else self.normal(0, size, rng, count)
            noise += border - pad(unpad(border))
        return noise

    def blend(self, rearranged: Tensor, fresh: Tensor, variety: float) -> Tensor:
        """Level 0's noise, still of unit variance."""
        return math.sqrt(1 - variety**6) * rearranged + variety**3 * fresh

    def stirred(self, offset: Tensor) -> Tensor:
        """z*, moved by `offset`, which is shaped like level 0's noise."""
        return self.fixed_noise + offset

    def first_input(self, noise: Tensor) -> tuple[Tensor, Tensor | None]:
        """u_0 and z_0 from level 0's noise."""
        return unpad(noise).new_zeros(noise.shape[0], self.spec.channels, *unpad(noise).shape[2:]), noise

    def reconstruction_noise(self, level: int) -> Tensor | None:
        return self.fixed_noise if level == 0 else None

    def fresh_noise(
        self,
        sizes: Sequence[Size],
        variety: float,
        rng: torch.Generator | None,
        count: int = 1,
        wrap: Wrap = NO_WRAP,
    ) -> Noise:
        def noise(level: int) -> Tensor:
            fresh = self.normal(level, sizes[level], rng, count)
            if level:
                return fresh
            return self.blend(self.rearranged(sizes[0], variety, rng, count, wrap), fresh, variety)

        return noise

    @torch.no_grad()
    def refine(self, level: int, coarse: Tensor, noise: Tensor | None, wrap: Wrap = NO_WRAP) -> Tensor:
        """y_n from u_n."""
        padded = self.padded(coarse)
        if noise is not None:
            padded.addcmul_(self.bordered(noise), self.noise_scales[level])
        return self.generator(level).in_tiles(wrapped(padded, self.border, wrap)).add_(coarse)

    def climb(
        self,
        noise: Noise,
        sizes: Sequence[Size],
        start: int = 0,
        pictures: Tensor | None = None,
        wrap: Wrap = NO_WRAP,
    ) -> Tensor:
        """Run levels from `start` to the last of `sizes`. `pictures` stands for the level below `start`."""
        for level in range(start, len(sizes)):
            level_noise = noise(level)
            if pictures is None:
                assert level_noise is not None
                pictures, level_noise = self.first_input(level_noise)
            else:
                pictures = self.levels.enlarge(pictures, sizes[level], wrap)
            if level < self.levels_begun:  # an unfinished run's later levels only enlarge
                pictures = self.refine(level, pictures, level_noise, wrap)
        assert pictures is not None
        return pictures

    def input_to(self, level: int, noise: Noise) -> Tensor:
        """u_n at the training size."""
        if level == 0:
            first = noise(0)
            assert first is not None
            return self.first_input(first)[0]
        return self.levels.enlarge(self.climb(noise, self.sizes[:level]), self.sizes[level])
