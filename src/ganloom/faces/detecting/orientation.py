"""Faces that lie on their side or upside down.

A detector often finds such a face, but puts an upright face's landmarks on it. True landmarks are steady:
the detector finds them again in the crop that they give. Any other face is looked at from every side.
"""

import cmath
import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.faces.data.templates import template_points
from ganloom.faces.detecting.finder import Face, Finder, non_max_suppression
from ganloom.faces.detecting.second_look import (
    are_plausible,
    as_complex,
    levelled,
    look,
    surroundings,
    tilt_of,
)

UPRIGHT = 25  # degrees of tilt within which a detector knows a face's way up
TURNS, FINALISTS = 8, 3
STEADY = 0.04  # of the crop's side: how far landmarks may move when their own crop is looked at
LIKELY = 0.95  # of a detector's `sure` score
MAJORITY = 0.65


def upright_faces(finder: Finder, photo: Tensor, smallest: float, smallest_turned: float) -> list[Face]:
    """With landmarks that align them upright. A face whose way up cannot be told is left out.

    Unless one is clearly upright, the picture is also searched on its sides and on its head.
    """
    found, faces, has_upright = _detected(finder, photo, smallest), [], False
    clear = _clear(finder, photo, found)
    for index, face in enumerate(found):
        settled, is_known = (face, True) if index in clear else _looked_again(finder, photo, face)
        if settled:
            faces.append(settled)
            is_as_found = abs(tilt_of(face)) <= 40 and _angle_between(face, settled) <= 10
            has_upright |= is_known and is_as_found and face.score >= LIKELY * finder.sure
    if has_upright:
        return levelled(finder, photo, _distinct(faces))
    # Once one turned face is known, the others are worth a search at full detail.
    is_turned = any(abs(tilt_of(face)) > 2 * UPRIGHT for face in faces)
    more = _in_turned(finder, photo, smallest if is_turned else smallest_turned)
    if more and not is_turned and smallest < smallest_turned:
        more += _in_turned(finder, photo, smallest)
    return levelled(finder, photo, _distinct(faces + more))


def _detected(finder: Finder, photo: Tensor, smallest: float) -> list[Face]:
    return [face for face in finder.detect(photo, smallest) if are_plausible(face.landmarks / face.size)]


def _clear(finder: Finder, photo: Tensor, faces: list[Face]) -> set[int]:
    """Those that are sure, upright and steady, by index. Most are, so this takes one look at all of them."""
    sure = [n for n, face in enumerate(faces) if face.score >= finder.sure and abs(tilt_of(face)) <= UPRIGHT]
    if not sure:
        return set()
    parts = {n: surroundings(photo, faces[n], finder.crop_side) for n in sure}
    guesses = [(as_complex(faces[n].landmarks) - corner) * zoom for n, (_, corner, zoom) in parts.items()]
    *_, moves = look(finder, [part for part, *_ in parts.values()], torch.stack(guesses))
    return {n for n, move in zip(sure, moves, strict=True) if move <= STEADY}


def _in_turned(finder: Finder, photo: Tensor, smallest: float) -> list[Face]:
    height, width = photo.shape[1:]
    scale = min(1, 40 / smallest)  # turning a large photo costs more than searching it
    size = (max(1, round(height * scale)), max(1, round(width * scale)))
    whole = photo[None].contiguous(memory_format=torch.channels_last)
    small = F.interpolate(whole, size, mode="bilinear", antialias=True)[0]
    faces, back = [], torch.tensor([width / size[1], height / size[0]])
    for turns, origin in ((1, size[1]), (2, complex(size[1], size[0])), (3, 1j * size[0])):
        for face in _detected(finder, small.rot90(turns, (1, 2)), smallest * scale):
            points = as_complex(torch.cat([face.box.view(2, 2), face.landmarks])) * 1j**turns + origin
            points = torch.view_as_real(points) * back
            faces.append(Face(points[:2].sort(0).values.flatten(), points[2:], face.score))
    likely = [face for face in _distinct(faces) if face.score >= LIKELY * finder.sure]
    looked = (_looked_again(finder, photo, face) for face in likely)
    return [face for face, is_known in looked if face and is_known]


def _looked_again(finder: Finder, photo: Tensor, face: Face) -> tuple[Face | None, bool]:
    """The face itself, a better one or none; and whether the looks agree on its way up."""
    near, corner, zoom = surroundings(photo, face, finder.crop_side)
    template, middle = template_points("arcface")[0], as_complex(face.box.view(2, 2)).mean()
    first = (as_complex(face.landmarks) - corner) * zoom
    side = cmath.rect(1.15 * face.size * zoom, math.radians(tilt_of(face)))
    guesses = [first] + [
        (template - (0.5 + 0.5j)) * side * cmath.rect(1, math.tau * turn / TURNS) + (middle - corner) * zoom
        for turn in range(1, TURNS)
    ]
    scores, points, _ = look(finder, [near] * TURNS, torch.stack(guesses))
    points = points[[0, *(1 + scores[1:].topk(FINALISTS).indices).tolist()]]
    for _ in range(2):
        scores, points, moves = look(finder, [near] * len(points), points)
    options = [
        Face(face.box, torch.view_as_real(own / zoom + corner), score)
        for own, score in zip(points, scores.tolist(), strict=True)
    ]
    weights = scores**8 / (moves + 0.01)
    best = options[index := int(weights.argmax())]
    votes = weights[[_angle_between(option, best) <= UPRIGHT for option in options]].sum()
    is_known = bool(
        best.score >= LIKELY * finder.sure and moves[index] <= STEADY and votes >= MAJORITY * weights.sum()
    )
    tilt, difference = abs(tilt_of(face)), _angle_between(face, best)
    if is_known:  # a detector understates a tilt, but does not take a tilted face for a level one
        is_confirmed = tilt <= UPRIGHT and difference <= (35 if tilt <= 10 else 10)
        return face if is_confirmed else best, True
    # A blurred or half-hidden face is doubtful from every side. It stands unless another side is preferred.
    is_unopposed = best.score < LIKELY * finder.sure and face.score >= LIKELY * finder.sure
    stands = tilt <= UPRIGHT and (is_unopposed or difference <= (45 if tilt <= 10 else UPRIGHT))
    return face if stands else None, False


def _distinct(faces: list[Face]) -> list[Face]:
    if len(faces) < 2:
        return faces
    boxes, scores = torch.stack([face.box for face in faces]), torch.tensor([face.score for face in faces])
    return [faces[index] for index in non_max_suppression(boxes, scores, 0.7, of_smaller=True)]


def _angle_between(one: Face, other: Face) -> float:
    return abs((tilt_of(one) - tilt_of(other) + 180) % 360 - 180)
