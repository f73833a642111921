"""The stack of generators: y_n = u_n + T_n(u_n + σ_n·z_n), where u_n is y_(n−1) enlarged."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from ganloom.config.settings import Section
from ganloom.recipes.singan.layout import draw_layout
from ganloom.recipes.singan.networks import BORDER, Generator, mirror, pad, unpad, width_at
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

    photo: Tensor  # at the finest level's size
    fixed_noise: Tensor  # z*, with its border
    noise_scales: Tensor  # σ per level
    levels_begun: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec, self.levels, self.sizes = spec, spec.levels, spec.levels.sizes
        design = spec.levels.design
        self.generators = nn.ModuleList(
            Generator(spec.channels, width_at(level, spec.width, design), design)
            for level in range(len(self.sizes))
        )
        self.register_buffer("photo", torch.zeros(1, spec.channels, *self.sizes[-1]))
        self.register_buffer(
            "fixed_noise", self.bordered(torch.randn(1, *self.noise_shape(0, self.sizes[0])))
        )
        self.register_buffer("noise_scales", torch.ones(len(self.sizes)))
        self.register_buffer("levels_begun", torch.tensor(1))

    def generator(self, level: int) -> Generator:
        generator = self.generators[level]
        assert isinstance(generator, Generator)
        return generator

    def noise_shape(self, level: int, size: Size) -> tuple[int, int, int]:
        """At level 0 one map serves all colours, except in the reference trainer."""
        channels = 1 if level == 0 and self.levels.design != "reference" else self.spec.channels
        return channels, size[0] + 2 * BORDER, size[1] + 2 * BORDER

    def bordered(self, noise: Tensor) -> Tensor:
        return noise if self.spec.noisy_border else pad(unpad(noise))

    def padded(self, coarse: Tensor) -> Tensor:
        """Crops meet the edges too rarely to learn them, so the fast design makes them like the inside."""
        return mirror(coarse) if self.levels.design == "fast" else pad(coarse)

    def normal(self, level: int, size: Size, random: torch.Generator | None, count: int = 1) -> Tensor:
        """Drawn on the CPU, so that a seed gives the same picture on every device."""
        return torch.randn(count, *self.noise_shape(level, size), generator=random).to(self.photo.device)

    def rearranged(
        self, size: Size, variety: float, random: torch.Generator | None, count: int = 1
    ) -> Tensor:
        """z* in `count` new layouts of `size`, with a border."""
        if variety == 1:  # it would be drowned in fresh noise
            return self.photo.new_zeros(count, *self.noise_shape(0, size))
        photo = self.levels.shrink(self.photo, 0)[0].cpu().numpy()
        source = np.random.default_rng(int(torch.randint(2**62, (), generator=random)))
        layouts = torch.from_numpy(
            np.stack([draw_layout(photo, size, variety, source) for _ in range(count)])
        )
        noise = pad(unpad(self.fixed_noise[0]).flatten(1)[:, layouts.to(self.photo.device)].transpose(0, 1))
        if self.spec.noisy_border:
            border = self.fixed_noise if size == self.sizes[0] else self.normal(0, size, random, count)
            noise += border - pad(unpad(border))
        return noise

    @staticmethod
    def blend(rearranged: Tensor, fresh: Tensor, variety: float) -> Tensor:
        """Level 0's noise, still of unit variance."""
        return math.sqrt(1 - variety**6) * rearranged + variety**3 * fresh

    def reconstruction_noise(self, level: int) -> Tensor | None:
        return self.fixed_noise if level == 0 else None

    def fresh_noise(
        self, sizes: Sequence[Size], variety: float, random: torch.Generator | None, count: int = 1
    ) -> Noise:
        def noise(level: int) -> Tensor:
            fresh = self.normal(level, sizes[level], random, count)
            return (
                fresh
                if level
                else self.blend(self.rearranged(sizes[0], variety, random, count), fresh, variety)
            )

        return noise

    @torch.no_grad()
    def refine(self, level: int, coarse: Tensor, noise: Tensor | None) -> Tensor:
        """y_n from u_n."""
        padded = self.padded(coarse)
        if noise is not None:
            padded.addcmul_(self.bordered(noise), self.noise_scales[level])
        return self.generator(level).in_tiles(padded).add_(coarse)

    def climb(
        self, noise: Noise, sizes: Sequence[Size], start: int = 0, pictures: Tensor | None = None
    ) -> Tensor:
        """Run levels from `start` to the last of `sizes`. `pictures` stands for the level below `start`."""
        for level in range(start, len(sizes)):
            level_noise = noise(level)
            if pictures is None:
                assert level_noise is not None
                pictures = self.photo.new_zeros(len(level_noise), self.spec.channels, *sizes[0])
            else:
                pictures = self.levels.enlarge(pictures, sizes[level])
            if level < self.levels_begun:  # an unfinished run's later levels only enlarge
                pictures = self.refine(level, pictures, level_noise)
        assert pictures is not None
        return pictures

    def input_to(self, level: int, noise: Noise) -> Tensor:
        """u_n at the training size."""
        if level == 0:
            return self.photo.new_zeros(1, self.spec.channels, *self.sizes[0])
        return self.levels.enlarge(self.climb(noise, self.sizes[:level]), self.sizes[level])
