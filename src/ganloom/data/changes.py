"""What a picture file holds, and the summaries and warnings about converting such files for training."""

import io
import zlib
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ganloom.media.deep_values import deep_values
from ganloom.media.picture_files import DEEP_COLOUR, DEEP_GREY, has_more_frames, open_picture, stored_form
from ganloom.media.pictures import bytes_of, decode_picture
from ganloom.media.scales import Extent, Scale

SMALL = 64  # pixels a side, up to which opening a file costs more than decoding it
NOTICED_CROP = 0.05  # of a side; rounding the size takes about as much


class PictureFacts(NamedTuple):
    height: int
    width: int
    channels: int
    checksum: int
    form: str
    has_more_frames: bool
    extent: Extent | None
    """Of a deep picture."""
    pixels: NDArray[np.uint8] | None = None
    """Of a small 8-bit one, which then need not be decoded again."""


def facts_of(content: bytes) -> PictureFacts:
    with open_picture(io.BytesIO(content)) as image:
        form, values = stored_form(image), deep_values(image)
        extent = None if values is None else Extent.of(values, image.mode != "F")
        header = form, has_more_frames(image), extent
        if form not in (DEEP_GREY, DEEP_COLOUR) and max(image.size) <= SMALL:
            channels, height, width = (pixels := bytes_of(image)).shape
            return PictureFacts(height, width, channels, zlib.crc32(content), *header, pixels)
    if values is not None:
        height, width, channels = values.shape
        return PictureFacts(height, width, channels, zlib.crc32(content), *header)
    picture, (height, width) = decode_picture(content, enough=32)
    return PictureFacts(height, width, len(picture), zlib.crc32(content), *header)


def deep_names(files: Mapping[str, PictureFacts], scale: Scale | None) -> set[str]:
    """Those of which `scale` gives more than 8 bits."""
    is_by_type = scale is not None and scale.by_type
    return {
        name for name, facts in files.items() if (facts.form == DEEP_GREY if is_by_type else facts.extent)
    }


def conversion_summary(files: Mapping[str, PictureFacts], channels: int) -> str:
    """For the end of a summary: how many are converted without visible loss."""
    forms = Counter(
        facts.form or ("grey" if facts.channels < 3 <= channels else "") for facts in files.values()
    )
    counts = [
        f"{n:,} {form}" for form, n in sorted(forms.items()) if form not in ("", DEEP_GREY, DEEP_COLOUR)
    ]
    return f"; converted to {'grey' if channels == 1 else 'RGB'}: {', '.join(counts)}" if counts else ""


def crop_summary(sizes: Counter[tuple[int, int]], size: tuple[int, int]) -> str:
    """For the end of a summary: how many are centre-cropped to the aspect ratio of `size`."""
    ratios = ((height * size[1] / (width * size[0]), count) for (height, width), count in sizes.items())
    cropped = sum(count for ratio, count in ratios if min(ratio, 1 / ratio) < 1 - NOTICED_CROP)
    return f"; {cropped:,} cropped at the centre to fit" if cropped else ""


def conversion_warnings(
    files: Mapping[str, PictureFacts], channels: int, keeps_depth: bool = True
) -> list[str]:
    """A warning for each thing that the files hold and training does not see."""
    lost = {
        "Transparency is replaced by white": [
            n for n, f in files.items() if f.channels in (2, 4) and channels < 4
        ],
        "Colour is turned to grey": [n for n, f in files.items() if f.channels > 2 and channels == 1],
        "16 bits are cut to 8": [
            n
            for n, f in files.items()
            if f.form in (DEEP_COLOUR, DEEP_GREY) and not (keeps_depth and f.extent)
        ],
        "Only the first frame or page is used": [n for n, f in files.items() if f.has_more_frames],
    }
    return counted(lost)


def counted(affected: Mapping[str, list[str]]) -> list[str]:
    """A warning for each thing that happens to any pictures, given their names."""
    return [
        f"{what} in "
        + (f"{len(names):,} pictures, such as {names[0]}." if names[1:] else f"1 picture, {names[0]}.")
        for what, names in affected.items()
        if names
    ]


def batch_warnings(count: int, noun: str, batch: int) -> list[str]:
    """A warning, if the training set is smaller than the batch."""
    if count >= batch:
        return []
    examples = f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
    return [
        f"A batch of {batch:,} is more than the {examples} to train on, so each batch has repeats. "
        "Add data, or lower --train.batch."
    ]
