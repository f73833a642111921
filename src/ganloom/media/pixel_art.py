"""Pixel art: its palette, and resizing that keeps its pixels whole. Pictures with alpha lie on white."""

from collections.abc import Iterable
from typing import Annotated, TypeAlias

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from ganloom.media.pictures import lifted_from_white, opaque, split_alpha, to_bytes
from ganloom.media.resize import size_of

LARGEST_PALETTE = 1024
RARITY = 0.002  # the squared distance in −1..1 that a pixel goes further for a colour e times as common
ROUNDS = 4

Palette: TypeAlias = Annotated[
    list[Annotated[int, Field(ge=0, le=0xFFFFFF)]], Field(max_length=LARGEST_PALETTE)
]
"""Colours as 0xRRGGBB."""


def colours_in(picture: Tensor) -> NDArray:
    """Of each pixel that is more solid than clear, as in a `Palette`."""
    colour, opacity = split_alpha(picture)
    red, green, blue = to_bytes(opaque(colour, 3))[:, opacity[0] > 0.5].int().numpy()
    return red << 16 | green << 8 | blue


def palette_of(pictures: Iterable[Tensor]) -> Palette:
    """Of too many colours, the most used one among similar ones stands for them."""
    used = [np.unique(colours_in(lifted_from_white(picture))) for picture in pictures]
    colours, counts = np.unique(np.concatenate(used), return_counts=True)
    if len(colours) > LARGEST_PALETTE:
        colours = colours[np.argsort(-counts, kind="stable")]
        colours = colours[np.unique(colours & 0xE0E0E0, return_index=True)[1]]
    return colours.tolist()


def in_palette(picture: Tensor, palette: Palette) -> Tensor:
    """With hard alpha, and few of the palette's colours, as one sprite has.

    Each pixel takes a near colour that many others take too (entropy-constrained quantisation).
    """
    colour, opacity = split_alpha(lifted_from_white(picture.cpu()).clamp(-1, 1))
    is_solid, packed = opacity[0] > 0.5, torch.tensor(palette)[:, None]
    colours = (packed >> torch.tensor([16, 8, 0]) & 255)[:, : len(colour)] / 127.5 - 1
    distances = torch.cdist(colour[:, is_solid].T, colours).square()
    chosen = distances.argmin(1)
    for _ in range(ROUNDS):
        chosen = (distances - RARITY * chosen.bincount(minlength=len(colours)).log()).argmin(1)
    result = torch.ones_like(picture, device="cpu")
    result[: len(colour), is_solid] = colours[chosen].T
    result[len(colour) :, ~is_solid] = -1
    return result.to(picture.device)


def by_whole_factor(picture: Tensor, side: int, longest: int = 0) -> Tensor:
    """Enlarged as far as fits that longer side, or thinned out to about that.

    Given the `longest` side in its set, it takes the same factor as the others.
    """
    own = max(longest, *size_of(picture))
    if side >= own:
        return picture.repeat_interleave(side // own, -2).repeat_interleave(side // own, -1)
    step = round(own / side)
    top, left = (min(step, length) // 2 for length in size_of(picture))
    return picture[..., top::step, left::step]


def on_grid(picture: Tensor, size: tuple[int, int], longest: int = 0) -> Tensor:
    """In the middle of a clear or white canvas of `size`."""
    picture = by_whole_factor(picture, max(size), longest)
    rows, columns = (ours - theirs for ours, theirs in zip(size, size_of(picture), strict=True))
    margins = columns // 2, columns - columns // 2, rows // 2, rows - rows // 2
    return torch.cat([F.pad(picture[:3], margins, value=1), F.pad(picture[3:], margins, value=-1)])
