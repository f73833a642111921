"""Lossless results, also with more than 8 bits: PNG and TIFF."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from ganloom.media.print_tags import Tags

TIFF_SUFFIXES = (".tif", ".tiff")
_XMP_TAG = 700
_PNG_HEAD = 33  # bytes of the signature and the IHDR chunk


def suffixes_that_hold(values: NDArray) -> tuple[str, ...]:
    """The usual one comes first."""
    return (".png", *TIFF_SUFFIXES) if values.dtype == np.uint16 else TIFF_SUFFIXES


def encode_marked(image: Image.Image, suffix: str, xmp: str, tags: Tags) -> bytes:
    """As PNG or TIFF, for neither of which Pillow takes xmp=."""
    file = io.BytesIO()
    if suffix in TIFF_SUFFIXES:
        image.save(file, "TIFF", tiffinfo={_XMP_TAG: xmp.encode()}, **tags)
    else:
        image.save(file, "PNG", pnginfo=png_mark(xmp), **tags)
    return file.getvalue()


def png_mark(xmp: str) -> PngImagePlugin.PngInfo:
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", xmp)
    return chunks


def encode_values(values: NDArray, suffix: str, xmp: str, tags: Tags) -> bytes:
    """For (height, width) of uint16 or float32, and (height, width, 3 or 4) of uint16, which Pillow lacks."""
    if values.ndim == 2:
        return encode_marked(Image.fromarray(values), suffix, xmp, tags)
    return (_colour_tiff if suffix in TIFF_SUFFIXES else _colour_png)(values, xmp, tags)


def _colour_tiff(values: NDArray, xmp: str, tags: Tags) -> bytes:
    import tifffile  # slow to import

    tifffile.imwrite(
        file := io.BytesIO(),
        values,
        photometric="rgb",
        resolution=tags.get("dpi"),
        iccprofile=tags.get("icc_profile"),
        extratags=[(_XMP_TAG, "B", None, xmp.encode(), True)],
        metadata=None,
    )
    return file.getvalue()


def _colour_png(values: NDArray, xmp: str, tags: Tags) -> bytes:
    """FFmpeg's header and pixels, and between them the metadata as Pillow writes it."""
    import av  # slow to import

    encoder, layout = av.CodecContext.create("png", "w"), "rgb48be" if values.shape[2] == 3 else "rgba64be"
    encoder.height, encoder.width, encoder.pix_fmt = values.shape[0], values.shape[1], layout
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(values), format=layout)
    content = b"".join(map(bytes, encoder.encode(frame) + encoder.encode()))
    empty = encode_marked(Image.new("RGB", (1, 1)), ".png", xmp, tags)
    metadata = empty[_PNG_HEAD : empty.rindex(b"IDAT") - 4]  # a chunk's length comes before its name
    return content[:_PNG_HEAD] + metadata + content[content.index(b"IDAT", _PNG_HEAD) - 4 :]
