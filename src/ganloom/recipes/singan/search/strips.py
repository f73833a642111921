"""Splicing a layout from upright strips of another, along minimum-error boundary cuts, as in
image quilting (Efros and Freeman, 2001).

`features` (cells, features) describes each cell that a layout can name. Two differ by 1 on average.
"""

import math

import numpy as np
from numpy.typing import NDArray

PIECE = 0.35  # of the source's width: the width of a strip
REACH = 24  # columns to each side of its aim where a strip may start
WANDER = 3  # columns that a seam may stray from a straight line
PULL = 1.0  # the cost of a strip that lies the whole width from its aim
BEYOND = 0.5  # the cost of a seam on or past the source's edge, where objects are cut already
WINDOW = np.arange(-WANDER, WANDER + 1)


def spliced(
    layout: NDArray, features: NDArray, length: int, shuffle: float, wraps: bool, rng: np.random.Generator
) -> NDArray:
    """`length` columns from those of `layout`. At a `shuffle` of 0 they stay in order."""
    rows, available = layout.shape
    if length == available and not shuffle and not wraps:
        return layout
    count = min(length, max(2, math.ceil(length / (PIECE * available))))
    edges = np.arange(count + 1) * length / count
    edges[1:-1] += rng.uniform(-0.25, 0.25, count - 1) * (length / count - 1)
    edges = edges.round().astype(int)
    widths, picture = np.diff(edges), features[layout]

    options, pulls = _options(edges, available, shuffle, rng)
    if wraps:  # the chain is closed by fixing its first strip, and repeating that one at its end
        options[0] = rng.choice(options[0, pulls[0] <= np.quantile(pulls[0], 0.3)])
        options, pulls = np.vstack([options, options[:1]]), np.vstack([pulls, pulls[:1]])
    starts = _cheapest_chain(picture, options, pulls, widths)

    columns = np.tile(np.repeat(starts[:count] - edges[:-1], widths) + np.arange(length), (rows, 1))
    for strip in range(1, len(starts)):
        end, places = starts[strip - 1] + widths[strip - 1], edges[strip] + WINDOW
        seam = cheapest_path(_differences(picture, end[None], starts[strip, None])[0, 0])
        joined = np.where(seam[:, None] > WINDOW + WANDER, end, starts[strip]) + WINDOW
        is_inside = wraps | ((places >= 0) & (places < length))
        columns[:, places[is_inside] % length] = joined[:, is_inside]
    if wraps:  # the edge then falls inside a strip, and not on a seam
        columns = np.roll(columns, -(widths[0] // 2), axis=1)
    return np.take_along_axis(layout, columns.clip(0, available - 1), axis=1)


def _options(
    edges: NDArray, available: int, shuffle: float, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """The source columns where each strip may start, (strips, options), and the cost of each.

    The strips aim to go through the source from a random column on, and round again, to use all of it.
    """
    widths, length = np.diff(edges), edges[-1]
    stride = 1 if shuffle and length > available else available / length
    middles = stride * (edges[:-1] + widths / 2) + shuffle * available * rng.uniform(-1, 1)
    aims, reach = middles % available - widths / 2, min(REACH, available // 2)
    options = aims.round().astype(int)[:, None] + np.arange(-reach, reach + 1)
    options = options.clip(0, np.maximum(0, available - widths)[:, None])
    pulls = PULL * np.abs(options - aims[:, None]) / available
    moved = rng.integers(len(widths))  # or the source as it is, which has no seam at all, would often win
    pulls[moved] += shuffle * (np.abs(options[moved] - edges[moved]) < shuffle * available / 4)
    return options, pulls


def _cheapest_chain(picture: NDArray, options: NDArray, pulls: NDArray, widths: NDArray) -> NDArray:
    """One option per strip, by Viterbi's algorithm."""
    totals, choices = pulls[0], []
    for strip in range(1, len(options)):
        differences = _differences(picture, options[strip - 1] + widths[strip - 1], options[strip])
        costs = totals[:, None] + path_costs(differences)[-1].min(-1) / len(picture)
        totals = costs.min(0) + pulls[strip]
        choices.append(costs.argmin(0))
    chosen = [totals.argmin()]
    for choice in reversed(choices):
        chosen.append(choice[chosen[-1]])
    return options[np.arange(len(options)), chosen[::-1]]


def _differences(picture: NDArray, ends: NDArray, starts: NDArray) -> NDArray:
    """(ends, starts, rows, window): between what lies around each of those columns."""
    last, left, right = picture.shape[1] - 1, ends[:, None] + WINDOW, starts[:, None] + WINDOW
    ours, theirs = (picture[:, columns.clip(0, last)].swapaxes(1, 2) for columns in (left, right))
    squares = np.square(ours).sum(3)[..., None] + np.square(theirs).sum(3)[:, :, None]
    differences = (squares - 2 * ours @ theirs.swapaxes(2, 3)).transpose(2, 3, 0, 1)
    is_beyond = ((left < 0) | (left >= last))[:, None] | (right < 0) | (right >= last)
    return differences + BEYOND * (is_beyond & (ends[:, None] != starts)[..., None])[:, :, None]


def path_costs(costs: NDArray, turning: float = 0) -> list[NDArray]:
    """For `costs` (..., steps, places): at each step, the least sum along a path that ends at each place.

    A path moves by at most one place in a step, which costs `turning`.
    """
    totals = [costs[..., 0, :]]
    for step in range(1, costs.shape[-2]):
        last, least = totals[-1] + turning, totals[-1].copy()
        np.minimum(least[..., 1:], last[..., :-1], out=least[..., 1:])
        np.minimum(least[..., :-1], last[..., 1:], out=least[..., :-1])
        totals.append(least + costs[..., step, :])
    return totals


def cheapest_path(costs: NDArray, turning: float = 0) -> NDArray:
    """Its place at each step, for `costs` (steps, places)."""
    *earlier, last = path_costs(costs, turning)
    path = [int(last.argmin())]
    for totals in reversed(earlier):
        low = max(0, path[-1] - 1)
        near = totals[low : path[-1] + 2] + turning
        near[path[-1] - low] = totals[path[-1]]
        path.append(low + int(near.argmin()))
    return np.array(path[::-1])
