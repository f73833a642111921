"""Opening picture files with Pillow, as data and nothing more."""

import functools
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from PIL import ExifTags, Image

from ganloom.base.errors import cause_of
from ganloom.media import limits

# Those that Pillow decodes itself. For EPS it would start Ghostscript, and IPTC can wrap an EPS.
_FORMATS = (
    "PNG JPEG GIF WEBP AVIF HEIF TIFF BMP DIB PPM JPEG2000 QOI PSD ICO DDS PCX SGI SUN FITS XBM XPM TGA"
)
DEEP_GREY, DEEP_COLOUR = "16-bit grey", "16-bit colour"
_HEIC_SUFFIXES = (".heic", ".heif", ".hif")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


class UnreadablePicture(ValueError):
    """Its message is the cause alone."""


class _UnknownFormat(UnreadablePicture):
    pass


@functools.cache
def _formats() -> tuple[str, ...]:
    """Sets Pillow up at first use, so that importing ganloom changes nothing in it."""
    Image.init()
    with suppress(ImportError):
        import pi_heif  # type: ignore[import-untyped,import-not-found,unused-ignore]

        pi_heif.register_heif_opener()
    if Image.MAX_IMAGE_PIXELS is not None:  # Pillow has no limit per call, and its own is below a phone's
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, limits.PICTURE_PIXELS)
    # These name no file, and concern one that is refused by name, or else its metadata.
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")
    return tuple(name for name in _FORMATS.split() if name in Image.OPEN)


@functools.cache
def picture_suffixes() -> tuple[str, ...]:
    formats = (*_formats(), "MPO")  # which JPEG's reader opens
    return (
        *(suffix for suffix, name in Image.registered_extensions().items() if name in formats),
        *_HEIC_SUFFIXES,
    )


@contextmanager
def open_picture(file: IO[bytes]) -> Iterator[Image.Image]:
    """Only the header is read so far. Whatever fails in the block becomes `UnreadablePicture`."""
    file.seek(0)
    start = file.read(12)
    too_large = f"it has more than {limits.PICTURE_PIXELS:,} pixels, and must be made smaller"
    try:
        with Image.open(file, formats=_formats()) as image:
            if image.width * image.height > limits.PICTURE_PIXELS:
                raise UnreadablePicture(too_large)
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise UnreadablePicture(too_large) from None
    except Image.UnidentifiedImageError:
        if start[4:8] != b"ftyp" or start[8:] not in _HEIC_BRANDS:
            raise _UnknownFormat("it is not in a known picture format" if start else "it is empty") from None
        if "HEIF" in _formats():
            raise UnreadablePicture("it is a damaged HEIC picture") from None
        raise UnreadablePicture("it is HEIC, which needs `pip install 'ganloom[heic]'`") from None
    except UnreadablePicture:
        raise
    except MemoryError:
        raise UnreadablePicture("it does not fit in memory") from None
    except Exception as error:  # on damaged bytes, decoders fail in any way
        raise UnreadablePicture(f"it is damaged ({cause_of(error).strip()})") from None


def stored_form(image: Image.Image) -> str:
    """How its pixels are stored, if not as 8-bit grey or RGB. Decoding forgets some of that, so ask first."""
    if image.mode.startswith(("I", "F")):
        return DEEP_GREY
    if re.search(r";16[BLN]", str(getattr(image, "tile", ""))):  # the raw mode that Pillow unpacks to 8 bits
        return DEEP_COLOUR
    return {"1": "1-bit", "P": "palette", "PA": "palette", "CMYK": "CMYK", "LAB": "Lab"}.get(image.mode, "")


def orientation_of(image: Image.Image) -> int:
    """Its EXIF orientation; 0 if it is upright. Once loaded, TIFF and HEIC have turned themselves."""
    with suppress(Exception):  # viewers, too, show a picture whose EXIF is broken
        if (orientation := image.getexif().get(ExifTags.Base.Orientation, 0)) in range(2, 9):
            return int(orientation)
    return 0


def has_more_frames(image: Image.Image) -> bool:
    """A camera's previews and depth maps do not count, nor do layers."""
    if image.format in ("GIF", "PNG", "WEBP", "AVIF", "TIFF"):
        with suppress(Exception):  # damage after the first frame does no harm
            return bool(getattr(image, "is_animated", False))
    return False


def is_still_picture(file: IO[bytes]) -> bool:
    """By its header, so it may yet prove damaged. A GIF that moves is a video."""
    try:
        with open_picture(file) as image:
            # TGA has no signature, and the start of an MPEG can pass for it.
            return image.format != "TGA" and not (
                image.format == "GIF" and getattr(image, "is_animated", False)
            )
    except UnreadablePicture as error:
        return not isinstance(error, _UnknownFormat)
