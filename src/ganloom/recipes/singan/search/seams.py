"""Layouts that are cut along the cheapest seams, so that a cut goes round an object and not through it.

A layout says, for each cell of a canvas, which cell of the photo's coarsest level to take. It is first
spliced from strips of the photo, and then some regions are covered with others. `cells` describes how each
cell of the photo features: (height, width, features), scaled so that two cells differ by 1 on average.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ganloom.media.resize import NO_WRAP, Wrap, size_of
from ganloom.recipes.singan.pyramid import Pyramid, Size
from ganloom.recipes.singan.search.strips import cheapest_path, path_costs, spliced

ROUGHNESS = 12  # its weight beside colour
COPIES = 4  # at variety 1, for a canvas of the photo's size
CANDIDATES = 96  # considered for each copy
VERTICAL_REACH = 0.3  # the most that a copy moves up or down, as a share of the height
SEAM_FLOOR = 0.02  # without it, covering sky with sky would always win
BALANCE = 8.0  # the cost of moving the mean features away from the photo's
WORST_COPY = 0.08  # a copy that costs more would cut an object, and is left out

# A copy's outline is the cheapest way round this grid: (y and x, 1, rays, radii).
ANGLES, RADII = np.arange(24) * np.pi / 12, np.linspace(0.35, 1, 8)
POLAR_GRID = np.stack([np.sin(ANGLES), np.cos(ANGLES)])[:, None, :, None] * RADII


def numpy_generator(rng: torch.Generator | None) -> np.random.Generator:
    return np.random.default_rng(int(torch.randint(2**62, (), generator=rng)))


def cell_features(photo: Tensor, pyramid: Pyramid) -> NDArray:
    """`cells`: each one's four quarters, and how rough the photo (1, channels, height, width) is in it."""
    photo, (height, width) = photo.cpu(), pyramid.stretched_to(size_of(photo))[0]
    quarters = F.pixel_unshuffle(pyramid.half_cells(photo, (height, width)), 2)
    roughness = F.adaptive_avg_pool2d(roughness_of(photo[0]), (height, width))
    return normalised(torch.cat([quarters[0], ROUGHNESS * roughness]))


def roughness_of(picture: Tensor) -> Tensor:
    """(2, height, width): its steps in brightness, down and across."""
    grey = picture.mean(0, keepdim=True)
    return torch.cat([grey.diff(dim=axis, prepend=grey.narrow(axis, 0, 1)).abs() for axis in (1, 2)])


def normalised(features: Tensor) -> NDArray:
    """From (features, height, width) to `cells`."""
    cells = features.permute(1, 2, 0)
    cells = cells - cells.mean((0, 1))
    return (cells / (2 * cells.square().sum(2).mean() + 1e-8).sqrt()).contiguous().numpy()


def draw_layout(
    cells: NDArray, size: Size, variety: float, rng: np.random.Generator, wrap: Wrap = NO_WRAP
) -> NDArray:
    """Flat indices (height, width) into `cells`. Along an axis that wraps, the last cell meets the first."""
    height, width = cells.shape[:2]
    features, layout = cells.reshape(height * width, -1), np.arange(height * width).reshape(height, width)
    # Rows stay in order, which keeps sky above ground.
    layout = spliced(layout.T, features, size[0], 0, wrap[0], rng).T
    layout = spliced(layout, features, size[1], variety, wrap[1], rng)
    for _ in range(int(COPIES * variety * max(1, layout.size / len(features)) + rng.random())):
        _copy_region(layout, features, (height, width), wrap, rng)
    return layout


def _copy_region(
    layout: NDArray, features: NDArray, photo: Size, wrap: Wrap, rng: np.random.Generator
) -> None:
    """Cover a region with a part of the photo that differs inside it and agrees along its outline."""
    shape = (2, CANDIDATES, 1, 1)  # y and x of each candidate
    canvas, bounds = np.reshape(layout.shape, (2, 1, 1, 1)), np.reshape(photo, (2, 1, 1, 1))
    centres, sources = ((rng.random(shape) * sides).astype(int) for sides in (canvas, bounds))
    rows = layout[tuple(centres)] // photo[1]
    sources[0] = rows + (sources[0] - rows) * rng.random(shape[1:]) * VERTICAL_REACH
    scales = rng.uniform(0.3, 0.6, shape) * min(photo)

    def located(offsets: NDArray, which: slice) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """Places on the canvas, the cells that they would take, and whether each of the two exists."""
        places, origins = centres[:, which] + offsets, sources[:, which] + offsets
        places = np.where(np.reshape(wrap, (2, 1, 1, 1)), places % canvas, places)
        on_canvas = ((places >= 0) & (places < canvas)).all(0)
        in_photo = ((origins >= 0) & (origins < bounds)).all(0)
        y, x = origins.clip(0, bounds - 1)
        return places.clip(0, canvas - 1), y * photo[1] + x, on_canvas, in_photo

    # From here on, arrays are (candidates, rays, radii). The inner half of the radii stands for the region.
    places, taken, on_canvas, in_photo = located((scales * POLAR_GRID).round().astype(int), slice(None))
    gains = (features[taken] - features[layout[tuple(places)]]) * on_canvas[..., None]
    differences, inner, areas = np.square(gains).sum(3), len(RADII) // 2, scales.prod(0)[:, 0, 0]
    outlines = (differences + (on_canvas & ~in_photo).cumsum(2)) * RADII
    change = (differences * RADII)[..., :inner].mean((1, 2)) * areas
    # How far the mean features are from the photo's, before and after. A large canvas evens out by itself.
    before = features[layout].sum((0, 1)) / len(features) if layout.size <= 4 * len(features) else np.zeros(1)
    after = before + gains[:, :, :inner].mean((1, 2)) * areas[:, None] / len(features)
    drift = np.square(after).sum(1) - np.square(before).sum()
    costs = path_costs(outlines)[-1].min(-1) / len(ANGLES) + BALANCE * drift.clip(min=0)
    costs += (sources == centres).all(0)[:, 0, 0]  # that would only put the photo back as it was
    best = int(np.argmax(np.sqrt(change) / (costs + SEAM_FLOOR)))
    if costs[best] > WORST_COPY:
        return

    reach = math.ceil(scales[:, best].max())
    box = np.mgrid[-reach : reach + 1, -reach : reach + 1][:, None]
    y, x = box / scales[:, best, None]
    outline = np.interp(np.arctan2(y, x), ANGLES, RADII[cheapest_path(outlines[best])], period=2 * np.pi)
    places, taken, on_canvas, in_photo = located(box, slice(best, best + 1))
    is_inside = (np.hypot(y, x) < outline) & on_canvas & in_photo
    layout[tuple(places[:, is_inside])] = taken[is_inside]
