"""Animation from one photo: a random walk in the noise, and carrying its motion over to a sharper picture."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ganloom.media.flow import gaussian_blur, optical_flow, warp
from ganloom.media.resize import resize, size_of
from ganloom.recipes.singan.stacks.base import Stack

RETURN_RATE = 0.1  # α: how strongly an animation is pulled back to the photo in each frame
FLOW_AREA = 256**2  # pixels, at most, of the copies on which a motion is found
SMOOTHING = 4  # the σ, in their pixels, of the blur that keeps the generators' flicker out of it


def random_walk(
    stack: Stack, frames: int, amount: float, smoothness: float, start_level: int, rng: torch.Generator
) -> Iterator[Tensor]:
    """Frames from a walk with momentum around the reconstruction's noise. `amount` scales the paper's."""
    levels = range(len(stack.sizes))
    offsets = [torch.zeros_like(stack.normal(n, stack.sizes[n], rng)) for n in levels]  # from the anchors
    velocities = [0.05 * stack.normal(n, stack.sizes[n], rng) for n in levels]

    # Finer levels draw texture from noise, so they get some that holds still.
    anchors = [stack.normal(n, stack.sizes[n], rng) for n in levels[1:]]

    def noise(level: int) -> Tensor:
        return amount * offsets[level] + anchors[level - 1] if level else stack.perturbed(amount * offsets[0])

    for _ in range(frames):
        yield stack.forward_pyramid(noise, stack.sizes)[0].clamp(-1, 1)
        for n in levels[start_level:]:
            push = smoothness * velocities[n] + (1 - smoothness) * stack.normal(n, stack.sizes[n], rng)
            moved = (1 - RETURN_RATE) * (offsets[n] + push)
            offsets[n], velocities[n] = moved, moved - offsets[n]


def moved_like(photo: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """`photo`, changed as its small version `before` was to `after`. All are (channels, height, width).

    It is warped by their optical flow, so its detail moves and does not flicker. Of the rest of the change,
    it takes only the low frequencies.
    """
    scale = min(1, math.sqrt(FLOW_AREA / before[0].numel()))
    height, width = (math.ceil(scale * side) for side in size_of(before))
    before, after = (resize(picture[None], (height, width)) for picture in (before, after))
    flow = gaussian_blur(optical_flow(after, before, window=2, damping=0.003), SMOOTHING)
    rest, size = gaussian_blur(after - warp(before, flow), SMOOTHING), size_of(photo)
    return (warp(photo[None], resize(flow, size)) + resize(rest, size))[0].clamp_(-1, 1)
