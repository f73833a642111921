"""Writing a GIF frame by frame, timed so that players keep its speed."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import IO

from PIL import GifImagePlugin, Image, ImageChops

from ganloom.base.errors import InputError
from ganloom.base.warnings import warn

# Delays are whole hundredths of a second, and players show a frame of less than 2 for 10.
SHORTEST_DELAY = 2
FASTEST = 100 // SHORTEST_DELAY  # frames per second
LARGEST = 65_535  # of a side or a delay, which have 16 bits


def write_gif(file: IO[bytes], frames: Iterable[Image.Image], rate: Fraction, comment: str) -> None:
    """RGB frames of one size, in a loop. Pillow's `save_all` would hold every one until the last."""
    if 100 / rate > LARGEST:
        raise InputError(f"A GIF shows a frame for at most {LARGEST // 100} seconds. Write an MP4 instead.")
    if rate > FASTEST:
        warn(
            f"A GIF plays at most {FASTEST} frames a second, so some of the {float(rate):g} are left out "
            "to keep its speed. An MP4 holds them all."
        )
    shown = None
    for frame, delay in _with_delays(frames, rate):
        if max(frame.size) > LARGEST:
            raise InputError(f"A GIF holds at most {LARGEST:,} pixels a side. Make the clip smaller.")
        # A frame is painted over the last, so only the part that differs is stored.
        box = (0, 0, *frame.size) if shown is None else ImageChops.difference(frame, shown).getbbox()
        box = box or (0, 0, 1, 1)
        part = frame.crop(box).convert("P", palette=Image.Palette.ADAPTIVE)
        if shown is None:
            file.writelines(GifImagePlugin.getheader(part, info={"loop": 0, "comment": comment})[0])
        blocks = GifImagePlugin.getdata(part, box[:2], duration=10 * delay, include_color_table=True)
        file.writelines(blocks)
        blocks.clear()  # Pillow ties the list into a cycle, which would keep it until the next collection
        shown = frame
    file.write(b";")


def _with_delays(frames: Iterable[Image.Image], rate: Fraction) -> Iterator[tuple[Image.Image, int]]:
    """In hundredths. Each frame's end is rounded, and not its length, so that errors do not add up."""
    start = 0
    for count, frame in enumerate(frames, 1):
        if rate > FASTEST:
            end = SHORTEST_DELAY * math.ceil(FASTEST * count / rate)
        else:
            end = math.floor(100 * count / rate + Fraction(1, 2))
        if end > start:
            yield frame, end - start
        start = end
