"""The photo at its own resolution, and the limit on what is drawn."""

import math
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.media.pictures import PictureLike, opaque, read_picture
from ganloom.media.resize import size_of
from ganloom.recipes.singan.arguments import MOST_PIXELS
from ganloom.recipes.singan.pyramid import Size
from ganloom.recipes.singan.stacks.base import Stack

OTHER_PHOTO = 0.08  # a mean difference in −1..1, far above what resizing and saving do


def original_of(photo: PictureLike | None, runs_own: Path | None) -> PictureLike:
    if photo is not None:
        return photo
    if not (runs_own and runs_own.is_file()):
        where = f"is no longer at {runs_own}" if runs_own else "is not in a model file"
        raise InputError(f"The full-size photo {where}. Give it with --photo.")
    return runs_own


def read_original(stack: Stack, photo: PictureLike) -> Tensor:
    """The training photo at its own size, or another copy of it."""
    original = read_picture(photo, stack.spec.value_scale)
    require_drawable(size_of(original))
    if stack.spec.has_photo and not _is_trained_on(stack, original):
        name = photo if isinstance(photo, str | Path) else "That picture"
        raise InputError(f"{name} is not the photo that this model learned. Give that one as --photo.")
    return original


def _is_trained_on(stack: Stack, original: Tensor) -> bool:
    (rows, columns), (height, width) = stack.sizes[-1], size_of(original)
    tolerance = 0.02 + 1 / min(rows, columns, height, width)
    if stack.pyramid.keeps_aspect and not math.isclose(rows * width, columns * height, rel_tol=tolerance):
        return False
    ours, theirs = (F.adaptive_avg_pool2d(opaque(x, 1), 16) for x in (stack.photo[0].cpu(), original))
    return bool((ours - theirs).abs().mean() <= OTHER_PHOTO)


def require_drawable(size: Size) -> None:
    if size[0] * size[1] > MOST_PIXELS:
        raise InputError(f"{size[1]}×{size[0]} is past the limit of {MOST_PIXELS:,} pixels. Ask for less.")
