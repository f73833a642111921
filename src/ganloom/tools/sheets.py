"""Refusing a contact sheet that would be too large."""

from collections.abc import Iterable, Iterator

from torch import Tensor

from ganloom.tools.limits import SHEET_PIXELS, require_at_most


def require_sheet(
    count: int, height: int, width: int, options: str = "--count", most_pixels: int = SHEET_PIXELS
) -> None:
    asked = f"A sheet of {count:,} pictures of {width}×{height}"
    require_at_most(count * height * width, most_pixels, "pixels", asked, f"Lower {options}.")


def within_sheet_limit(
    pictures: Iterable[Tensor], count: int, options: str = "--count", most_pixels: int = SHEET_PIXELS
) -> Iterator[Tensor]:
    """The same pictures. The first tells the size, so `options` are refused before the second is drawn."""
    for picture in pictures:
        require_sheet(count, picture.shape[-2], picture.shape[-1], options, most_pixels)
        yield picture
