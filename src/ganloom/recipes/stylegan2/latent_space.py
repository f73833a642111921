"""Interpolating, editing, mixing and varying styles w."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

FEWEST_NEIGHBOURS = 64


def catmull_rom(stop: Callable[[int], Tensor], stops: int, leg: int, t: float) -> Tensor:
    """`t` of the way from `stop(leg)` to the next, on the closed spline through all."""
    weights = (-t * (1 - t) ** 2, 2 - 5 * t**2 + 3 * t**3, t + 4 * t**2 - 3 * t**3, -(t**2) * (1 - t))
    return torch.stack([weight / 2 * stop((leg + n - 1) % stops) for n, weight in enumerate(weights)]).sum(0)


def crossfade(first: Tensor, second: Tensor, t: float) -> Tensor:
    """Between noise maps, at their strength: the plain mean of two is weaker than either."""
    mixed = first.lerp(second, t)
    return mixed * (first.norm().lerp(second.norm(), t) / mixed.norm().clamp(min=1e-12))


def principal_directions(styles: Tensor) -> Tensor:
    """Rows, each one standard deviation long, the longest first (GANSpace; Härkönen et al., 2020)."""
    variances, axes = torch.linalg.eigh(styles.double().T.cov())
    rows = (axes * variances.clamp(min=0).sqrt()).T.flip(0).float()
    return (
        rows * rows.gather(1, rows.abs().argmax(1, keepdim=True)).sign()
    )  # eigh's sign differs between machines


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
