"""Running a detector again on the crop that a face's landmarks give, and levelling the face that way."""

import cmath
import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.faces.data.templates import template_points
from ganloom.faces.detecting.alignment import Placement
from ganloom.faces.detecting.finder import Face, Finder

FAN = torch.linspace(-15, 15, 6).deg2rad()  # the turns of a crop at which a face is looked at
MOST_ROUNDS, SETTLED = 4, math.radians(2)
LEAST_SHARE = 0.25  # of a face's tilt that a detector reports. YuNet reports about a third.
SEEN = 0.7  # of a detector's `sure` score. Below it, a fan says nothing.


def levelled(finder: Finder, photo: Tensor, faces: list[Face]) -> list[Face]:
    """With landmarks at the faces' true tilt, which detectors understate.

    Each is looked at in a fan of turned crops. The reported tilt falls along a line as the crop turns, and
    the face is level where that crosses zero. The fan moves there until it stays.
    """
    parts = [surroundings(photo, face, finder.crop_side) for face in faces]
    points = [
        (as_complex(face.landmarks) - corner) * zoom
        for face, (_, corner, zoom) in zip(faces, parts, strict=True)
    ]
    moving = list(range(len(faces)))
    for _ in range(MOST_ROUNDS):
        if not moving:
            break
        fans = torch.stack([_turned(points[n], FAN[:, None]) for n in moving])  # (faces, fan, 5)
        scores, found, _ = look(finder, [parts[n][0] for n in moving for _ in FAN], fans.flatten(0, 1))
        is_seen = scores.view(len(fans), -1).mean(1) >= SEEN * finder.sure
        looks, moving = zip(moving, fans, found.view_as(fans), is_seen, strict=True), []
        for n, given, own, _ in filter(lambda one: one[3], looks):
            reported = (_factors(own) / _factors(given)).angle()
            share = (-(reported @ FAN) / (FAN @ FAN)).clamp(LEAST_SHARE, 1)
            turn = reported.mean() / share
            points[n] = _turned(own.mean(0), turn - reported.mean())
            if turn.abs() > SETTLED:
                moving.append(n)
    return [
        replace(face, landmarks=torch.view_as_real(own / zoom + corner))
        for face, own, (_, corner, zoom) in zip(faces, points, parts, strict=True)
    ]


def _turned(points: Tensor, radians: Tensor) -> Tensor:
    return points.mean() + (points - points.mean()) * (1j * radians).exp()


def _factors(sets: Tensor) -> Tensor:
    return torch.tensor([Placement(torch.view_as_real(points), "arcface").factor for points in sets])


def look(finder: Finder, pictures: list[Tensor], guesses: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For the crop that each set of landmarks gives: the score, better landmarks, and how far they moved."""
    places = [Placement(torch.view_as_real(points), "arcface") for points in guesses]
    crops = [place.crop(picture, finder.crop_side) for place, picture in zip(places, pictures, strict=True)]
    scores, shares = finder.look(torch.stack(crops))
    factors, origins = torch.tensor([(place.factor, place.origin) for place in places]).T[..., None]
    is_usable = are_plausible(shares)
    points = (as_complex(shares) * factors + origins).where(is_usable[:, None], guesses)
    moves = ((points - guesses) / factors).abs().mean(1)
    return scores.where(is_usable, 0), points, moves.where(is_usable, 1)


def are_plausible(shares: Tensor) -> Tensor:
    """Where there is no face, landmarks can be anything. These give a crop of about the size looked at."""
    template, points = template_points("arcface"), as_complex(shares)
    wanted, found = template - template.mean(), points - points.mean(-1, keepdim=True)
    scale = found.abs().square().sum(-1) / (wanted * found.conj()).sum(-1).abs()
    return (scale > 0.25) & (scale < 3)


def surroundings(photo: Tensor, face: Face, side: int) -> tuple[Tensor, complex, float]:
    """The part around a face, no finer than crops of `side` need; with its corner and its scale."""
    step = max(1, int(face.size / (1.5 * side)))
    middle = face.box.view(2, 2).mean(0).tolist()
    left, top = (max(0, int(value - 1.2 * face.size)) for value in middle)
    right, bottom = (max(0, int(value + 1.2 * face.size)) for value in middle)
    part = photo[:, top:bottom, left:right]
    return F.avg_pool2d(part, step, ceil_mode=True) if part.numel() else part, complex(left, top), 1 / step


def tilt_of(face: Face) -> float:
    return math.degrees(cmath.phase(Placement(face.landmarks, "arcface").factor))


def as_complex(points: Tensor) -> Tensor:
    return torch.view_as_complex(points.float().contiguous())
