"""The stack of generators: y_n = u_n + T_n(u_n + σ_n·z_n), where u_n is y_(n−1) enlarged (equation 3)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, Literal, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PositiveInt
from torch import Tensor, nn

from ganloom.base.errors import InputError
from ganloom.config.settings import Section
from ganloom.media.resize import NO_WRAP, Wrap
from ganloom.media.scales import Scale
from ganloom.recipes.singan.networks import BORDER, Generator, circular_margin, mirror, pad, unpad
from ganloom.recipes.singan.pyramid import Pyramid, Size
from ganloom.recipes.singan.search import seams

Noise = Callable[[int], Tensor | None]  # a level to its unscaled noise, border included; None for no noise
LayoutSearch = Callable[[Size, float, np.random.Generator], NDArray]  # of a size and a variety
Architecture: TypeAlias = Literal["spliced", "fast", "published", "reference"]


class Spec(Section):
    architecture: Architecture
    """Picks the stack's class. Each is named after the method that trains it."""
    sizes: list[tuple[PositiveInt, PositiveInt]]
    ratio: float
    channels: PositiveInt
    width: PositiveInt
    variety: float = 1
    noisy_border: bool = False
    has_photo: bool = True
    has_reconstruction: bool = True
    value_scale: Scale | None = None
    """Of a photo with more than 8 bits."""


class Stack(nn.Module):
    """Pictures here are batches (count, channels, height, width). Level 0 is the coarsest.

    A subclass supplies the generators, the pyramid, and what level 0 starts from.
    """

    pyramid_type: ClassVar[type[Pyramid]]
    border = BORDER
    is_shift_sensitive = False
    """Whether it is sharp only on the photo's own pixel grid, which an edit or a motion leaves."""
    photo: Tensor  # at the finest level's size
    fixed_noise: Tensor  # z*, with its border
    noise_scales: Tensor  # σ per level
    levels_begun: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec, self.pyramid, self.sizes = spec, self.pyramid_type(spec.sizes, spec.ratio), spec.sizes
        self.generators = nn.ModuleList(
            self.new_generator(spec.width * self.widening(level)) for level in range(len(self.sizes))
        )
        self.register_buffer("photo", torch.zeros(1, spec.channels, *self.sizes[-1]))
        self.register_buffer(
            "fixed_noise", self.bordered(torch.randn(1, *self.noise_shape(0, self.sizes[0])))
        )
        self.register_buffer("noise_scales", torch.ones(len(self.sizes)))
        self.register_buffer("levels_begun", torch.tensor(1))

    def new_generator(self, width: int) -> Generator:
        raise NotImplementedError

    def widening(self, level: int) -> int:
        """A level's channels over the coarsest's."""
        return 1

    def noise_channels(self, level: int) -> int:
        raise NotImplementedError

    def rearranged(
        self, size: Size, variety: float, rng: torch.Generator | None, count: int = 1, wrap: Wrap = NO_WRAP
    ) -> Tensor:
        """z* in `count` new layouts of `size`, with a border."""
        raise NotImplementedError

    def blend(self, rearranged: Tensor, fresh: Tensor, variety: float) -> Tensor:
        """Level 0's noise."""
        raise NotImplementedError

    def perturbed(self, offset: Tensor) -> Tensor:
        """z* for a frame of an animation. `offset` is shaped like level 0's noise."""
        raise NotImplementedError

    def first_input(self, noise: Tensor) -> tuple[Tensor, Tensor | None]:
        """u_0 and z_0 from level 0's noise."""
        raise NotImplementedError

    def learn_from(self, photo: Tensor) -> None:
        self.photo.copy_(photo)

    def inherit_fixed_noise(self, source: "Stack") -> None:
        """For --init-from, where z* is not derived from the photo."""

    def small_photo(self, purpose: str) -> Tensor:
        """(channels, height, width) at the training size, on the CPU."""
        if not self.spec.has_photo:
            raise InputError(
                f"This model was imported without its photo, which {purpose} needs. Import it with --data."
            )
        return self.photo[0].cpu()

    def require_reconstruction(self, purpose: str) -> None:
        if not self.spec.has_reconstruction:
            raise InputError(
                f"The reference trainer's checkpoints lack the fixed noise that {purpose} needs. "
                "Train on the photo with --method reference --init-from this model."
            )

    def generator(self, level: int) -> Generator:
        generator = self.generators[level]
        assert isinstance(generator, Generator)
        return generator

    def noise_shape(self, level: int, size: Size) -> tuple[int, int, int]:
        return self.noise_channels(level), size[0] + 2 * self.border, size[1] + 2 * self.border

    def bordered(self, noise: Tensor) -> Tensor:
        return noise if self.spec.noisy_border else pad(unpad(noise, self.border), self.border)

    def padded(self, coarse: Tensor) -> Tensor:
        """By reflection: crops meet the edges too rarely to learn zero padding."""
        return mirror(coarse, self.border)

    def normal(self, level: int, size: Size, rng: torch.Generator | None, count: int = 1) -> Tensor:
        """Drawn on the CPU, so that a seed gives the same picture on every device."""
        return torch.randn(count, *self.noise_shape(level, size), generator=rng).to(self.photo.device)

    def layout_search(self, wrap: Wrap) -> LayoutSearch:
        return partial(seams.draw_layout, seams.cell_features(self.photo, self.pyramid), wrap=wrap)

    def layouts(
        self, size: Size, variety: float, rng: torch.Generator | None, count: int, wrap: Wrap
    ) -> Tensor:
        """(count, *size): for each cell of a canvas, the flat index of one of the coarsest level's."""
        numpy_rng, search = seams.numpy_generator(rng), self.layout_search(wrap)
        layouts = np.stack([search(size, variety, numpy_rng) for _ in range(count)])
        return torch.from_numpy(layouts).to(self.photo.device)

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
        return self.generator(level).in_tiles(circular_margin(padded, self.border, wrap)).add_(coarse)

    def forward_pyramid(
        self,
        noise: Noise,
        sizes: Sequence[Size],
        start: int = 0,
        pictures: Tensor | None = None,
        wrap: Wrap = NO_WRAP,
        begun: int | None = None,
    ) -> Tensor:
        """Run levels from `start` to the last of `sizes`. `pictures` stands for the level below `start`.

        A caller that knows how many levels have `begun` saves a GPU from waiting for that buffer to be read.
        """
        begun = int(self.levels_begun) if begun is None else begun
        for level in range(start, len(sizes)):
            level_noise = noise(level)
            if pictures is None:
                assert level_noise is not None
                pictures, level_noise = self.first_input(level_noise)
            else:
                pictures = self.pyramid.enlarge(pictures, sizes[level], wrap)
            if level < begun:  # an unfinished run's later levels only enlarge
                pictures = self.refine(level, pictures, level_noise, wrap)
        assert pictures is not None
        return pictures

    def input_to(self, level: int, noise: Noise, begun: int | None = None) -> Tensor:
        """u_n at the training size."""
        if level == 0:
            first = noise(0)
            assert first is not None
            return self.first_input(first)[0]
        below = self.forward_pyramid(noise, self.sizes[:level], begun=begun)
        return self.pyramid.enlarge(below, self.sizes[level])
