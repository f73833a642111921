"""New layouts for the coarsest level's noise.

The coarsest generator is convolutional and turns the fixed noise z* into the photo, so moving a region of z*
moves what grows from it. A layout says, for each cell of a new noise map, which cell of z* to take.
This is NumPy, because its many small operations take several times longer in torch.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ganloom.recipes.singan.pyramid import Size

MOST_COPIES = 5  # at variety 1, for a canvas of the training size
CANDIDATES = 400  # considered for each copy
RADII = (0.27, 0.72)  # of a copied ellipse, as shares of the shorter side
LEAST_SHIFT = 0.25  # of the shorter side; a nudge has the best seams, and makes nothing new
PIECE = 0.6  # of a side: the parts that keep their scale when the canvas has another size
SEAM_FLOOR = 0.08  # of the photo's variance; without it, covering sky with sky would always win

# A candidate is judged at a few points (y, x) of the unit disc: around its rim, then on a spiral inside it.
_RIM_POINTS = 40
_turns = np.arange(_RIM_POINTS)
_probes = np.concatenate(
    [np.exp(2j * np.pi * _turns / _RIM_POINTS), np.sqrt(_turns / _RIM_POINTS) * np.exp(2.4j * _turns)]
)
_PROBES = np.stack([_probes.imag, _probes.real])[:, None]  # (2, 1, points)


def draw_layout(photo: NDArray, size: Size, variety: float, rng: np.random.Generator) -> NDArray:
    """Flat indices (height, width) into the coarsest level. `photo` is that level, (channels, h, w)."""
    height, width = photo.shape[-2:]
    # Rows stay in order, which keeps sky above ground. Columns wander, so that wide pictures do not stutter.
    layout = _stretch(height, size[0], 0, rng)[:, None] * width + _stretch(width, size[1], 0.3, rng)
    copies = MOST_COPIES * variety * max(1, layout.size / (height * width))
    for _ in range(int(copies + rng.random())):
        _copy_region(layout, photo, rng)
    return layout


def _stretch(available: int, length: int, wander: float, rng: np.random.Generator) -> NDArray:
    """`length` indices that run from 0 to `available` in unscaled pieces, which repeat or skip some."""
    if length == available:
        return np.arange(length)
    pieces = np.array_split(np.arange(length), max(2, math.ceil(length / (PIECE * available))))
    sources = np.linspace(0, 1, len(pieces))
    sources[1:-1] += rng.normal(0, wander, len(pieces) - 2)
    sources = np.abs(sources - 2 * np.round(sources / 2))  # reflected into 0..1
    starts = sources * [available - len(piece) for piece in pieces]
    return np.concatenate(
        [int(start) + np.arange(len(piece)) for start, piece in zip(starts, pieces, strict=True)]
    )


def _copy_region(layout: NDArray, photo: NDArray, rng: np.random.Generator) -> None:
    """Cover an ellipse with one that differs inside and agrees along the rim: whole objects, not halves."""
    shape = (2, CANDIDATES, 1)  # y and x of each candidate
    canvas, original = np.reshape(layout.shape, (2, 1, 1)), np.reshape(photo.shape[1:], (2, 1, 1))
    radii = rng.uniform(*RADII, shape) * original.min()
    centres = rng.random(shape) * canvas
    shifts = (rng.random(shape) * canvas - centres) * np.minimum(1, original / canvas)
    shifts[0] *= rng.random(shape[1:])  # long vertical moves are rarely plausible
    shifts = shifts.astype(int)
    lowest, highest = np.maximum(0, -shifts), canvas - 1 - np.maximum(0, shifts)  # keeps both on the canvas

    probes = (centres + radii * _PROBES).astype(int).clip(lowest, highest)  # (2, candidates, points)
    colours = photo.reshape(len(photo), -1)
    here, there = (colours.take(layout[y, x], axis=1) for y, x in (probes, probes + shifts))
    difference = np.square(here - there).mean(0)
    seam, inside = difference[:, :_RIM_POINTS].mean(1), difference[:, _RIM_POINTS:].mean(1)
    change = inside * (np.ptp(probes, axis=2) + 1).prod(0)
    change *= np.hypot(*shifts)[:, 0] >= LEAST_SHIFT * original.min()
    best = np.argmax(np.sqrt(change) / (seam + SEAM_FLOOR * colours.var() + 1e-8))

    (top, left), (bottom, right) = probes[:, best].min(1), probes[:, best].max(1)
    box = np.mgrid[top : bottom + 1, left : right + 1].reshape(2, -1)
    region = box[:, np.square((box - centres[:, best]) / radii[:, best]).sum(0) < 1]
    layout[tuple(region)] = layout[tuple(region + shifts[:, best])]
