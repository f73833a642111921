"""Recognising pixel art by its few colours, hard edges and grid, before a run's settings are fixed."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.base.warnings import warn
from ganloom.config.settings import Settings
from ganloom.data.sources import Source
from ganloom.data.sprites import pair_of
from ganloom.media.kinds import medium_by_name
from ganloom.media.picture_files import UnreadablePicture, open_picture, stored_form
from ganloom.media.pictures import from_pil, split_alpha, with_channels
from ganloom.media.pixel_art import colours_in

LOOKED_AT = 32  # files, and cells of a sheet
LARGEST_FILE, LARGEST_GRID = 4096, 128  # pixels along a side
MOST_COLOURS, MOST_GREYS = 80, 16  # in one picture
OUTSIZE = 2  # times the side that nine pictures in ten keep within
LEAST_USE = 3  # pixels for each colour
LEAST_DETAIL = 0.4
MOST_SOFT = 0.05  # the share of the visible pixels that are partly transparent
LINE_ON_PIXEL_ART = "; as pixel art, so results have its palette and hard edges"

Size: TypeAlias = tuple[int, int]  # height and width


def pixel_art_defaults(path: Path, settings: Settings, section: str) -> dict[str, Any]:
    """For `Recipe.defaults_for`. `section` is that of the options `pixel_art` and `tile`."""
    options = getattr(settings, section)
    if options.pixel_art is False:
        return {}
    grid = _grid_of(path, pair_of(options.tile), is_told=bool(options.pixel_art))
    if grid is None:
        return {}
    if not (settings.was_given("size") or settings.init_from):
        return {f"{section}.pixel_art": True, "size": max(settings.smallest_size, grid)}
    assert settings.size
    if options.pixel_art or not (settings.size % grid and grid % settings.size):
        return {f"{section}.pixel_art": True}
    warn(f"This is pixel art of {grid} px, which is smoothed at {settings.size} px. Give --size {grid}.")
    return {}


def extent_of(sizes: Counter[Size]) -> Size:
    """The canvas that holds all sprites, but not a preview or a whole sheet that lies among them."""
    limit = OUTSIZE * np.quantile([max(size) for size in sizes.elements()], 0.9, method="higher")
    heights, widths = zip(*(size for size in sizes if max(size) <= limit), strict=True)
    return max(heights), max(widths)


def outsize_warnings(sizes: Counter[Size], extent: Size) -> list[str]:
    count = sum(count for size, count in sizes.items() if max(size) > max(extent))
    text = f"The sprites fit {extent[1]}×{extent[0]}, except for {count:,} far larger, which lose pixels."
    return [f"{text} Move those out of the set."] * bool(count)


def _grid_of(path: Path, tile: tuple[int, int] | None, is_told: bool) -> int | None:
    """The longer side of the largest picture, counted in its own pixels. None unless it is pixel art."""
    sizes, details, factor, others, is_sprite = Counter[Size](), [], 0, 0, is_told or bool(tile)
    with suppress(InputError, OSError):  # reading the data will say why
        source = Source(path, may_be_one_file=True)
        every = [name for name in source.names if medium_by_name(name)]
        names = every[:: 1 + len(every) // LOOKED_AT]
        for picture in (_small_picture(source, name) for name in names):
            if picture is not None and (is_told or all(map(_is_drawn_by_pixel, _cells(picture, tile)))):
                details.append(_detail_of(picture))
                factor = int(np.gcd.reduce([factor, *(tile or ()), *_edges(picture)]))
                is_sprite |= len(picture) in (2, 4)
            elif 10 * (others := others + 1) > len(names):
                return None
        if details and (is_sprite or factor > 1 or np.median(details) > LEAST_DETAIL):
            sizes.update([tile] if tile else _sizes(source, every))
    side = max(extent_of(sizes)) if sizes else 0
    return side // factor if 0 < side <= LARGEST_GRID * factor else None


def _sizes(source: Source, names: list[str]) -> Iterator[Size]:
    for name in names:
        with suppress(OSError, UnreadablePicture), source.open(name) as file, open_picture(file) as image:
            yield image.height, image.width


def _small_picture(source: Source, name: str) -> Tensor | None:
    """Or an animation's first frame. None for a video, a deep picture or a damaged one."""
    with suppress(UnreadablePicture), source.open(name) as file, open_picture(file) as image:
        if max(image.size) <= LARGEST_FILE and "16" not in stored_form(image):
            return from_pil(image)
    return None


def _cells(picture: Tensor, tile: tuple[int, int] | None) -> Iterator[Tensor]:
    rows, columns = tile or picture.shape[1:]
    return islice((cell for strip in picture.split(rows, 1) for cell in strip.split(columns, 2)), LOOKED_AT)


def _is_drawn_by_pixel(picture: Tensor) -> bool:
    colours, opacity = colours_in(picture), split_alpha(picture)[1]
    most = min(MOST_COLOURS if len(picture) > 2 else MOST_GREYS, max(2, len(colours) / LEAST_USE))
    is_hard = ((opacity > 0) & (opacity < 1)).sum() <= MOST_SOFT * (opacity > 0).sum()
    return bool(is_hard) and len(np.unique(colours)) <= most


def _detail_of(picture: Tensor) -> float:
    """Changes of colour along the rows, for each pixel that is not the ground. Flat shapes have few."""
    colours = colours_in(picture)
    shown = len(colours) - np.unique(colours, return_counts=True)[1].max(initial=0)
    return np.count_nonzero(np.diff(colours)) / max(1, shown)


def _edges(picture: Tensor) -> list[int]:
    """The rows and columns at which it changes or ends. The factor that it was enlarged by divides all."""
    shown = with_channels(picture, 4).numpy()
    changes = (np.flatnonzero(np.diff(shown, axis=axis).any((0, 3 - axis))) + 1 for axis in (1, 2))
    return [*shown.shape[1:], *(int(place) for places in changes for place in places)]
