"""Animation from one photo: a random walk in the noise, and carrying its motion over to a sharper picture."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ganloom.recipes.singan.stacks.base import Stack

RETURN_RATE = 0.1  # α: how strongly an animation is pulled back to the photo in each frame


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
