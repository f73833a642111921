"""Drawn clips whose truth is known: one shape bounces between four walls at a constant speed."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F

from ganloom.media.pictures import to_pil

SIZE, RADIUS = 32, 4.5  # pixels
REACH = SIZE / 2 - RADIUS - 0.5  # how far a centre gets from the middle of the picture
SPEEDS = 1.2, 2.0  # pixels per frame
COLOURS = torch.tensor([[1.0, 0.2, 0.2], [0.2, 1.0, 0.2], [0.3, 0.4, 1.0]])
# An outline is where the p-norm from the centre is the radius times a factor; a ring also has a hole.
SHAPES = {"disc": (2, 1, 0), "square": (16, 0.9, 0), "diamond": (1, 1.1, 0), "ring": (2, 1, 0.55)}
USUAL, OTHERS = ("disc", "square"), ("diamond", "ring")
AXIS = torch.arange(SIZE) - (SIZE - 1) / 2
PIXELS = torch.stack(torch.meshgrid(AXIS, AXIS, indexing="ij"), dim=2)


def cover(centres, shapes):
    """Opacities (n, SIZE, SIZE), for centres (n, 2) and numbers into SHAPES."""
    power, factor, hole = torch.tensor(list(SHAPES.values()))[shapes].T[..., None, None]
    y, x = ((AXIS - centres[..., None]).abs().clamp(min=0.01) ** power).unbind(1)
    distance = (y[:, :, None] + x[:, None]) ** (1 / power)
    return (RADIUS * factor - distance + 0.5).clamp(0, 1) - (RADIUS * hole - distance).clamp(0, 1)


def draw(centres, shapes, colours):
    """Pictures (n, 3, SIZE, SIZE) in −1..1."""
    return 2 * cover(centres, shapes)[:, None] * COLOURS[colours][..., None, None] - 1


def bouncing(start, velocity, frames):
    """Centres (..., frames, 2): a straight line, folded at the walls."""
    line = start[..., None, :] + torch.arange(frames)[:, None] * velocity[..., None, :]
    return ((line - REACH) % (4 * REACH) - 2 * REACH).abs() - REACH


def clips(count, frames, seed=0, shown=USUAL):
    rng, numbers = torch.Generator().manual_seed(seed), [list(SHAPES).index(shape) for shape in shown]
    for index in range(count):
        y, x, heading, pace = torch.rand(4, generator=rng)
        velocity = torch.view_as_real(
            torch.polar(SPEEDS[0] + pace * (SPEEDS[1] - SPEEDS[0]), 2 * torch.pi * heading)
        )
        centres = bouncing(REACH * (2 * torch.stack([y, x]) - 1), velocity, frames)
        look = numbers[index % len(shown)], index % len(COLOURS)
        yield draw(centres, *(torch.full([frames], n) for n in look))


def random_walks(count, frames):
    """A control: the right speed, and no sense of direction."""
    headings = torch.randn(count, frames, 2, generator=torch.Generator().manual_seed(0))
    steps = sum(SPEEDS) / 2 * F.normalize(headings, dim=2)
    looks = torch.zeros(2, frames, dtype=torch.long)
    return (draw(centres, *looks) for centres in steps.cumsum(1).clamp(-REACH, REACH))


def write_clips(folder: Path, count=96, frames=40):
    for index, clip in enumerate(clips(count, frames)):
        (folder / f"clip{index}").mkdir(parents=True)
        for number, frame in enumerate(clip):
            to_pil(frame).save(folder / f"clip{index}" / f"{number}.png")


class Verdict(NamedTuple):
    keeps_its_look: bool
    """Every frame is near the true drawing of one shape in one colour."""
    has_a_real_speed: bool
    """On average within a tenth of the real range."""
    follows_a_real_path: bool
    """Within 1.5 px, as a root mean square, of a straight line at a constant speed that bounces at walls."""
    bounces: bool
    is_steep: bool
    """It moves more up and down than sideways, as half of the real ones do."""


def judge(clip) -> Verdict:
    weights = ((clip + 1) / 2).amax(1).clamp(0.2, 1) - 0.2
    centres = (weights[..., None] * PIXELS).sum((1, 2)) / weights.sum((1, 2)).clamp(min=1e-6)[:, None]
    looks = torch.cartesian_prod(torch.arange(len(SHAPES)), torch.arange(len(COLOURS)))
    truths = torch.stack([draw(centres, *look[:, None].expand(2, len(clip))) for look in looks])
    errors = (truths - clip).square().sum((2, 3, 4)) / (truths + 1).square().sum((2, 3, 4))
    error, look = errors.min(0)
    speed = centres.diff(dim=0).norm(dim=1).mean()

    # Each axis bounces by itself, so each is fitted by itself, over a grid of starts and velocities.
    tries = torch.cartesian_prod(
        torch.linspace(-REACH, REACH, 89), torch.linspace(-1.1, 1.1, 111) * SPEEDS[1]
    )
    paths = bouncing(*tries.T[..., None], len(clip))
    miss, best = (paths - centres).square().mean(1).min(0)
    turns = paths[best, :, 0].diff().sign().diff()
    return Verdict(
        bool((look == look[0]).all() and error.max() < 0.1),
        is_real(speed),
        bool(miss.sum().sqrt() < 1.5) and is_real(tries[best, 1].norm()),
        bool(turns.any()),
        bool(tries[best, 1].abs().diff() < 0),
    )


def is_real(speed):
    return bool(0.9 * SPEEDS[0] < speed < 1.1 * SPEEDS[1])


def shares(clips: Iterable) -> dict[str, float]:
    verdicts = torch.tensor([judge(clip) for clip in clips])
    return {"all three": float(verdicts[:, :3].all(1).float().mean())} | {
        name.replace("_", " "): float(share)
        for name, share in zip(Verdict._fields, verdicts.float().mean(0), strict=True)
    }
