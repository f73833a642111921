"""Choosing the pieces of a panorama: runs of columns that join well and repeat little.

The material is a scene with its mirror image to the right of it, so column c is the mirror of column −1 − c.
Cut c lies to the left of column c. This is the search of video textures (Schödl et al., 2000), along x.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ganloom.recipes.singan.search.strips import path_costs

SIDE = 2  # columns to each side of a cut that are compared, and that a scene must have there
RISE = 0.18  # the most that a line is moved up or down to meet another, as a share of the height
BENDING, RISING = (
    0.03,
    0.02,
)  # the costs of a row's shift that differs from the last row's, and of the largest
JOIN = 0.03  # the cost of the best joins
SHORTEST = 0.22  # of the scene's width: a piece
REPEAT, MIRRORED = 0.8, 0.6  # the cost of showing a whole scene again; how much its mirror image counts
# A turn into the mirror image costs most if it leaves nothing out, and nothing past this share of the width.
SYMMETRY, GAP = 1.0, 0.2


class Piece(NamedTuple):
    start: int
    end: int


def shift_costs(differences: NDArray) -> NDArray:
    """For (..., rows, shifts) from −n to n. The top and bottom rows stay, so a picture keeps its edges."""
    rows, count = differences.shape[-2:]
    shifts = np.abs(np.arange(count) - count // 2)
    from_edge = np.minimum(np.arange(rows), np.arange(rows)[::-1])[:, None]
    extra = RISING * np.square(shifts / max(1, count // 2)) + 1e3 * (2 * shifts > from_edge)
    return differences + extra.astype(np.float32)


def windows_at(features: NDArray, cuts: NDArray, width: int) -> NDArray:
    """(rows, cuts, values) round cuts of `features` (rows, columns, values), from the cut's own scene."""
    first = np.minimum(cuts // width, 1) * width
    columns = (cuts[:, None] + np.arange(-SIDE, SIDE)).clip(first[:, None], first[:, None] + width - 1)
    return features[:, columns].reshape(len(features), len(cuts), -1) / np.float32(np.sqrt(2 * SIDE))


class Chains:
    """`features` is (rows, columns, values) of the material, in which two cells differ by 1 on average."""

    def __init__(self, features: NDArray) -> None:
        self.width = width = features.shape[1] // 2
        self.columns = columns = np.arange(2 * width)
        self.shortest = max(1, round(SHORTEST * min(width, 2 * len(features))))
        self.rarity = np.pad(_rarity(features[:, :width]), (0, width), "symmetric")

        # From the column that a piece ends with to the one that the next begins with.
        ends = windows_at(features[:, ::-1], columns[::-1], width).reshape(
            len(features), 2 * width, 2 * SIDE, -1
        )
        joins = _mismatches(
            ends[:, :, ::-1].reshape(*ends.shape[:2], -1), windows_at(features, columns, width)
        )
        gaps = np.abs(columns[:, None] + columns + 1 - 2 * width) / (GAP * width)
        is_turn = (columns[:, None] < width) != (columns < width)
        is_stutter = ~is_turn & (np.abs(columns[:, None] + 1 - columns) < GAP * width)
        usual = np.quantile(joins[(gaps >= 1) & ~is_stutter], 0.02)  # which in a texture shows no join
        self.joins = (
            JOIN + (joins - usual).clip(0) + SYMMETRY * (is_turn * (1 - gaps).clip(0) ** 2 + is_stutter)
        )
        self.joins[:, columns % width < SIDE] = np.inf

    def after(
        self,
        last: int | None,
        length: int,
        uses: NDArray,
        jitter: float,
        rng: np.random.Generator,
        wraps: bool = False,
    ) -> list[Piece]:
        """Pieces of `length` columns in all, which follow the column `last`, or begin anywhere.

        `uses` counts how often each column is shown already. This is Viterbi's algorithm, in which the best
        path to each column also keeps its own counts, and the length of its last piece.
        """
        columns, width = self.columns, self.width
        joins = self.joins * rng.lognormal(0, jitter, self.joins.shape)
        totals = rng.exponential(jitter, 2 * width) if last is None else joins[last].copy()
        totals[(columns % width < SIDE) | (columns % width >= width - SIDE - min(length, self.shortest))] = (
            np.inf
        )
        joins[columns % width >= width - SIDE] = np.inf
        ages, uses, firsts, steps = np.ones(2 * width), np.tile(uses, (2 * width, 1)), columns, []
        for left in range(length - 1, -1, -1):
            shown = uses[columns, columns] + MIRRORED * uses[columns, columns[::-1]]
            repeats = REPEAT * (shown - uses.mean(1) * (1 + MIRRORED) / 2).clip(0) ** 1.5
            totals = totals + self.rarity * repeats / width
            uses[columns, columns] += 1
            if left:
                may_end = (ages >= self.shortest) & (left >= self.shortest / (1 if wraps else 2))
                costs = np.where(may_end[:, None], joins, np.inf)
                costs[:, columns % width >= width - SIDE - min(left, self.shortest)] = np.inf
                costs[columns - 1, columns] = np.where(columns % width, 0, np.inf)
                costs += totals[:, None]
                steps.append(before := costs.argmin(0))
                totals, uses, firsts = costs[before, columns], uses[before], firsts[before]
                ages = np.where(before == columns - 1, ages[before] + 1, 1)
        path = [int((totals + (joins[columns, firsts] if wraps else 0)).argmin())]
        for before in reversed(steps):
            path.append(int(before[path[-1]]))
        runs = np.split(path[::-1], np.flatnonzero(np.diff(path[::-1]) != 1) + 1)
        return [Piece(int(run[0]), int(run[-1]) + 1) for run in runs]


def _mismatches(ends: NDArray, starts: NDArray) -> NDArray:
    """(ends, starts): their mean squared difference, once their rows are aligned (dynamic time warping)."""
    rows, reach = len(ends), max(1, round(RISE * min(len(ends), ends.shape[1] / 2)))
    shifted = starts[(np.arange(rows)[:, None] + np.arange(-reach, reach + 1)).clip(0, rows - 1)]
    squares, found = np.square(shifted).sum(3).transpose(2, 0, 1), []
    for part in np.array_split(ends, 1 + ends.shape[1] * squares.size // 2**23, axis=1):
        products = np.einsum("rev,rnsv->esrn", part, shifted, optimize=True)
        differences = np.square(part).sum(2).T[:, None, :, None] + squares - 2 * products
        found.append(path_costs(shift_costs(differences), BENDING)[-1].min(-1) / rows)
    return np.concatenate(found)


def _rarity(scene: NDArray) -> NDArray:
    """For each column, about 1. It is higher at a landmark, which nothing else in its rows resembles."""
    columns = np.arange(scene.shape[1])
    is_near = np.abs(columns[:, None] - columns) <= len(columns) // 8
    nearest = [(np.square(row[:, None] - row).sum(2) + 1e3 * is_near).min(1) for row in scene]
    oddness = np.square(nearest).mean(0) + 1e-8
    return 0.5 + 0.5 * oddness / oddness.mean()
