"""Drawing what a picture lacks: under a mask, or past its edges. Pictures are (channels, height, width).

A hole gets a layout, the generators draw that, and the patch search adds the picture's own detail.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ganloom.media.pictures import opaque, split_alpha
from ganloom.media.resize import continued, resize, size_of
from ganloom.recipes.singan.pyramid import Size
from ganloom.recipes.singan.search import seams
from ganloom.recipes.singan.search.detail import Detail, max_pooled_mask, push_pull
from ganloom.recipes.singan.search.holes import filled_layout
from ganloom.recipes.singan.search.panoramas import Panorama
from ganloom.recipes.singan.search.pasting import pasted
from ganloom.recipes.singan.stacks.base import Stack

Margins = Sequence[int]  # pixels at the left, right, top and bottom
Window = tuple[slice, ...]

LEAST_REACH = 16  # pixels at the training scale
SMOOTH_GUESS, MIRROR_GUESS = 0.1, 0.5  # the weight of a cell that is still to be filled, beside a known one


def inpaint(stack: Stack, picture: Tensor, hole: Tensor, rng: torch.Generator) -> Tensor:
    """`picture` is taken to show about as much as the photo does."""
    trained, size = stack.sizes[-1], size_of(picture)
    if abs(math.log(size[0] * trained[1] / size[1] / trained[0])) > 0.02:
        scale = math.sqrt(math.prod(trained) / math.prod(size))
        trained = math.ceil(scale * size[0]), math.ceil(scale * size[1])
    small_hole, result = max_pooled_mask(hole, trained), picture.clone()
    small_window, window = _windows_around(small_hole, size)
    result[window] = push_pull(picture[window], ~hole[window])
    small = resize(result, trained)
    features = torch.from_numpy(seams.cell_features(small[None], stack.pyramid)).permute(2, 0, 1)
    # A smooth guess would attract smooth parts, so the cells' roughness is interpolated too.
    cells = (
        push_pull(features, ~max_pooled_mask(small_hole.cpu(), size_of(features))).permute(1, 2, 0).numpy()
    )
    guide = _completed(stack, small, small_hole, cells, SMOOTH_GUESS, rng)[small_window]
    near, gap = picture[window], hole[window]
    result[window] = Detail(near, size_of(guide), gap).added_to(guide, size_of(near), rng, around=(near, gap))
    return result


def _windows_around(hole: Tensor, size: Size) -> tuple[Window, Window]:
    """The part that lends a hole its fine detail, at the hole's scale and in a picture of `size`."""
    rows, columns = (hole[0].any(axis).nonzero()[:, 0].tolist() or [0] for axis in (1, 0))
    reach = max(LEAST_REACH, 2 * max(rows[-1] - rows[0], columns[-1] - columns[0]))
    small, large = [], []
    for places, side, full in zip((rows, columns), size_of(hole), size, strict=True):
        first, last = max(0, places[0] - reach), min(side, places[-1] + 1 + reach)
        small.append(slice(first, last))
        large.append(slice(first * full // side, -(-last * full // side)))
    return (slice(None), *small), (slice(None), *large)


def extend(stack: Stack, photo: Tensor, margins: Margins, rng: torch.Generator) -> Tensor:
    """Above and below, the margins are filled like holes. To the sides go pieces of the photo."""
    trained = stack.sizes[-1]
    growth = [photo.shape[axis] / trained[axis] for axis in (-1, -1, -2, -2)]
    left, right, top, bottom = (
        round(margin / factor) for margin, factor in zip(margins, growth, strict=True)
    )
    guide = resize(photo, trained)
    if top or bottom:
        guide = _taller(stack, guide, top, bottom, rng)
    if left or right:
        guide = Panorama(guide).around(left, right, seams.numpy_generator(rng)).to(photo.device)
    around = F.pad(photo, margins), _hole_around(photo, margins)
    return Detail(photo, trained).added_to(guide, size_of(around[0]), rng, around=around, mirrors=True)


def _taller(stack: Stack, picture: Tensor, top: int, bottom: int, rng: torch.Generator) -> Tensor:
    """Whole cells are added, so that the generators meet the photo as they learned it, and then cut off."""
    cell, (height, width) = round(stack.pyramid.cell), size_of(picture)
    above, below = (cell * math.ceil(margin / cell) for margin in (top, bottom))
    guess = continued(picture, (above + height + below, width), (above, 0))
    hole, cells = _hole_around(picture, (0, 0, above, below)), seams.cell_features(guess[None], stack.pyramid)
    return _completed(stack, guess, hole, cells, MIRROR_GUESS, rng).narrow(
        1, above - top, top + height + bottom
    )


def _hole_around(picture: Tensor, margins: Margins) -> Tensor:
    return F.pad(torch.zeros_like(picture[:1]), margins, value=1) > 0


def _completed(
    stack: Stack, picture: Tensor, hole: Tensor, cells: NDArray, guess_weight: float, rng: torch.Generator
) -> Tensor:
    """At the training scale, with a first guess in the hole. The channels need not be the model's."""
    sizes = stack.pyramid.stretched_to(size_of(picture))
    layout = filled_layout(
        cells, max_pooled_mask(hole, sizes[0])[0].cpu().numpy(), guess_weight, seams.numpy_generator(rng)
    )
    coarsest = stack.pyramid.shrink(picture[None], 0)[0]
    rough, correction, _ = pasted(coarsest, torch.from_numpy(layout)[None].to(picture.device))
    rough += correction
    start = opaque(split_alpha(rough[0])[0], stack.spec.channels)[None]
    drawn = stack.forward_pyramid(stack.fresh_noise(sizes, 1, rng), sizes, 1, start)[0]
    for size in sizes[1:]:
        rough = stack.pyramid.enlarge(rough, size)
    colours = split_alpha(rough[0])[0]  # a view, to which the generators' change is added
    colours += opaque(drawn - opaque(colours, stack.spec.channels), len(colours))
    return torch.where(hole, rough[0], picture)
