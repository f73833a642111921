"""Where the cells of a sprite sheet lie: its margin and gap, found from the lines that show nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.media.pictures import to_bytes, with_channels

Pair = tuple[int, int]  # pixels down, and across

NOISE = 12  # levels by which lossy saving may roughen the ground
WIDEST = 64  # pixels of margin or gap that are looked for
SPARE_ROOM, NO_FIT = 2, 9  # doubts


@dataclass(frozen=True)
class Grid:
    tile: Pair
    margin: Pair = (0, 0)
    gap: Pair = (0, 0)

    @property
    def is_plain(self) -> bool:
        return self.margin == self.gap == (0, 0)

    def starts(self, axis: int, length: int) -> range:
        """Of the whole cells."""
        return range(self.margin[axis], length - self.tile[axis] + 1, self.tile[axis] + self.gap[axis])

    def spacing(self) -> str:
        return f"margin {_text(self.margin)} and gap {_text(self.gap)}"

    def flags(self, section: str) -> str:
        return f"--{section}.margin {_text(self.margin)} --{section}.gap {_text(self.gap)}"


class _Lines(NamedTuple):
    """The rows, or the columns, of a sheet."""

    shown: NDArray  # the numbers of those that show part of a sprite
    is_ground: NDArray  # for each: whether all of it has the colour that parts the cells


class _Fit(NamedTuple):
    """A margin and gap along one axis, with which all that the sheet shows lies within cells."""

    margin: int
    gap: int
    doubt: int  # the rank of the evidence for it
    grouping: bytes  # which lines share a cell
    ground: int  # lines within cells that have the colour of the gaps
    extent: int  # of all sprites, laid over each other
    is_off_centre: bool
    is_lopsided: bool  # whether the far margin differs


def find_grid(
    name: str, sheet: Tensor, tile: Pair, margin: Pair | None, gap: Pair | None, section: str = "pictures"
) -> Grid:
    """For a sheet (channels, height, width). A `margin` or `gap` that is stated is not looked for.

    Grids that part the sprites alike differ only in where a sprite lies within its cell. Of those, it takes
    the one that lines the sprites up and centres them. Errors name the options of `section`.
    """
    if margin and gap:
        return Grid(tile, margin, gap)
    lines = _lines_of(sheet)
    if not len(lines[0].shown) or sheet.shape[1] < tile[0] or sheet.shape[2] < tile[1]:
        return Grid(tile)  # it has no cell to give
    fits = [_best_fits(lines[n], tile[n], margin and margin[n], gap and gap[n]) for n in (0, 1)]
    if not all(fits):
        raise InputError(
            f"{name} is {sheet.shape[2]}×{sheet.shape[1]}, and no grid of {tile[1]}×{tile[0]} cells fits it. "
            f"Check --{section}.tile, or state both --{section}.margin and --{section}.gap, which may be 0."
        )
    pairs = sorted(product(*fits), key=lambda pair: _awkwardness(*pair))
    grids: dict[tuple[bytes, bytes], Grid] = {}
    for down, across in pairs:
        if down.doubt <= pairs[0][0].doubt and across.doubt <= pairs[0][1].doubt:
            grid = Grid(tile, (down.margin, across.margin), (down.gap, across.gap))
            grids.setdefault((down.grouping, across.grouping), grid)
    best, *others = grids.values()
    if others:
        raise InputError(
            f"{name} can be cut into cells of {tile[1]}×{tile[0]} in several ways. State which, such as "
            f"{best.flags(section)}, or {others[0].flags(section)}."
        )
    return best


def _lines_of(sheet: Tensor) -> list[_Lines]:
    """With drawn grid lines there are two colours that show nothing: theirs, and the ground between them."""
    pixels = to_bytes(with_channels(sheet, 4)).permute(1, 2, 0).numpy()
    is_ground = _plain_lines(pixels)
    inner = [np.flatnonzero(~own) for own in is_ground]
    is_plain = _plain_lines(pixels[np.ix_(*inner)])
    if not all(own.any() and not own.all() for own in is_plain):  # a ground would show along both axes
        is_plain = [np.zeros_like(own) for own in is_plain]
    return [_Lines(inner[axis][~is_plain[axis]], is_ground[axis]) for axis in (0, 1)]


def _plain_lines(pixels: NDArray) -> list[NDArray]:
    """Of the rows and of the columns: which have throughout the colour that most such lines have."""
    none = [np.zeros(length, bool) for length in pixels.shape[:2]]
    if not pixels.size:
        return none
    ends = [(pixels.min(along).astype(int), pixels.max(along).astype(int)) for along in (1, 0)]
    flat = np.concatenate([((low + high) // 2)[(high - low).max(1) <= 2 * NOISE] for low, high in ends])
    if not len(flat):
        return none
    colours, counts = np.unique(flat, axis=0, return_counts=True)
    colour = colours[counts.argmax()]
    return [np.maximum(colour - low, high - colour).max(1) <= NOISE for low, high in ends]


def _best_fits(lines: _Lines, side: int, margin: int | None, gap: int | None) -> list[_Fit]:
    fits = []
    for fit in _fits(lines, side, margin, gap):
        if fit.doubt == 0:
            return [fit]
        fits.append(fit)
    least = min((fit.doubt for fit in fits), default=NO_FIT)
    # Spare room can pass for a far margin by chance, so the other axis has a say between those two.
    return [fit for fit in fits if fit.doubt <= max(least, SPARE_ROOM) and fit.doubt < NO_FIT]


def _fits(lines: _Lines, side: int, stated_margin: int | None, stated_gap: int | None) -> Iterator[_Fit]:
    length, grounds = len(lines.is_ground), np.concatenate([[0], lines.is_ground.cumsum()])
    margins = range(min(WIDEST, lines.shown[0]) + 1) if stated_margin is None else [stated_margin]
    for margin, gap in product(margins, range(WIDEST + 1) if stated_gap is None else [stated_gap]):
        cells, places = np.divmod(lines.shown - margin, side + gap)
        count = (length - margin + gap) // (side + gap)
        if cells[0] < 0 or cells[-1] >= count or places.max() >= side:
            continue
        rest, is_new_cell = length - margin - count * (side + gap) + gap, np.diff(cells) > 0
        cuts = bool((np.diff(lines.shown)[is_new_cell] == 1).any())
        # Where sprites are parted by gaps, those must be where the cells meet.
        is_parted = np.diff(lines.shown) > 1
        if cuts and is_parted.sum() > 2 and (rest > margin or is_new_cell[is_parted].mean() < 0.5):
            continue
        if cuts and margin and places[0] >= lines.shown[0] % side:  # empty cells are no margin
            continue
        starts = margin + (side + gap) * np.unique(cells)
        yield _Fit(
            margin=margin,
            gap=gap,
            doubt=_doubt(margin, gap, rest, cuts, len(starts)),
            grouping=is_new_cell.tobytes(),
            ground=int((grounds[starts + side] - grounds[starts]).sum()),
            extent=int(places.max() - places.min()),
            is_off_centre=abs(places.min() + places.max() + 1 - side) > 1,
            is_lopsided=rest != margin,
        )


def _doubt(margin: int, gap: int, rest: int, cuts: bool, filled: int) -> int:
    """`rest` pixels follow the last cell. `cuts` says that sprites touch, or else are cut through."""
    is_plain, is_flush = margin == gap == 0, rest in (0, margin, gap, margin + gap)
    evidence = [  # from the strongest
        is_plain and is_flush and not cuts,
        (is_plain or is_flush) and not cuts,
        filled > 1 and not cuts,  # with spare room, as on a sheet whose sides are powers of two
        is_flush and rest > 0,  # tiles that touch, within a margin
        is_plain,
        not cuts,
    ]
    return evidence.index(True) if any(evidence) else NO_FIT


def _awkwardness(down: _Fit, across: _Fit) -> tuple[int, ...]:
    return (
        down.ground + across.ground,
        (down.margin, down.gap) != (across.margin, across.gap),
        max(down.doubt, across.doubt),
        down.extent + across.extent,
        int(down.is_off_centre) + int(across.is_off_centre),
        down.is_lopsided + across.is_lopsided,
        down.margin + across.margin + down.gap + across.gap,
    )


def _text(pair: Pair) -> str:
    return str(pair[0]) if pair[0] == pair[1] else f"{pair[1]}x{pair[0]}"
