"""Animated pictures, with Pillow: reading a WebP, PNG or AVIF by time, and writing a WebP or PNG."""

import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import IO, Any

from PIL import Image
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.media import limits
from ganloom.media.containers import UnreadableMedia, require_frame_size, require_hours
from ganloom.media.deep_files import png_mark
from ganloom.media.marking import xmp_packet
from ganloom.media.picture_files import UnreadablePicture, open_picture
from ganloom.media.pictures import from_pil, lifted_from_white, to_pil
from ganloom.media.video import VideoFacts

ANIMATED_SUFFIXES = (".webp", ".png")
MOST_HELD = 1 << 28  # pixels of all frames, which Pillow needs at once: 1 GB
LONGEST_SIDE, LONGEST_MS = 16_383, 65_535  # of a WebP, and of a PNG's frame
_FORMATS = ("WEBP", "PNG", "AVIF")  # the further frames of a TIFF, a JPEG or an icon are not a film
_TOO_SHORT_MS, _INSTEAD_MS = 10, 100  # browsers slow such frames down, as they do a GIF's


@dataclass(frozen=True)
class AnimationFacts(VideoFacts):
    starts: tuple[float, ...]
    """When each frame appears, in seconds."""


def is_animation(file: IO[bytes]) -> bool:
    """By its header."""
    with suppress(UnreadablePicture), open_picture(file) as image:
        return image.format in _FORMATS and len(_frame_numbers(image)) > 1
    return False


def inspect_animation(file: IO[bytes]) -> AnimationFacts:
    """Decodes every frame, since Pillow tells its time only then."""
    with open_picture(file) as image:
        numbers, (width, height) = _frame_numbers(image), image.size
    require_frame_size(height, width)
    if len(numbers) > limits.FRAMES:
        raise UnreadableMedia(f"it has more than {limits.FRAMES:,} frames")
    with open_picture(file) as image:
        image.seek(numbers[0])
        _, height, width = from_pil(image).shape  # upright
    delays, stamps = list[float](), list[float]()  # milliseconds
    with suppress(UnreadablePicture), open_picture(file) as image:  # a damaged one is good up to there
        for number in numbers:
            image.seek(number)
            image.load()
            delays.append(image.info.get("duration", 0))
            if image.format == "AVIF":
                stamps.append(image.info["timestamp"])
    if stamps:  # Pillow rounds both to milliseconds, and the durations' errors would add up
        delays[:-1] = (later - earlier for earlier, later in pairwise(stamps))
    ends = accumulate(delay if delay > _TOO_SHORT_MS else _INSTEAD_MS for delay in delays)
    *starts, seconds = 0.0, *(end / 1000 for end in ends)
    require_hours(seconds)
    file.seek(0)
    checksum = 0
    while part := file.read(1 << 20):
        checksum = zlib.crc32(part, checksum)
    return AnimationFacts((height, width), 0.0, seconds, len(starts) / seconds, checksum, tuple(starts))


def animation_frames_at(
    file: IO[bytes], facts: AnimationFacts, times: Sequence[float], enough: int
) -> Iterator[Tensor]:
    """As `frames_at` does for a video."""
    with open_picture(file) as image:
        first = _frame_numbers(image).start
        for time in times:
            image.seek(first + bisect_right(facts.starts, time) - 1)
            yield from_pil(image, enough)


def write_animation(
    file: IO[bytes], frames: Iterable[Tensor], suffix: str, rate: Fraction, edited: bool
) -> None:
    """Frames of one size with alpha, on white, as a lossless loop."""
    if not _TOO_SHORT_MS + 1 <= 1000 / rate <= LONGEST_MS:
        raise InputError(f"Browsers cannot play a {suffix} at {float(rate):g} frames a second. Write an MP4.")
    images = []
    for frame in frames:
        images.append(to_pil(lifted_from_white(frame)))
        if len(images) * frame[0].numel() > MOST_HELD or max(frame.shape) > LONGEST_SIDE:
            raise InputError(
                f"An animated {suffix} holds at most {MOST_HELD:,} pixels, and {LONGEST_SIDE:,} a side. "
                "Make the clip shorter or smaller, or write an MP4."
            )
    ends = [round(1000 * n / rate) for n in range(len(images) + 1)]  # rounded, so that errors do not add up
    timing: dict[str, Any] = {"duration": [end - start for start, end in pairwise(ends)], "loop": 0}
    xmp, (first, *rest) = xmp_packet(edited), images
    if suffix == ".png":
        first.save(file, "PNG", save_all=True, append_images=rest, pnginfo=png_mark(xmp), **timing)
    else:
        first.save(file, "WEBP", save_all=True, append_images=rest, lossless=True, xmp=xmp.encode(), **timing)


def _frame_numbers(image: Image.Image) -> range:
    """A PNG may begin with a picture that is only for viewers that cannot play it."""
    return range(bool(image.info.get("default_image")), getattr(image, "n_frames", 1))
