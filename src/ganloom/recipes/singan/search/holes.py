"""A layout for the cells of a hole, from the rest of the picture."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ganloom.recipes.singan.search.seams import SEAM_FLOOR

REACH = 4  # cells around the one being filled that are compared, and filled with it
VERTICAL_COST, REUSE_COST = 0.3, 0.03  # of a move by the whole height, and of each repeat of a cell
JITTER = 0.1  # the log-normal noise on the costs, through which the seed matters


def filled_layout(cells: NDArray, hole: NDArray, guess_weight: float, rng: np.random.Generator) -> NDArray:
    """Flat indices into `cells`, of which none is in the `hole`, where `cells` holds only a guess.

    This is exemplar-based inpainting (Criminisi, Pérez and Toyama, 2004): the hole is filled from its edge
    inwards, each time with the part of the picture whose surroundings fit best.
    """
    own, features = np.arange(hole.size).reshape(hole.shape), cells.reshape(hole.size, -1)
    if hole.all():
        return own
    outside, empty, window = -2, -1, (2 * REACH + 1,) * 2
    layout = np.pad(np.where(hole, empty, own), REACH, constant_values=outside)
    windows = sliding_window_view(layout, window, writeable=True)  # views, which see the filling go on
    guesses = sliding_window_view(np.pad(own, REACH, "edge"), window)
    offers, surroundings, rows = windows[~hole], features[guesses[~hole]], np.nonzero(~hole)[0]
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
        wanted = features[np.where(is_known, windows[y, x], guesses[y, x])]
        weights, offered = nearness * (is_known + guess_weight * is_empty), offers[:, is_empty]
        costs = (np.square(surroundings - wanted).sum(3) * weights).sum((1, 2)) / weights.sum()
        reuse = (uses[offered] * (offered >= 0)).mean(1)
        costs += VERTICAL_COST * np.square((rows - y) / len(hole)) + REUSE_COST * reuse
        # Without this, a step of one cell would always win, and leave streaks.
        costs = (costs + SEAM_FLOOR) / np.sqrt((offered >= 0).mean(1))
        best = offered[(costs * rng.lognormal(0, JITTER, len(costs))).argmin()]
        windows[y, x][is_empty] = np.maximum(best, empty)
        uses[best[best >= 0]] += 1
        rank(tuple(slice(max(0, middle - 2 * REACH), middle + 2 * REACH + 1) for middle in (y, x)))
    return layout[REACH:-REACH, REACH:-REACH].copy()
