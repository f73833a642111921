"""Contact sheets that are filled as their pictures are drawn, and refused if they would be too large."""

import math
from collections.abc import Iterable
from itertools import chain

from torch import Tensor

from ganloom.tools.limits import SHEET_PIXELS, require_at_most


def require_sheet(
    count: int, height: int, width: int, options: str = "--count", most_pixels: int = SHEET_PIXELS
) -> None:
    asked = f"A sheet of {count:,} pictures of {width}×{height}"
    require_at_most(count * height * width, most_pixels, "pixels", asked, f"Lower {options}.")


def filled_sheet(
    pictures: Iterable[Tensor],
    count: int,
    *,
    columns: int | None = None,
    gap: int = 2,
    blank: float = 1,
    options: str = "--count",
    most_pixels: int = SHEET_PIXELS,
) -> Tensor:
    """As `contact_sheet`. The first picture tells the size, so `options` are refused before the second."""
    rest = iter(pictures)
    channels, height, width = (first := next(rest)).shape
    require_sheet(count, height, width, options, most_pixels)
    columns = columns or math.ceil(math.sqrt(count))
    size = math.ceil(count / columns) * (height + gap) - gap, columns * (width + gap) - gap
    sheet = first.new_full((channels, *size), blank)
    for index, picture in enumerate(chain([first], rest)):
        top, left = index // columns * (height + gap), index % columns * (width + gap)
        sheet[:, top : top + height, left : left + width] = picture
    return sheet
