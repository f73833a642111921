"""Masks as people make them: white on black, strokes on a transparent ground, or a hole erased in a photo."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.media.pictures import PictureLike, opaque, read_picture, split_alpha
from ganloom.media.resize import scaled_to, size_of

COMPARED_SIDE = 128  # pixels, at most, at which a mask is compared with the photo
SAVING = 0.02  # a mean difference in −1..1 that saving and resizing can make
ALIKE = 0.7  # a correlation that survives a change of brightness, contrast or colour


def read_mask(mask: PictureLike, size: tuple[int, int], photo: Tensor) -> Tensor:
    """Booleans (1, height, width) at the mask's own size, which must have the shape of `size`.

    They mark its light part or, if it has transparency, its opaque part. Where that is `photo` itself, at any
    size, they mark the hole.
    """
    content, name = read_picture(mask), f"The mask {mask}" if isinstance(mask, str | Path) else "The mask"
    colour, opacity = split_alpha(content)
    if opacity.min() < 1 and _shows(photo, colour, opacity):
        values = 1 - opacity
    else:
        values = opacity if opacity.min() < 0.5 else (colour.amax(0, keepdim=True) + 1) / 2
    if values.max() == 0 or 0.5 > values.max() == values.min():
        raise InputError(f"{name} is empty. Paint the changed area white on black.")
    if not _is_scaled_copy(size_of(content), size):
        raise InputError(
            f"{name} is {content.shape[2]}×{content.shape[1]}, but the picture is {size[1]}×{size[0]}, "
            "which is another shape. Paint the mask over that picture."
        )
    return values > values.max() / 2


def _is_scaled_copy(first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Each side of the smaller may have been rounded by up to a pixel."""
    return abs(first[0] * second[1] - first[1] * second[0]) < max(sum(first), sum(second))


def _shows(photo: Tensor, colour: Tensor, opacity: Tensor) -> bool:
    """Whether the opaque part is the photo, and not paint that happens to have its colour there."""
    size = scaled_to(size_of(colour), min(COMPARED_SIDE, max(size_of(colour)), max(size_of(photo))))
    is_solid = F.adaptive_avg_pool2d(opacity, size) > 0.999
    ours, theirs = (F.adaptive_avg_pool2d(opaque(x, 1), size)[is_solid] for x in (colour, photo))
    if len(ours) < 2:
        return False
    difference = (ours - theirs).abs().mean()
    if (opacity > 0.5).float().mean() > 0.5:
        return bool(difference < SAVING or torch.stack([ours, theirs]).corrcoef()[0, 1] > ALIKE)
    # Flat paint differs from the photo by at least the photo's own deviation there.
    return bool(difference < 0.5 * (theirs - theirs.median()).abs().mean())
