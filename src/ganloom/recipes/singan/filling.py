"""Drawing what a picture lacks: under a mask, or past its edges. Pictures are (channels, height, width).

The gap gets a layout, the generators draw that, and the patch search adds the picture's own detail.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

from ganloom.media.pictures import opaque, split_alpha
from ganloom.media.resize import continued, resize, size_of
from ganloom.recipes.singan import seams
from ganloom.recipes.singan.detail import Detail, shrunken_mask, spread
from ganloom.recipes.singan.pasting import pasted
from ganloom.recipes.singan.stack import Stack

Margins = Sequence[int]  # pixels at the left, right, top and bottom

MIRRORED_CELLS = 2
REACH = 4  # cells around the one being filled that are compared, and filled with it
SPREAD_GUESS, MIRROR_GUESS = 0.1, 0.5  # the weight of a cell that is still to be filled, beside a known one
CLIMB, REUSE, CHANCE = 0.3, 0.03, 0.1  # costs of a move by the whole height and of each repeat; their spread


def inpaint(stack: Stack, picture: Tensor, hole: Tensor, rng: torch.Generator) -> Tensor:
    """`picture` is taken to show about as much as the photo does."""
    trained, size = stack.sizes[-1], size_of(picture)
    if abs(math.log(size[0] * trained[1] / size[1] / trained[0])) > 0.02:
        scale = math.sqrt(math.prod(trained) / math.prod(size))
        trained = math.ceil(scale * size[0]), math.ceil(scale * size[1])
    small, small_hole = resize(spread(picture, ~hole), trained), shrunken_mask(hole, trained)
    looks = torch.from_numpy(seams.describe(small[None], stack.levels)).permute(2, 0, 1)
    # A smooth guess would attract smooth parts, so it is the cells' roughness, too, that is spread.
    cells = spread(looks, ~shrunken_mask(small_hole.cpu(), size_of(looks))).permute(1, 2, 0).numpy()
    guide = _completed(stack, small, small_hole, cells, SPREAD_GUESS, rng)
    return Detail(picture, trained, hole).added_to(guide, size, rng, around=(picture, hole))


def extend(stack: Stack, photo: Tensor, margins: Margins, rng: torch.Generator) -> Tensor:
    """The photo's edge cuts through things that it shows nowhere else, so only its mirror image can continue
    it without a line. That serves for the first cells, and as a guess beyond them."""
    trained, cell = stack.sizes[-1], round(stack.levels.cell)
    growth = [photo.shape[axis] / trained[axis] for axis in (-1, -1, -2, -2)]
    small = [round(margin / factor) for margin, factor in zip(margins, growth, strict=True)]
    # Whole cells are added, so that the generators meet the photo as they learned it. The excess is cut off.
    whole = [cell * math.ceil(margin / cell) for margin in small]
    mirrored = [MIRRORED_CELLS * cell * (margin > 0) for margin in margins]

    shrunk = resize(photo, trained)
    guess, kept = _mirrored(shrunk, whole), _mirrored(shrunk, mirrored)
    hole = _hole_around(kept, [drawn - part for drawn, part in zip(whole, mirrored, strict=True)])
    guide = _completed(stack, guess, hole, seams.describe(guess[None], stack.levels), MIRROR_GUESS, rng)
    guide = F.pad(guide, [wanted - drawn for wanted, drawn in zip(small, whole, strict=True)])

    source = _mirrored(photo, [round(part * factor) for part, factor in zip(mirrored, growth, strict=True)])
    picture = F.pad(photo, margins)
    around = picture, _hole_around(photo, margins)
    return Detail(source, size_of(kept)).added_to(guide, size_of(picture), rng, around=around)


def _mirrored(picture: Tensor, margins: Margins) -> Tensor:
    left, right, top, bottom = margins
    return continued(picture, (top + picture.shape[1] + bottom, left + picture.shape[2] + right), (top, left))


def _hole_around(picture: Tensor, margins: Margins) -> Tensor:
    return F.pad(torch.zeros_like(picture[:1]), margins, value=1) > 0


def _completed(
    stack: Stack, picture: Tensor, hole: Tensor, cells: NDArray, trust: float, rng: torch.Generator
) -> Tensor:
    """At the training scale, with a first guess in the hole. The channels need not be the model's."""
    sizes = stack.levels.stretched_to(size_of(picture))
    layout = _filled_layout(
        cells, shrunken_mask(hole, sizes[0])[0].cpu().numpy(), trust, seams.numpy_generator(rng)
    )
    coarsest = stack.levels.shrink(picture[None], 0)[0]
    rough, correction, _ = pasted(coarsest, torch.from_numpy(layout)[None].to(picture.device))
    rough += correction
    start = opaque(split_alpha(rough[0])[0], stack.spec.channels)[None]
    drawn = stack.climb(stack.fresh_noise(sizes, 1, rng), sizes, 1, start)[0]
    for size in sizes[1:]:
        rough = stack.levels.enlarge(rough, size)
    colours = split_alpha(rough[0])[0]  # a view, to which the generators' change is added
    colours += opaque(drawn - opaque(colours, stack.spec.channels), len(colours))
    return torch.where(hole, rough[0], picture)


def _filled_layout(cells: NDArray, hole: NDArray, trust: float, rng: np.random.Generator) -> NDArray:
    """Flat indices into `cells`, of which none is in the `hole`, where `cells` holds only a guess.

    It is filled from its edge inwards, each time with the part of the picture whose surroundings fit best
    (Criminisi, Pérez and Toyama, 2004).
    """
    own, looks = np.arange(hole.size).reshape(hole.shape), cells.reshape(hole.size, -1)
    if hole.all():
        return own
    outside, empty, window = -2, -1, (2 * REACH + 1,) * 2
    layout = np.pad(np.where(hole, empty, own), REACH, constant_values=outside)
    windows = sliding_window_view(layout, window, writeable=True)  # views, which see the filling go on
    guesses = sliding_window_view(np.pad(own, REACH, "edge"), window)
    offers, surroundings, rows = windows[~hole], looks[guesses[~hole]], np.nonzero(~hole)[0]
    nearness = 1 / (2 + np.square(np.indices(window) - REACH).sum(0))
    uses = np.zeros(hole.size)
    priorities = np.zeros(hole.shape)  # how much is known round each empty cell

    def rank(area: tuple[slice, ...]) -> None:
        known = ((windows[area] >= 0) * nearness).sum((2, 3))
        priorities[area] = known * (windows[area][..., REACH, REACH] == empty)

    rank(np.s_[:, :])
    while priorities.any():
        y, x = divmod(int(priorities.argmax()), hole.shape[1])
        is_known, is_empty = windows[y, x] >= 0, windows[y, x] == empty
        wanted = looks[np.where(is_known, windows[y, x], guesses[y, x])]
        weights, offered = nearness * (is_known + trust * is_empty), offers[:, is_empty]
        costs = (np.square(surroundings - wanted).sum(3) * weights).sum((1, 2)) / weights.sum()
        costs += CLIMB * np.square((rows - y) / len(hole)) + REUSE * (uses[offered] * (offered >= 0)).mean(1)
        # Without this, a step of one cell would always win, and leave streaks.
        costs = (costs + seams.SEAM_FLOOR) / np.sqrt((offered >= 0).mean(1))
        best = offered[(costs * rng.lognormal(0, CHANCE, len(costs))).argmin()]
        windows[y, x][is_empty] = np.maximum(best, empty)
        uses[best[best >= 0]] += 1
        rank(tuple(slice(max(0, middle - 2 * REACH), middle + 2 * REACH + 1) for middle in (y, x)))
    return layout[REACH:-REACH, REACH:-REACH].copy()
