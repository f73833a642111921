"""The numbers in a picture of more than 8 bits, as its file states them: counts, heights, temperatures."""

import re
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from ganloom.media.picture_files import DEEP_COLOUR, DEEP_GREY, orientation_of, stored_form

GDAL_NO_DATA = 42113  # a TIFF tag
HUGE = 1e30  # past this, a float is a type's limit that stands for no data
USUAL_NO_DATA = (-9999, -32767, -32768, -99999, -999999, -(2**31))  # which files use without declaring them
TWELVE_BITS = 4095

_TURNS = {  # by EXIF orientation: whether to transpose, and then the axes to flip
    2: (False, (1,)),
    3: (False, (0, 1)),
    4: (False, (0,)),
    5: (True, ()),
    6: (True, (1,)),
    7: (True, (0, 1)),
    8: (True, (0,)),
}


def deep_values(image: Image.Image) -> NDArray[np.float32] | None:
    """Upright, as (height, width, channels), with NaN where there is no data. Alpha is from 0 to 65,535.

    It is None for a picture of 8 bits, and for a colour photo whose profile says how it is to look. Ask
    before the image is loaded, which cuts colour to 8 bits.
    """
    form = stored_form(image)
    values = _grey(image) if form == DEEP_GREY else _colour(image) if form == DEEP_COLOUR else None
    if values is None:
        return None
    transposes, flipped = _TURNS.get(orientation_of(image), (False, ()))
    return np.ascontiguousarray(np.flip(values.swapaxes(0, 1) if transposes else values, flipped))


def colours_of(values: NDArray) -> NDArray:
    return values[..., : 3 if values.shape[2] > 2 else 1]


def _grey(image: Image.Image) -> NDArray:
    tags, header = dict(getattr(image, "tag_v2", {})), _content(image, 28_800, "FITS")
    stored = np.asarray(image)
    # Pillow takes all 32-bit integers for signed, and those of FITS with 16 bits for unsigned.
    if stored.dtype == np.int32 and tags and tags.get(ExifTags.Base.SampleFormat, (1,)) == (1,):
        stored = stored.view(np.uint32)
    if header and stored.itemsize == 2:
        zero = re.search(rb"BZERO   =\s*([-+0-9.E]+)", header)
        stored = stored.astype(np.int16) + np.float32(zero[1].decode() if zero else 0)
    values = stored.astype(np.float32)
    values[~(np.abs(values) < HUGE)] = np.nan
    with suppress(ValueError, TypeError), np.errstate(over="ignore"):
        values[values == np.float32(tags.get(GDAL_NO_DATA, "nan"))] = np.nan
    if _is_undeclared_no_data(lowest := np.fmin.reduce(values, axis=None), values):
        values[values == lowest] = np.nan
    if (clear := stored == image.info.get("transparency", np.nan)).any():
        return np.dstack([np.where(clear, np.nan, values), 65535 * ~clear]).astype(np.float32)
    return values[..., None]


def _is_undeclared_no_data(lowest: float, values: NDArray) -> bool:
    """A usual marker that no measurement comes near, unless the values fill their type from end to end."""
    if lowest not in USUAL_NO_DATA:
        return False
    others = values[values > lowest]
    return not others.size or bool(others.min() > 0.9 * lowest and others.max() != -lowest - 1)


def _colour(image: Image.Image) -> NDArray | None:
    """Through FFmpeg, since Pillow keeps only the upper 8 bits."""
    import av  # slow to import

    if not image.mode.startswith("RGB") or not (content := _content(image, -1, "PNG", "TIFF", "SGI")):
        return None
    decoder = av.CodecContext.create(str(image.format).lower(), "r")
    assert isinstance(decoder, av.VideoCodecContext)
    frame = [*decoder.decode(av.Packet(content)), *decoder.decode()][0]
    values = frame.to_ndarray(format="rgba64le")
    colour, alpha = values[..., :3], values[..., 3:]
    if image.info.get("icc_profile") and colour.max() > TWELVE_BITS:
        return None
    colour = colour[..., :1] if (colour == colour[..., :1]).all() else colour
    is_opaque = image.mode == "RGB" or alpha.min() == 65535
    return (colour if is_opaque else np.dstack([colour, alpha])).astype(np.float32)


def _content(image: Image.Image, most: int, *formats: str) -> bytes:
    """The file's first bytes, if it has one of these formats and is not loaded yet."""
    if image.format not in formats or (file := getattr(image, "fp", None)) is None:
        return b""
    file.seek(0)
    return file.read(most)
