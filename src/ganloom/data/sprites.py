"""Sprite sheets, sliced into cells of one size, and the clean alpha that sprites need."""

from collections import Counter
from collections.abc import Collection, Iterator

import torch
from torch import Tensor

from ganloom.data.grids import Grid
from ganloom.media.pictures import with_channels
from ganloom.media.pixel_art import Palette, in_palette

LARGEST_TILE = 64  # pixels; larger ones train at this size unless --size says otherwise
FEWEST_DOLLS, MOST_LEFT_OVER = 30, 0.05  # pictures; a share of their variance
TWINS = 0.3  # their squared distance, as such a share
HAZE, MOST_HAZY = 0.2, 0.1  # an opacity; the share of pixels, which smooth edges stay under


def cells_of(sheet: Tensor, grid: Grid) -> Iterator[tuple[str, Tensor]]:
    """Each cell that shows something, with a note of its place."""
    for row in range(len(grid.starts(0, sheet.shape[1]))):
        for column, cell in cells_in_row(sheet, grid, row):
            yield f"row {row + 1}, column {column + 1}", cell


def cells_in_row(sheet: Tensor, grid: Grid, row: int) -> Iterator[tuple[int, Tensor]]:
    """Those that show something, each with its column."""
    strip = sheet.narrow(1, grid.starts(0, sheet.shape[1])[row], grid.tile[0])
    for column, left in enumerate(grid.starts(1, sheet.shape[2])):
        cell = strip.narrow(2, left, grid.tile[1])
        shown = with_channels(cell, 4)  # colours that lie under no opacity do not count
        if (shown != shown[:, :1, :1]).any():
            yield column, cell


def size_for_tiles(tile: str | None, smallest: int) -> dict[str, int]:
    """For `Recipe.defaults_here`."""
    sides = pair_of(tile)
    return {"size": max(smallest, min(LARGEST_TILE, max(sides)))} if sides else {}


def grid_summary(grids: Collection[Grid]) -> str:
    """For the end of a summary."""
    if all(grid.is_plain for grid in grids):
        return ""
    usual, count = Counter(grid.spacing() for grid in grids).most_common(1)[0]
    return f"; cut with {usual}" + (f" in {count:,} of {len(grids):,} sheets" if count < len(grids) else "")


def pair_of(text: str | None) -> tuple[int, int] | None:
    """(height, width), from WIDTHxHEIGHT."""
    if text is None:
        return None
    width, height = map(int, text.split("x"))
    return height, width


def share_their_parts(pictures: Tensor) -> bool:
    """Whether a picture is nearly a sum of the others, which a paper doll is and a free drawing is not."""
    rows = pictures.flatten(1).double()
    are_twins = torch.cdist(rows, rows).square() <= TWINS * rows.var(0, correction=0).sum()
    rows = rows[~are_twins.tril(-1).any(1)]  # or any drawing would be explained by its blinking copy
    if len(rows) < FEWEST_DOLLS:
        return False
    products = (rows := rows - rows[0]) @ rows.T
    products = products[1:, 1:] + 1e-6 * products.diagonal().mean() * torch.eye(len(rows) - 1)
    left_over = 1 / products.inverse().diagonal()  # of each, by least squares on all the others
    return bool(left_over.median() < MOST_LEFT_OVER * rows.var(0).sum())


def alpha_margin(pictures: Tensor) -> float:
    """How near to clear or solid an opacity must be to count as such: 0 for smoke, glass and their like."""
    if pictures.shape[1] < 4:
        return 0
    from_ends = (1 - pictures[:, 3].abs()) / 2
    return HAZE if ((from_ends > 0.02) & (from_ends < HAZE)).float().mean() < MOST_HAZY else 0


def finished(pictures: Tensor, margin: float, palette: Palette) -> Tensor:
    """A generator's batch on white, with the edges of its data, and its palette if that is pixel art."""
    if palette:
        return torch.stack([in_palette(picture, palette) for picture in pictures])
    return without_haze(pictures, margin)


def without_haze(pictures: Tensor, margin: float) -> Tensor:
    """For (batch, 4, height, width) on white. Edges keep their opacity."""
    if not margin:
        return pictures
    colour, alpha = pictures.split(3, dim=1)
    is_clear, is_solid = alpha < 2 * margin - 1, alpha > 1 - 2 * margin
    alpha = alpha.masked_fill(is_clear, -1).masked_fill(is_solid, 1)
    return torch.cat([colour.masked_fill(is_clear, 1), alpha], dim=1)
