"""Interpolating, mixing and varying styles w."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

FEWEST_NEIGHBOURS = 64


def catmull_rom_loop(stop: Callable[[int], Tensor], stops: int, frames: int) -> Iterator[Tensor]:
    """Points on the closed Catmull-Rom spline through `stop(0)`, `stop(1)` and so on."""
    for number in range(frames):
        index, remainder = divmod(number * stops, frames)
        t = remainder / frames
        weights = (-t * (1 - t) ** 2, 2 - 5 * t**2 + 3 * t**3, t + 4 * t**2 - 3 * t**3, -(t**2) * (1 - t))
        parts = [weight / 2 * stop((index + n - 1) % stops) for n, weight in enumerate(weights)]
        yield torch.stack(parts).sum(0)


def mixing_grid(rows: Sequence[Tensor], columns: Sequence[Tensor], cut: int) -> Iterator[Tensor]:
    """Row by row, without the empty corner. The layers before `cut` take the row's styles."""
    yield from columns
    for coarse in rows:
        yield from (torch.cat([coarse[:cut], fine[cut:]]) for fine in (coarse, *columns))


def variations(style: Tensor, others: Tensor, amount: float, rng: torch.Generator) -> Callable[[int], Tensor]:
    """By number. Each lies `amount` of the way to one of `others`; the less, the nearer that one is."""
    count = max(FEWEST_NEIGHBOURS, round(amount**3 * len(others)))
    near = (others - style).norm(dim=1).argsort()[:count]
    goals = others[near[torch.randperm(len(near), generator=rng).to(near.device)]]

    def variation(number: int) -> Tensor:
        laps, place = divmod(number, len(goals))  # later laps aim between the goals, so that none repeats
        return style.lerp(goals[place].lerp(goals[(place + 1) % len(goals)], laps / (laps + 1)), amount)

    return variation
