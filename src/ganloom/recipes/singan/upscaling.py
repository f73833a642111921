"""Super-resolution with the finest generator. Pictures are (channels, height, width)."""

import math

import torch
from torch import Tensor

from ganloom.media.resize import resize, size_of
from ganloom.recipes.singan.pyramid import Size
from ganloom.recipes.singan.stacks.base import Stack


def upscale(stack: Stack, picture: Tensor, size: Size, detail: float, rng: torch.Generator) -> Tensor:
    """Enlarge in steps of about the pyramid's ratio, letting the finest level add detail after each."""
    finest, (height, width) = int(stack.levels_begun) - 1, size_of(picture)
    factor = size[0] / height
    count = max(1, round(math.log(factor) / -math.log(stack.pyramid.ratio)))
    result = picture[None]
    for step in range(1, count + 1):
        grown = factor ** (step / count)
        step_size = size if step == count else (round(height * grown), round(width * grown))
        smooth = resize(result, step_size).clamp(-1, 1)
        result = smooth.lerp(stack.refine(finest, smooth, stack.normal(finest, step_size, rng)), detail)
        # Back-projection: invented detail must shrink back to the picture that was given.
        for _ in range(2):
            result += resize(picture - resize(result, (height, width)), step_size)
    return result[0].clamp(-1, 1)
