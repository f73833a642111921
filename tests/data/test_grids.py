"""Sprite sheets give back the sprites that were laid on them, whatever parts those."""

import numpy as np
import pytest
from PIL import Image

from ganloom import InputError
from ganloom.data.grids import Grid, find_grid
from ganloom.data.pictures import read_pictures
from ganloom.media.pictures import read_picture

TILE, CLEAR, PINK, BLACK = (16, 16), (0, 0, 0, 0), (255, 0, 255, 255), (0, 0, 0, 255)


def sheet_of(margin, gap, rest=None, *, cells=(8, 8), padding=2, ground=CLEAR, lines=None):
    """`rest` follows the last cell. `lines` is the colour of the margin and gaps, if not the ground's."""
    rng, side = np.random.default_rng(0), 16 - 2 * padding
    size = [margin + count * (16 + gap) - gap + (margin if rest is None else rest) for count in cells]
    pixels = np.full((*size, 4), lines or ground, np.uint8)
    for row, column in np.ndindex(cells):
        cell = pixels[margin + row * (16 + gap) :, margin + column * (16 + gap) :][:16, :16]
        cell[:] = ground
        cell[padding : 16 - padding, padding : 16 - padding] = np.dstack(
            [rng.integers(40, 200, (side, side, 3)), np.full((side, side), 255)]
        )
    return Image.fromarray(pixels)


def grid_of(sheet, margin=None, gap=None):
    return find_grid("sheet.png", read_picture(sheet), TILE, margin, gap)


@pytest.mark.parametrize(
    ("look", "padding"),
    [({}, 2), ({"ground": PINK}, 0), ({"lines": BLACK}, 0), ({"ground": PINK, "lines": BLACK}, 2)],
)
def test_margin_and_gap_are_found(look, padding):
    for margin, gap, rest in [(1, 2, 1), (0, 2, 2), (0, 1, 0), (1, 1, 1), (2, 2, 2), (8, 0, 8), (3, 4, 97)]:
        for cells in ((8, 8), (2, 3)):
            found = grid_of(sheet_of(margin, gap, rest, cells=cells, padding=padding, **look))
            assert found == Grid(TILE, (margin, margin), (gap, gap)), (rest, cells)


@pytest.mark.parametrize("padding", [0, 1, 5])
def test_a_sheet_without_gaps_is_cut_from_its_corner(padding):
    for cells in ((9, 9), (1, 4), (2, 2)):
        for rest in (0, 6, 32):
            assert grid_of(sheet_of(0, 0, rest, cells=cells, padding=padding)).is_plain, (cells, rest)


def test_empty_cells_around_tiles_that_touch_are_no_margin():
    assert grid_of(sheet_of(16, 0, cells=(2, 3), padding=0)).is_plain


def test_a_sheet_that_no_grid_fits_is_refused_until_its_grid_is_stated():
    sheet = sheet_of(0, 0, padding=0).crop((0, 0, 70, 70))
    with pytest.raises(InputError, match=r"sheet\.png is 70×70, and no grid of 16×16.*--pictures\.gap"):
        grid_of(sheet)
    assert grid_of(sheet, (0, 0), (0, 0)).is_plain


def test_gaps_that_are_out_of_step_with_every_grid_are_refused():
    (sheet := sheet_of(1, 2)).paste("red", (14, 5, 22, 6))  # one sprite reaches into the next
    with pytest.raises(InputError, match="no grid"):
        grid_of(sheet)


def test_a_sheet_is_read_as_its_sprites(tmp_path):
    sheet_of(1, 2).save(tmp_path / "spaced.png")
    sheet_of(0, 0).save(tmp_path / "plain.png")
    spaced, plain = (read_pictures(tmp_path / name, 16, tile=TILE) for name in ("spaced.png", "plain.png"))
    assert len(spaced) == 64
    assert spaced.pictures(range(64)).equal(plain.pictures(range(64)))
    assert spaced.summary == plain.summary + "; cut with margin 1 and gap 2"


def test_a_sheet_that_several_grids_fit_is_refused_with_their_options():
    sheet = Image.new("RGBA", (52, 16))
    for x in (6, 19, 30):
        sheet.paste("red", (x, 4, x + 2, 12))
    with pytest.raises(InputError, match=r"several ways.*--pictures\.margin \S+ --pictures\.gap \S+, or"):
        grid_of(sheet)
