"""Super-resolution with the finest generator. Pictures are (channels, height, width)."""

import math

import torch
from torch import Tensor

from ganloom.media.resize import Wrap, resize, size_of
from ganloom.recipes.singan.pyramid import Size
from ganloom.recipes.singan.stacks.base import Stack

SEAMLESS = 1.5  # the most that a tile's opposite edges differ, beside neighbouring rows or columns there


def wrap_of(picture: Tensor) -> Wrap:
    """Whether it tiles along each axis."""

    def tiles(axis: int) -> bool:
        steps = (picture - picture.roll(1, axis)).abs().transpose(0, axis).mean((1, 2))
        return len(steps) > 4 and bool(steps[0] <= SEAMLESS * steps[[1, 2, -2, -1]].max())

    return tiles(1), tiles(2)


def upscale(stack: Stack, picture: Tensor, size: Size, detail: float, rng: torch.Generator) -> Tensor:
    """Enlarge in steps of about the pyramid's ratio, letting the finest level add detail after each."""
    finest, (height, width) = int(stack.levels_begun) - 1, size_of(picture)
    factor = size[0] / height
    count = max(1, round(math.log(factor) / -math.log(stack.pyramid.ratio)))
    result, wrap = picture[None], wrap_of(picture)
    for step in range(1, count + 1):
        grown = factor ** (step / count)
        step_size = size if step == count else (round(height * grown), round(width * grown))
        smooth = resize(result, step_size, wrap=wrap).clamp(-1, 1)
        result = smooth.lerp(stack.refine(finest, smooth, stack.normal(finest, step_size, rng), wrap), detail)
        # Back-projection: invented detail must shrink back to the picture that was given.
        for _ in range(2):
            result += resize(picture - resize(result, (height, width), wrap=wrap), step_size, wrap=wrap)
    return result[0].clamp(-1, 1)
