"""Refusing data that has nothing to learn from or to score against. Pictures here are in 0..255.

Each check stops at the first sign of variety, so on sound data it reads little more than two pictures.
"""

from collections.abc import Iterable

import torch.nn.functional as F
from torch import Tensor

from ganloom.base.errors import InputError

ROUNDING = 2  # levels by which saving and resizing alone can change a pixel
CODEC_NOISE = 6  # levels by which a codec changes a patch of 3×3 pixels between two key frames of one picture


def require_content(name: object, picture: Tensor) -> None:
    """For (channels, height, width)."""
    if _is_blank(picture):
        raise InputError(f"{name} is blank: all of it has one colour. Give a picture that shows something.")


def require_different(name: object, examples: Iterable[Tensor], noun: str = "picture") -> None:
    """For pictures, or spectrograms, of one shape."""
    rest, count = iter(examples), 1
    if (first := next(rest, None)) is None:
        return
    for example in rest:
        if (example.float() - first).abs().max() > ROUNDING:
            return
        count += 1
    if count > 1:
        state = "blank, in the same colour" if noun == "picture" and _is_blank(first) else "the same"
        raise InputError(
            f"All {count:,} {noun}s of {name} are {state}, so they have no variety to learn or to "
            f"compare with. Give {noun}s that differ."
        )


def require_motion(name: object, clips: Iterable[Iterable[Tensor]]) -> None:
    """For clips as their frames (channels, height, width). One that moves is enough."""
    for frames in map(iter, clips):
        first = next(frames).float()
        if any(_largest_change(first, frame) > CODEC_NOISE for frame in frames):
            return
    raise InputError(
        f"Nothing moves in {name}: every clip shows one still picture. Give clips in which something moves."
    )


def _is_blank(picture: Tensor) -> bool:
    return bool((picture.amax((-2, -1)) - picture.amin((-2, -1))).max() <= ROUNDING)


def _largest_change(before: Tensor, after: Tensor) -> float:
    patch = min(3, *before.shape[1:])
    return float(F.avg_pool2d((after - before)[None], patch, stride=1).abs().max())
